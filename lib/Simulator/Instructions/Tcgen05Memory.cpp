//===- Tcgen05Memory.cpp - Allocate, move and order tensor memory ---------===//

#include "Instructions/MatrixOperand.h"
#include "Instructions/Tcgen05.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/Endian.h"

namespace quartile::sim {

Accessor issueTensorAccess(Warp &warp, Engine engine, unsigned lane) {
  Accessor accessor = warp.issue(engine, lane);
  if (warp.cluster.checks.has(Check::Tcgen05Fence))
    accessor.tensorClock = &warp.tensorClock;
  return accessor;
}

llvm::SmallVector<Cta *, 2> getCtaGroup(Warp &warp, unsigned ctaGroup) {
  if (ctaGroup == 1)
    return {&warp.cta};
  Cta *peer = &warp.cta.getPeer();
  warp.reachCta(peer->rank, Check::PairAllocation);
  if (peer->hasExited())
    failUnlessWaived(warp.cluster.checks, Check::CtaExited,
                     "the other CTA of the pair has exited");
  if (warp.cta.rank % 2)
    return {peer, &warp.cta};
  return {&warp.cta, peer};
}

void issueToPipe(Warp &warp, unsigned lane,
                 std::function<void(const Accessor &)> operation) {
  Snapshot issuer(issueTensorAccess(warp, Engine::TensorPipe, lane));
  warp.cluster.defer(
      {warp.getSite(), Cluster::getPipeStream(warp.cta), 0,
       [issuer = std::move(issuer), operation = std::move(operation)] {
         operation(issuer.get());
       }});
  warp.advanceEpoch();
}

//===----------------------------------------------------------------------===//
// Allocation
//===----------------------------------------------------------------------===//

/// A pair frees its tensor memory together, so neither CTA may still use it.
static void checkPeerIsDone(const Warp &warp) {
  for (const Warp &other : warp.cta.getPeer().warps)
    for (const auto &[key, queue] : other.queues)
      if ((key.first == Engine::TensorLoad ||
           key.first == Engine::TensorStore) &&
          warp.clock.get(queue.agent).done < queue.issued)
        failUnlessWaived(
            warp.cluster.checks, Check::PairAllocation,
            "race on tensor memory: the pair frees it while warp {0} of the "
            "other CTA may still use it\n  that access needs {1}",
            other.index, describeCompletion(key.first));
}

/// In a pair, blocks until a warp of the other CTA has come too.
static void meetPeer(Warp &warp, unsigned ctaGroup, bool freesLast = false) {
  if (ctaGroup == 1)
    return;
  Rendezvous &barrier = getCtaGroup(warp, ctaGroup).front()->pairBarrier;
  std::shared_ptr<Rendezvous::Outcome> outcome = barrier.open;
  ++barrier.arrivedWarps;
  barrier.completeIfFull(2);
  warp.cluster.noteProgress();
  auto tryFinish = [outcome, freesLast, &warp] {
    if (outcome->isComplete && freesLast)
      checkPeerIsDone(warp);
    return outcome->isComplete;
  };
  warp.wait({tryFinish, [] {
               return "a warp of the other CTA of the pair to do the same";
             }});
}

static Action decodeAlloc(Decoder &decoder) {
  unsigned ctaGroup = expectCtaGroup(decoder);
  decoder.expectAligned();
  decoder.expect("b32");
  Address to = decoder.address(decoder.space());
  Reg count = decoder.source(b32Type);
  return [=](Warp &warp, LaneMask lanes) {
    uint64_t columns = warp.regs.getUniform(count, lanes, "a column count");
    SharedLocation location = locateShared(warp, to, firstLane(lanes), 4);
    std::array<uint8_t, 4> address;
    llvm::support::endian::write32le(
        address.data(),
        warp.cta.getTensorMemory().allocate(columns, warp.getSite()));
    location.cta->shared.write(location.offset, 4, address.data(), nullptr,
                               warp.getAccessor());
    warp.record(Event::Kind::Fence);
    if (warp.recorder)
      warp.recorder->tensorColumns =
          std::max<unsigned>(warp.recorder->tensorColumns, columns);
    meetPeer(warp, ctaGroup);
  };
}

static Action decodeDealloc(Decoder &decoder) {
  unsigned ctaGroup = expectCtaGroup(decoder);
  decoder.expectAligned();
  decoder.expect("b32");
  Reg address = decoder.source(b32Type);
  Reg count = decoder.source(b32Type);
  return [=](Warp &warp, LaneMask lanes) {
    // Whatever is still in the pipe races with this, and must be seen to.
    warp.cluster.finishOperations(Cluster::getPipeStream(warp.cta), 0);
    warp.cta.getTensorMemory().free(
        warp.regs.getUniform(address, lanes, "a tensor memory address"),
        warp.regs.getUniform(count, lanes, "a column count"),
        warp.getAccessor());
    meetPeer(warp, ctaGroup, warp.cta.getTensorMemory().isEmpty());
  };
}

static Action decodeRelinquish(Decoder &decoder) {
  expectCtaGroup(decoder);
  decoder.expectAligned();
  return [](Warp &warp, LaneMask) {
    warp.cta.getTensorMemory().relinquishPermit();
  };
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

namespace {

/// `tcgen05.ld` or `tcgen05.st`.
class RegisterTransfer {
public:
  RegisterTransfer(Decoder &decoder, bool isLoad);
  void operator()(Warp &warp, LaneMask lanes) const;

private:
  enum Shape : uint8_t { S32x32, S16x64, S16x128, S16x256, S16x32x2 };

  TensorAddress locate(unsigned thread, unsigned i) const;
  TensorAddress getCorner(Warp &warp, LaneMask lanes) const;
  void move(RegisterFile &file, Reg reg, unsigned thread, uint32_t *data,
            uint32_t *poison) const;

  bool isLoad;
  Shape shape;
  /// A register is the low halves of two columns.
  bool isPacked;
  unsigned columns;
  uint64_t halfOffset = 0;
  Address address;
  std::vector<Reg> regs;
};

RegisterTransfer::RegisterTransfer(Decoder &decoder, bool isLoad)
    : isLoad(isLoad),
      shape(static_cast<Shape>(decoder.expectOneOf(
          {"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"}))),
      isPacked(decoder.accept(isLoad ? "pack::16b" : "unpack::16b")) {
  decoder.require(Feature::Tcgen05);
  decoder.expectAligned();
  decoder.expect("b32");
  unsigned repeats = 1 << decoder.expectOneOf(
                         {"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  unsigned count = repeats * std::array{1, 1, 2, 4, 1}[shape];
  columns = (repeats * std::array{1, 2, 4, 8, 1}[shape]) << isPacked;
  if (count > 128)
    fail("tcgen05 moves at most 128 registers at once, not {0}", count);

  if (isLoad)
    regs = decoder.results(b32Type, count);
  address = takeTensorAddress(decoder);
  if (shape == S16x32x2)
    halfOffset = decoder.immediate();
  if (!isLoad)
    regs = decoder.sources(b32Type, count);
}

TensorAddress RegisterTransfer::locate(unsigned t, unsigned i) const {
  switch (shape) {
  case S32x32:
    return {t, i};
  case S16x64:
    return {(t / 4) + (8 * (t % 2)), (2 * i) + (t / 2 % 2)};
  case S16x128:
    return {(t / 4) + (8 * (i % 2)), (4 * (i / 2)) + (t % 4)};
  case S16x256:
    return {(t / 4) + (8 * (i / 2 % 2)),
            (8 * (i / 4)) + (2 * (t % 4)) + (i % 2)};
  case S16x32x2:
    return {t % 16, i};
  }
  llvm_unreachable("unknown shape");
}

TensorAddress RegisterTransfer::getCorner(Warp &warp, LaneMask lanes) const {
  TensorAddress corner = TensorAddress::decode(
      warp.regs.getUniform(address.base, lanes, "a tensor memory address") +
      address.offset);
  unsigned first = 32 * (warp.index % 4);
  if (corner.lane % (shape == S32x32 ? 32 : 16))
    fail(
        Check::Misaligned,
        "misaligned tensor memory address: this shape cannot start in lane {0}",
        corner.lane);
  if (corner.lane / 32 != warp.index % 4)
    failUnlessWaived(
        warp.cluster.checks, Check::TensorMemoryLane,
        "tensor memory is touched from the wrong warp: the address names lane "
        "{0}, but warp {1} reaches lanes {2} to {3}",
        corner.lane, warp.index, first, first + 31);
  // The hardware takes the quarter from the warp, whatever the address says.
  corner.lane = first + (corner.lane % 32);
  if (isPacked && corner.column % 2)
    failUnlessWaived(
        warp.cluster.checks, Check::TensorMemoryAlignment,
        "misaligned tensor memory address: packed halves need an even column, "
        "not {0}",
        corner.column);
  return corner;
}

void RegisterTransfer::move(RegisterFile &file, Reg reg, unsigned thread,
                            uint32_t *data, uint32_t *poison) const {
  constexpr unsigned next = TensorMemory::laneCount;
  if (isLoad) {
    auto read = [&](const uint32_t *cell) {
      return isPacked ? (cell[0] & 0xFFFF) | cell[next] << 16 : cell[0];
    };
    return file.set(reg, thread, {read(data), read(poison)});
  }
  Value value = file.get(reg, thread);
  *data = value.bits;
  *poison = value.poison;
  if (isPacked) {
    data[next] = value.bits >> 16;
    poison[next] = value.poison >> 16 | 0xFFFF0000;
    *poison |= 0xFFFF0000;
  }
}

void RegisterTransfer::operator()(Warp &warp, LaneMask lanes) const {
  TensorAddress corner = getCorner(warp, lanes);
  Accessor accessor = issueTensorAccess(warp, isLoad ? Engine::TensorLoad
                                                     : Engine::TensorStore);
  auto access = [&](unsigned offset) {
    return warp.cta.getTensorMemory().access(
        {corner.lane, corner.column + offset}, shape == S32x32 ? 32 : 16,
        columns, isLoad ? Mode::Read : Mode::Write, accessor);
  };
  std::array<TensorMemory::Cells, 2> halves;
  halves[0] = access(0);
  halves[1] = halfOffset ? access(halfOffset & 0xFFFF) : halves[0];

  for (auto [i, reg] : llvm::enumerate(regs)) {
    for (unsigned thread : EachLane(lanes)) {
      TensorAddress cell = locate(thread, i);
      size_t index =
          (size_t(cell.column << isPacked) * TensorMemory::laneCount) +
          cell.lane;
      auto [data, poison] = halves[thread / 16];
      move(warp.regs, reg, thread, data + index, poison + index);
    }
  }
}

} // namespace

static Action decodeWait(Decoder &decoder, Engine engine) {
  decoder.require(Feature::Tcgen05);
  decoder.expectAligned();
  return [engine](Warp &warp, LaneMask) {
    warp.record(Event::Kind::Retire);
    const OperationQueue &queue = warp.getQueue(engine);
    warp.complete(queue, queue.issued);
  };
}

//===----------------------------------------------------------------------===//
// Copies from shared memory
//===----------------------------------------------------------------------===//

namespace {

enum class CopyShape : uint8_t {
  Rows128,
  Rows128Wide,
  Rows32,
  Alternate,
  Adjacent
};

/// The row of the source that lands in `lane`.
unsigned getSourceRow(CopyShape shape, unsigned lane) {
  switch (shape) {
  case CopyShape::Rows32:
    return lane % 32;
  case CopyShape::Alternate:
    return lane % 64;
  case CopyShape::Adjacent:
    return (lane % 32) + (32 * (lane / 64));
  default:
    return lane;
  }
}

unsigned getSourceBytes(CopyShape shape) {
  return (shape == CopyShape::Rows128Wide ? 32 : 16) *
         (getSourceRow(shape, TensorMemory::laneCount - 1) + 1);
}

void copy(Cta &cta, CopyShape shape, TensorAddress to,
          const MatrixDescriptor &from, const Accessor &accessor) {
  constexpr unsigned laneCount = TensorMemory::laneCount;
  unsigned bytes = shape == CopyShape::Rows128Wide ? 32 : 16;
  TensorMemory::Cells cells = cta.getTensorMemory().access(
      to, laneCount, bytes / 4, Mode::Write, accessor);
  if (cta.meter)
    cta.meter->countShared(getSourceBytes(shape),
                           /*isWrite=*/false);
  for (unsigned byte = 0; byte < bytes; byte += 16) {
    std::array<Bytes, laneCount> rows = {};
    for (unsigned lane = 0; lane < laneCount; ++lane) {
      unsigned row = getSourceRow(shape, lane);
      if (!rows[row].data)
        rows[row] = cta.shared.access(from.locateKMajor(row, byte), 16,
                                      Mode::Read, forSharedMemory(accessor));
      for (unsigned i = 0; i < 16; i += 4) {
        unsigned index = ((byte + i) / 4 * laneCount) + lane;
        std::memcpy(&cells.data[index], rows[row].data + i, 4);
        std::memcpy(&cells.poison[index], rows[row].poison + i, 4);
      }
    }
  }
}

} // namespace

static Action decodeCopy(Decoder &decoder) {
  unsigned ctaGroup = expectCtaGroup(decoder);
  auto shape = static_cast<CopyShape>(
      decoder.expectOneOf({"128x128b", "128x256b", "32x128b", "64x128b"}));
  if (shape == CopyShape::Rows32)
    decoder.expect("warpx4");
  else if (shape == CopyShape::Alternate &&
           decoder.expectOneOf({"warpx2::02_13", "warpx2::01_23"}))
    shape = CopyShape::Adjacent;
  Address address = takeTensorAddress(decoder);
  Reg descriptor = decoder.source(b64Type);

  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      TensorAddress to = TensorAddress::decode(address.evaluate(warp, lane));
      MatrixDescriptor from = MatrixDescriptor::decodeForTcgen05(
          warp.regs.getDefined(descriptor, lane, "a descriptor"));
      if (from.hasWideAtoms || from.isLeadingAbsolute)
        fail(Check::Descriptor,
             "illegal descriptor: tcgen05.cp has no swizzle mode 1, and no "
             "absolute leading address");
      warp.record(Event::Kind::TensorCopy, 0,
                  getSourceBytes(shape) / lineBytes);
      issueToPipe(
          warp, lane,
          [=, ctas = getCtaGroup(warp, ctaGroup)](const Accessor &accessor) {
            for (Cta *cta : ctas)
              copy(*cta, shape, to, from, accessor);
          });
    }
  };
}

//===----------------------------------------------------------------------===//
// Ordering
//===----------------------------------------------------------------------===//

static Action decodeCommit(Decoder &decoder) {
  expectCtaGroup(decoder);
  decoder.expect("mbarrier::arrive::one");
  decoder.expect("b64");
  // The hardware takes the low bits of a generic address, and Triton relies on
  // that.
  decoder.accept("shared::cluster");
  bool isMulticast = decoder.accept("multicast::cluster");
  Address address = decoder.address(Space::SharedCluster);
  Reg mask = isMulticast ? decoder.source(b16Type) : Reg();

  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      SharedLocation named = locateShared(warp, address, lane, 8);
      llvm::SmallVector<SharedLocation, 2> targets;
      if (!isMulticast)
        targets.push_back(named);
      else
        for (unsigned rank :
             EachLane(warp.regs.getDefined(mask, lane, "a mask")))
          targets.push_back({&warp.reachCta(rank), named.offset});

      Accessor commit = warp.issue(Engine::TensorPipe, lane);
      for (SharedLocation target : targets)
        if (target.cta != &warp.cta)
          target.cta->noteRemoteCommit(commit);
      auto tickets =
          llvm::map_to_vector<2>(targets, [&](SharedLocation target) {
            return warp.promise(*target.cta);
          });
      VectorClock clock = warp.release();
      clock[commit.agent].done = commit.time;
      warp.cluster.defer(
          {warp.getSite(), Cluster::getPipeStream(warp.cta), 0, [=] {
             for (auto [target, ticket] : llvm::zip(targets, tickets)) {
               target.getMBarrier().redeem(ticket);
               target.getMBarrier().signal(clock);
             }
           }});
    }
  };
}

