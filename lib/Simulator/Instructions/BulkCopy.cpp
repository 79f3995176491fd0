//===- BulkCopy.cpp - The instructions of the TMA unit --------------------===//

#include "Instructions/Transfer.h"

namespace quartile::sim {
namespace {

/// The operands that say what a copy covers in global memory.
class GlobalOperand {
public:
  /// Takes the modifiers of a tensor copy, if it is one.
  explicit GlobalOperand(Decoder &decoder);

  bool isTensor() const { return rank != 0; }
  void takeAddress(Decoder &decoder);
  void takeSize(Decoder &decoder) {
    if (!isTensor())
      size = decoder.source(b32Type);
  }

  TensorMap getMap(const Warp &warp, unsigned lane) const {
    return readTensorMap(warp.cluster.grid.memory,
                         address.evaluate(warp, lane));
  }
  Transfer evaluate(const Warp &warp, unsigned lane) const;

  Reg size;

private:
  unsigned rank = 0;
  Address address;
  llvm::SmallVector<Reg, TensorMap::maxRank> coordinates;
};

GlobalOperand::GlobalOperand(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  if (!decoder.accept("tensor"))
    return;
  rank = 1 + decoder.expectOneOf({"1d", "2d", "3d", "4d", "5d"});
  decoder.accept("tile");
}

void GlobalOperand::takeAddress(Decoder &decoder) {
  if (!isTensor()) {
    address = decoder.address(Space::Global);
    return;
  }
  const syntax::Operand &operand = decoder.take();
  if (operand.kind != syntax::Operand::Kind::Address ||
      operand.elements.size() != 2 ||
      operand.elements[1].elements.size() != rank)
    fail("expected a tensor map and {0} coordinates", rank);
  address = decoder.getAddress(operand.elements[0], Space::Generic);
  for (const syntax::Operand &element : operand.elements[1].elements)
    coordinates.push_back(decoder.getSource(element, b32Type));
}

Transfer GlobalOperand::evaluate(const Warp &warp, unsigned lane) const {
  if (!isTensor())
    return {address.evaluate(warp, lane),
            static_cast<uint32_t>(warp.regs.getDefined(size, lane, "a size"))};
  TensorMap map = getMap(warp, lane);
  if (warp.recorder)
    warp.recorder->noteTensorMap(warp.getSite(), address.evaluate(warp, lane));
  if (map.rank != rank)
    fail(Check::TensorMap, "the tensor map has rank {0}, the instruction {1}",
         +map.rank, rank);
  if (map.element >= TensorMap::Element::PackedU4 &&
      warp.cluster.grid.program.target.architecture < 100)
    fail(Check::TensorMap,
         "the target lacks tensor maps of 4-bit and 6-bit types");
  Transfer::Coordinates corner = {};
  for (unsigned axis = 0; axis < rank; ++axis)
    corner[axis] = static_cast<int32_t>(
        warp.regs.getDefined(coordinates[axis], lane, "a coordinate"));
  return {map, corner};
}

/// Where a load puts its data, and where it counts the bytes.
struct Destination {
  SharedLocation data;
  SharedLocation barrier;
};

llvm::SmallVector<Destination, 2> findDestinations(Warp &warp,
                                                   Destination named,
                                                   std::optional<uint64_t> mask,
                                                   bool isPair) {
  unsigned barrierRank = named.barrier.cta->rank;
  if (!mask) {
    if ((named.data.cta->rank ^ barrierRank) > (isPair ? 1U : 0U))
      fail(Check::Operand,
           "the mbarrier is in the CTA of rank {0}, but the data goes to rank "
           "{1}; only .cta_group::2 can signal the other CTA of a pair",
           barrierRank, named.data.cta->rank);
    return {named};
  }
  llvm::SmallVector<Destination, 2> destinations;
  for (unsigned rank : EachLane(*mask)) {
    unsigned signalled = isPair ? (rank & ~1U) | (barrierRank & 1) : rank;
    destinations.push_back({{&warp.reachCta(rank), named.data.offset},
                            {&warp.reachCta(signalled), named.barrier.offset}});
  }
  return destinations;
}

/// Defers `write`, which is given the accessor, and counts `bytes` after it.
template <typename Write>
void deferLoad(Warp &warp, Destination destination, uint64_t bytes,
               Write write) {
  Site site = warp.getSite();
  warp.cluster.defer(
      {site, std::nullopt, 0,
       [=, clock = warp.clock,
        ticket = warp.promise(*destination.data.cta, bytes)] {
         MBarrier &barrier = destination.barrier.getMBarrier();
         if (!barrier.acceptsSignal(clock))
           fail(Check::BarrierState,
                "a copy completes on an mbarrier that has been invalidated");
         write(barrier.getCopyAccessor(site, clock));
         barrier.follow(clock);
         barrier.redeem(ticket);
         barrier.addBytes(-static_cast<int64_t>(bytes));
       }});
}

Action decodeLoad(Decoder &decoder, GlobalOperand from, Space space) {
  decoder.expect("mbarrier::complete_tx::bytes");
  if (space == Space::Shared)
    decoder.requireVersion(86);
  bool isMulticast =
      space == Space::SharedCluster && decoder.accept("multicast::cluster");
  std::optional<unsigned> group;
  if (from.isTensor())
    group = decoder.acceptOneOf({"cta_group::1", "cta_group::2"});
  if (group)
    decoder.require(Feature::Tcgen05);
  bool hasPolicy = acceptCacheHints(decoder);

  Address to = decoder.address(space);
  from.takeAddress(decoder);
  from.takeSize(decoder);
  Address barrier = decoder.address(space);
  Reg mask = isMulticast ? decoder.source(b16Type) : Reg();
  if (hasPolicy)
    decoder.source(b64Type);

  return [=](Warp &warp, LaneMask lanes) {
    warp.checkEarlierGridsEnded();
    for (unsigned lane : EachLane(lanes)) {
      Transfer transfer = from.evaluate(warp, lane);
      if (warp.cta.meter)
        transfer.countGlobal(warp, /*isWrite=*/false);
      Destination named{
          locateShared(warp, to, lane, transfer.getSharedAlignment()),
          locateShared(warp, barrier, lane, 8)};
      std::optional<uint64_t> ranks;
      if (isMulticast)
        ranks = warp.regs.getDefined(mask, lane, "a multicast mask");
      for (Destination destination :
           findDestinations(warp, named, ranks, group == 1U)) {
        if (Meter *meter = destination.data.cta->meter.get())
          transfer.countShared(*meter, /*isWrite=*/true);
        deferLoad(warp, destination, transfer.getBytes(),
                  [=, &warp](const Accessor &accessor) {
                    transfer.load(warp.cluster.grid.memory, destination.data,
                                  accessor);
                  });
      }
    }
    warp.advanceEpoch();
  };
}

Action decodeCopyBetweenCtas(Decoder &decoder) {
  decoder.expect("mbarrier::complete_tx::bytes");
  Address to = decoder.address(Space::SharedCluster);
  Address from = decoder.address(Space::Shared);
  Reg size = decoder.source(b32Type);
  Address barrier = decoder.address(Space::SharedCluster);

  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      Destination named{locateShared(warp, to, lane, 16),
                        locateShared(warp, barrier, lane, 8)};
      Destination destination =
          findDestinations(warp, named, std::nullopt, false).front();
      SharedLocation source = locateShared(warp, from, lane, 16);
      uint64_t bytes = warp.regs.getDefined(size, lane, "a size");
      if (bytes % 16)
        fail(Check::Operand, "a bulk copy of {0} bytes is not a multiple of 16",
             bytes);
      if (warp.cta.meter) {
        source.cta->meter->countShared(bytes, /*isWrite=*/false);
        destination.data.cta->meter->countShared(bytes, /*isWrite=*/true);
      }
      deferLoad(warp, destination, bytes, [=](const Accessor &accessor) {
        for (uint32_t i = 0; i < bytes; i += 16) {
          Bytes chunk = source.cta->shared.access(source.offset + i, 16,
                                                  Mode::Read, accessor);
          destination.data.cta->shared.write(destination.data.offset + i, 16,
                                             chunk.data, chunk.poison,
                                             accessor);
        }
      });
    }
    warp.advanceEpoch();
  };
}

