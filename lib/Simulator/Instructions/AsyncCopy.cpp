//===- AsyncCopy.cpp - Small asynchronous writes to shared memory ---------===//
//
// `cp.async`, `st.async`, and the responses of cluster launch control.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Memory.h"

namespace quartile::sim {

using Chunk = std::array<uint8_t, SharedMemory::chunkBytes>;

static Action decodeCopy(Decoder &decoder) {
  decoder.expectOneOf({"ca", "cg"});
  bool hasPolicy = acceptCacheHints(decoder);
  decoder.expectOneOf({"shared", "shared::cta"});
  decoder.expect("global");
  Address to = decoder.address(Space::Shared);
  Address from = decoder.address(Space::Global);
  uint64_t size = decoder.immediate();
  if (size != 4 && size != 8 && size != 16)
    fail("cp.async copies 4, 8 or 16 bytes, not {0}", size);

  // The rest is filled with zeros. A predicate says to read nothing.
  Reg readSize = decoder.symbols.getConstant(size, 32);
  if (decoder.getOperandCount() > 3U + hasPolicy) {
    llvm::StringRef name = decoder.peek().name;
    bool isPredicate =
        !name.empty() && decoder.symbols.lookUp(name).reg.bits == 1;
    readSize = decoder.source(isPredicate ? predType : b32Type);
  }
  if (hasPolicy)
    decoder.source(b64Type);

  return [=](Warp &warp, LaneMask lanes) {
    std::vector<std::pair<uint32_t, Chunk>> chunks;
    chunks.reserve(warpSize);
    LaneMask readers = 0;
    Accessor accessor = warp.issue(Engine::AsyncCopy);
    for (unsigned lane : EachLane(lanes)) {
      uint64_t bytes = warp.regs.getDefined(readSize, lane, "a copy's size");
      if (readSize.bits == 1)
        bytes = bytes ? 0 : size;
      if (bytes > size)
        fail(Check::Operand, "cp.async is to read {0} bytes of a copy of {1}",
             bytes, size);
      auto &[offset, data] = chunks.emplace_back();
      offset = locateShared(warp, to, lane, size).offset;
      if (bytes == 0)
        continue;
      readers |= laneBit(lane);
      uint64_t address = from.evaluate(warp, lane);
      checkAlignment(address, size);
      std::memcpy(data.data(),
                  warp.cluster.grid.memory.access(address, bytes, false),
                  bytes);
      if (GlobalHistory *history = warp.cluster.grid.history.get())
        history->record(warp.cluster, accessor, {Mode::Read}, address, bytes);
    }
    if (readers)
      warp.checkEarlierGridsEnded();
    countAccess(warp, readers, from, size, /*isWrite=*/false);
    countAccess(warp, lanes, to, size, /*isWrite=*/true);

    warp.cluster.defer({accessor.site, accessor.agent, accessor.time,
                        [&warp, size, chunks = std::move(chunks),
                         issuer = Snapshot(accessor)] {
                          for (const auto &[offset, data] : chunks)
                            warp.cta.shared.write(offset, size, data.data(),
                                                  nullptr, issuer.get());
                        }});
    warp.advanceEpoch();
  };
}

static void commitCopies(Warp &warp, LaneMask) {
  warp.getQueue(Engine::AsyncCopy).commit();
}

static Action waitForCopies(uint64_t keep) {
  return [keep](Warp &warp, LaneMask) {
    warp.record(Event::Kind::Retire, keep);
    OperationQueue &queue = warp.getQueue(Engine::AsyncCopy);
    warp.complete(queue, queue.retire(keep));
  };
}

static void waitForAllCopies(Warp &warp, LaneMask lanes) {
  commitCopies(warp, lanes);
  waitForCopies(0)(warp, lanes);
}

static Action decodeArriveAfterCopies(Decoder &decoder) {
  bool addsItsOwn = !decoder.accept("noinc");
  decoder.expect("b64");
  Address address = decoder.address(decoder.space());
  return [=](Warp &warp, LaneMask lanes) {
    llvm::SmallVector<MBarrier *, warpSize> barriers;
    for (unsigned lane : EachLane(lanes)) {
      barriers.push_back(&locateShared(warp, address, lane, 8).getMBarrier());
      barriers.back()->touch(warp.getAccessor());
      barriers.back()->addPending(addsItsOwn);
    }
    OperationQueue &queue = warp.getQueue(Engine::AsyncCopy);
    VectorClock clock = warp.release();
    clock[queue.agent].done = queue.issued;
    Recorder::Ticket ticket = warp.promise(warp.cta);
    warp.cluster.defer({warp.getSite(), queue.agent, queue.issued, [=] {
                          barriers.front()->redeem(ticket);
                          for (MBarrier *barrier : barriers)
                            barrier->signal(clock);
                        }});
  };
}

/// Later writes `size` bytes to shared memory, and counts them on `barrier`.
static void deliverLater(Warp &warp, SharedLocation to, SharedLocation barrier,
                         const Payload::Buffer &data,
                         const Payload::Buffer &poison, unsigned size) {
  Site site = warp.getSite();
  warp.cluster.defer(
      {site, std::nullopt, 0,
       [=, clock = warp.release(), ticket = warp.promise(*to.cta, size)] {
         MBarrier &counter = barrier.getMBarrier();
         if (!counter.acceptsSignal(clock))
           return;
         Accessor accessor = counter.getCopyAccessor(site, clock);
         accessor.engine = Engine::AsyncStore;
         to.cta->shared.write(to.offset, size, data.data(), poison.data(),
                              accessor);
         counter.publish(clock);
         counter.redeem(ticket);
         counter.addBytes(-int64_t(size));
       }});
}

Action decodeAsyncStore(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  decoder.accept("weak");
  decoder.expect("mbarrier::complete_tx::bytes");
  Space space = decoder.space();
  unsigned count = decoder.vectorLength();
  Type type = decoder.type();
  Address to = decoder.address(space);
  Payload payload(decoder.sources(type, count), type);
  Address barrier = decoder.address(space);
  unsigned size = payload.getBytes();
  if (size > SharedMemory::chunkBytes)
    decoder.failAsUnimplemented();

  return [=](Warp &warp, LaneMask lanes) {
    countAccess(warp, lanes, to, size, /*isWrite=*/true);
    for (unsigned lane : EachLane(lanes)) {
      Payload::Buffer data = {};
      Payload::Buffer poison = {};
      payload.toMemory(warp.regs, lane, data, poison);
      deliverLater(warp, locateShared(warp, to, lane, size),
                   locateShared(warp, barrier, lane, 8), data, poison, size);
    }
  };
}

/// A cluster may take all the others, since few run at once here. For the clock
/// it takes only its share, as it would on a GPU, and in a sample takes that
/// from outside the sample. Races show only between clusters, so a launch that
/// looks for them takes none, unless the clock needs it.
static std::optional<uint64_t> takeOverCluster(Warp &warp) {
  Grid &grid = warp.cluster.grid;
  auto claimNext = [&] {
    std::optional<uint64_t> index = grid.claimCluster();
    grid.finishedClusters += index.has_value();
    return index;
  };
  if (!warp.recorder)
    return grid.history ? std::nullopt : claimNext();
  uint64_t places = grid.program.target.capacities.countClusterPlaces(
      getVolume(grid.clusterShape));
  uint64_t done = warp.recorder->takenOver + 1;
  if (done >= llvm::divideCeil(getVolume(grid.clusterCounts), places))
    return std::nullopt;
  std::optional<uint64_t> index =
      grid.options.sample.empty()
          ? claimNext()
          : grid.claimUnsampled(warp.cluster.index + (done * places));
  warp.recorder->takenOver += index.has_value();
  return index;
}

/// A response is the first CTA's id, then a word that says whether it is valid.
static Action decodeTryCancel(Decoder &decoder) {
  decoder.require(Feature::Blackwell);
  for (const char *modifier : {"async", "mbarrier::complete_tx::bytes", "b128"})
    decoder.expect(modifier);
  bool tellsAll = decoder.accept("multicast::cluster::all");
  Space space = decoder.space();
  Address response = decoder.address(space);
  Address barrier = decoder.address(space);

  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      Payload::Buffer data = {};
      if (std::optional<uint64_t> index = takeOverCluster(warp)) {
        Dim3 id = warp.cluster.grid.getCtaId(*index, 0);
        std::memcpy(data.data(), id.data(), sizeof(id));
        data[sizeof(id)] = 1;
      }
      uint32_t to = locateShared(warp, response, lane, 16).offset;
      uint32_t counter = locateShared(warp, barrier, lane, 8).offset;
      for (Cta &cta : warp.cluster.ctas)
        if (tellsAll || &cta == &warp.cta)
          deliverLater(warp, {&warp.reachCta(cta.rank), to}, {&cta, counter},
                       data, {}, 16);
    }
  };
}