static void fenceBeforeSync(Warp &warp, LaneMask) {
  for (const auto &[key, queue] : warp.queues) {
    Stamp &stamp = warp.clock[queue.agent];
    if (key.first == Engine::TensorPipe)
      stamp.fenced = stamp.issued;
    else if (key.first == Engine::TensorLoad ||
             key.first == Engine::TensorStore)
      stamp.fenced = stamp.done;
  }
}

static void fenceAfterSync(Warp &warp, LaneMask) {
  warp.tensorClock = warp.clock;
}

void addTcgen05MemoryOpcodes(OpcodeTable &table) {
  table["tcgen05.alloc"] = decodeAlloc;
  table["tcgen05.dealloc"] = decodeDealloc;
  table["tcgen05.relinquish_alloc_permit"] = decodeRelinquish;
  table["tcgen05.ld"] = [](Decoder &d) -> Action {
    return RegisterTransfer(d, true);
  };
  table["tcgen05.st"] = [](Decoder &d) -> Action {
    return RegisterTransfer(d, false);
  };
  table["tcgen05.wait::ld"] = [](Decoder &d) {
    return decodeWait(d, Engine::TensorLoad);
  };
  table["tcgen05.wait::st"] = [](Decoder &d) {
    return decodeWait(d, Engine::TensorStore);
  };
  table["tcgen05.cp"] = decodeCopy;
  table["tcgen05.commit"] = decodeCommit;
  table["tcgen05.fence::before_thread_sync"] = [](Decoder &decoder) -> Action {
    decoder.require(Feature::Tcgen05);
    return fenceBeforeSync;
  };
  table["tcgen05.fence::after_thread_sync"] = [](Decoder &decoder) -> Action {
    decoder.require(Feature::Tcgen05);
    return fenceAfterSync;
  };
}

} // namespace quartile::sim