Type getElementType(const TensorMap &map) {
  static constexpr std::array<Type::Kind, 10> kinds = {
      Type::Unsigned, Type::Unsigned, Type::Unsigned, Type::Signed,
      Type::Unsigned, Type::Signed,   Type::Float,    Type::Float,
      Type::Float,    Type::BFloat};
  auto code = static_cast<unsigned>(map.element);
  if (code >= kinds.size())
    fail(Check::TensorMap, "a tensor map of this type cannot be reduced into");
  return {kinds[code], static_cast<uint8_t>(map.getElementBits())};
}

Action decodeStore(Decoder &decoder, GlobalOperand to,
                   std::optional<Reduction> reduction) {
  decoder.expect("bulk_group");
  bool hasPolicy = acceptCacheHints(decoder);
  to.takeAddress(decoder);
  Address from = decoder.address(Space::Shared);
  to.takeSize(decoder);
  if (hasPolicy)
    decoder.source(b64Type);

  return [=](Warp &warp, LaneMask lanes) {
    warp.checkEarlierGridsEnded();
    for (unsigned lane : EachLane(lanes)) {
      Transfer transfer = to.evaluate(warp, lane);
      // CUTLASS has a whole warp ask for the same store, which is made once.
      bool repeats = warp.cta.meter && lane != firstLane(lanes) && !reduction &&
                     transfer.startsLike(to.evaluate(warp, firstLane(lanes)));
      if (Meter *meter = warp.cta.meter.get(); meter && !repeats) {
        transfer.countShared(*meter, /*isWrite=*/false);
        if (reduction)
          transfer.countGlobal(warp, /*isWrite=*/false);
        transfer.countGlobal(warp, /*isWrite=*/true);
      }
      SharedLocation source =
          locateShared(warp, from, lane, transfer.getSharedAlignment());
      std::optional<Reduction> typed = reduction;
      if (typed && to.isTensor())
        typed->type = getElementType(to.getMap(warp, lane));
      // The two queues number their operations alike.
      AgentId writer = warp.cluster.grid.history
                           ? warp.issue(Engine::BulkWrite, lane).agent
                           : 0;
      Accessor accessor = warp.issue(Engine::BulkStore, lane);
      warp.cluster.defer({accessor.site, accessor.agent, accessor.time,
                          [=, &warp, issuer = Snapshot(accessor)] {
                            transfer.store(warp.cluster.grid, source,
                                           issuer.get(), writer, typed);
                          }});
    }
    warp.advanceEpoch();
  };
}