static Action decodeQueryCancel(Decoder &decoder) {
  decoder.require(Feature::Blackwell);
  unsigned query = decoder.expectOneOf(
      {"get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z",
       "is_canceled", "get_first_ctaid"});
  Type type = decoder.type();
  decoder.expect("b128");
  std::vector<Reg> results = decoder.results(type, decoder.vectorLength());
  Reg response = decoder.source({Type::Bits, 128});
  if (type.bits > 32 || (query % 4) + results.size() > 4)
    decoder.failAsUnimplemented();

  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      for (auto [i, result] : llvm::enumerate(results))
        warp.regs.set(
            result, lane,
            warp.regs.get(response.getPiece((query % 4) + i, 32), lane));
    }
  };
}

void addAsyncCopyOpcodes(OpcodeTable &table) {
  table["cp.async"] = decodeCopy;
  table["cp.async.commit_group"] = [](Decoder &) -> Action {
    return commitCopies;
  };
  table["cp.async.wait_group"] = [](Decoder &decoder) {
    return waitForCopies(decoder.immediate());
  };
  table["cp.async.wait_all"] = [](Decoder &) -> Action {
    return waitForAllCopies;
  };
  table["cp.async.mbarrier.arrive"] = decodeArriveAfterCopies;
  table["clusterlaunchcontrol.try_cancel"] = decodeTryCancel;
  table["clusterlaunchcontrol.query_cancel"] = decodeQueryCancel;
}

} // namespace quartile::sim