Action decodeCopy(Decoder &decoder) {
  GlobalOperand global(decoder);
  Space to = decoder.space();
  Space from = decoder.space();
  if (to == Space::Global && from == Space::Shared)
    return decodeStore(decoder, global, std::nullopt);
  if (getWindow(to) == sharedWindow && from == Space::Global)
    return decodeLoad(decoder, global, to);
  if (to == Space::SharedCluster && from == Space::Shared && !global.isTensor())
    return decodeCopyBetweenCtas(decoder);
  decoder.failAsUnimplemented();
}

Action decodeReduce(Decoder &decoder) {
  GlobalOperand global(decoder);
  decoder.expect("global");
  decoder.expect("shared::cta");
  decoder.accept("noftz");
  Reduction reduction{Reduction::takeKind(decoder),
                      global.isTensor() ? b32Type : decoder.type()};
  if (reduction.type.bits < 16 || reduction.type.bits > 64 ||
      reduction.type.kind > Type::BFloat || reduction.kind > Reduction::Dec)
    decoder.failAsUnimplemented();
  return decodeStore(decoder, global, reduction);
}

Action decodePrefetch(Decoder &decoder) {
  GlobalOperand global(decoder);
  decoder.expect("L2");
  decoder.expect("global");
  global.takeAddress(decoder);
  global.takeSize(decoder);
  if (acceptCacheHints(decoder))
    decoder.source(b64Type);
  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes))
      global.evaluate(warp, lane);
  };
}

Action decodeCommit(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  return [](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes))
      for (Engine engine : {Engine::BulkStore, Engine::BulkWrite})
        if (OperationQueue *queue = warp.findQueue(engine, lane))
          queue->commit();
  };
}

Action decodeWait(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  llvm::SmallVector<Engine, 2> engines = {Engine::BulkStore};
  if (!decoder.accept("read"))
    engines.push_back(Engine::BulkWrite);
  return [engines, keep = decoder.immediate()](Warp &warp, LaneMask lanes) {
    warp.record(Event::Kind::Retire, keep);
    for (unsigned lane : EachLane(lanes))
      for (Engine engine : engines)
        if (OperationQueue *queue = warp.findQueue(engine, lane))
          warp.complete(*queue, queue->retire(keep));
  };
}

} // namespace

void addBulkCopyOpcodes(OpcodeTable &table) {
  table["cp.async.bulk"] = decodeCopy;
  table["cp.reduce.async.bulk"] = decodeReduce;
  table["cp.async.bulk.prefetch"] = decodePrefetch;
  table["cp.async.bulk.commit_group"] = decodeCommit;
  table["cp.async.bulk.wait_group"] = decodeWait;
}

} // namespace quartile::sim
