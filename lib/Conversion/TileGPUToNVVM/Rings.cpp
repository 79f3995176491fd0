//===- Rings.cpp - Rings as pairs of mbarriers ----------------------------===//
//
// A slot lowers to the address of its "full" barrier, which its "empty" one
// follows. A party waits on one of the two and arrives on the other.
//
// Only threads that will arrive may wait: any other could fall two phases
// behind and miss its turn.
//
//===----------------------------------------------------------------------===//

#include "Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

static bool holdsTensorMemory(const RingInfo &ring) {
  return !llvm::all_of(ring.type.getBuffers(),
                       [](BufferType type) { return type.isShared(); });
}

static bool isTcgen05(Emitter &e, Agent agent) {
  return agent == Agent::Mma && e.target.mma == MmaFamily::Tcgen05;
}

/// The tensor core reads through the async proxy, which threads' writes reach
/// only by a fence.
static void showToTensorCore(Emitter &e) {
  NVVM::FenceProxyOp::create(
      e, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(e.getContext(),
                                 NVVM::SharedSpace::shared_cta));
}

static void waitForPhase(Emitter &e, Value barrier, Value parity) {
  Value pointer = e.toSharedPointer(barrier);
  auto loop = scf::WhileOp::create(e, TypeRange(), ValueRange());
  OpBuilder::InsertionGuard guard(e);
  e.createBlock(&loop.getBefore());
  Value isDone = NVVM::MBarrierTryWaitOp::create(e, e.getI1Type(), pointer,
                                                 parity, Value());
  scf::ConditionOp::create(e, e.bitXor(isDone, e.i1(true)), ValueRange());
  e.createBlock(&loop.getAfter());
  scf::YieldOp::create(e);
}

/// Waits for the next slot of a party, and moves its cursor on.
template <typename Op>
static Lowered lowerOpen(Emitter &e, Op op, Operands<Op>,
                         const Schedule &schedule) {
  const RingInfo &ring = schedule.getRing(op);
  Cursor cursor = schedule.getCursor(op);
  Value index = LLVM::LoadOp::create(e, e.getI32Type(), cursor.index);
  Value parity = LLVM::LoadOp::create(e, e.getI32Type(), cursor.parity);
  Value slot =
      e.add(e.getSharedAddress(ring.barriers), e.mul(index, slotBarrierBytes));

  constexpr bool isProducer = std::is_same_v<Op, RingAcquireOp>;
  auto wait = [&] {
    if (!isProducer || ring.releases)
      waitForPhase(e, e.add(slot, isProducer ? barrierBytes : 0), parity);
    // Those who start a copy do not see it end, so they cannot fence it.
    if (ring.producer == Agent::Copy && op.getAgent() == Agent::Mma)
      showToTensorCore(e);
    if (isTcgen05(e, op.getAgent()) || holdsTensorMemory(ring))
      NVVM::Tcgen05FenceOp::create(e,
                                   NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
  };
  if (op.getAgent() == Agent::Tma || isTcgen05(e, op.getAgent()))
    schedule.inIssuingWarp(e, wait);
  else
    wait();

  Value next = e.add(index, 1);
  Value wraps = ring.depth == 1 ? e.i1(true) : e.eq(next, ring.depth);
  LLVM::StoreOp::create(e, e.select(wraps, e.i32(0), next), cursor.index);
  LLVM::StoreOp::create(e, e.bitXor(parity, e.resize(wraps, 32)),
                        cursor.parity);

  Lowered lowered(slot);
  for (auto [type, offset] : llvm::zip(ring.type.getBuffers(), ring.offsets)) {
    Value first = type.isShared()
                      ? e.getSharedAddress(offset)
                      : e.add(schedule.getTensorMemoryBase(), offset);
    lowered.results.push_back({e.add(first, e.mul(index, type.getPitch()))});
  }
  return lowered;
}

/// Arrives on `barrier` once `agent` has finished what the role has given it.
static void arrive(Emitter &e, Value barrier, Agent agent, const RingInfo &ring,
                   const Schedule &schedule) {
  Value pointer = e.toSharedPointer(barrier);
  if (isTcgen05(e, agent))
    return schedule.inIssuingThread(
        e, [&] { NVVM::Tcgen05CommitOp::create(e, pointer, Value()); });
  if (agent == Agent::Copy) {
    NVVM::CpAsyncMBarrierArriveOp::create(e, pointer, /*noinc=*/true);
    return;
  }
  if (agent == Agent::Tma) {
    uint32_t bytes = 0;
    for (BufferType type : ring.type.getBuffers())
      bytes += type.getFootprint();
    return schedule.inIssuingThread(e, [&] {
      NVVM::MBarrierArriveExpectTxOp::create(e, Type(), pointer, e.i32(bytes),
                                             NVVM::MemScopeKind::CTA,
                                             /*relaxed=*/false, Value());
    });
  }
  if (holdsTensorMemory(ring))
    NVVM::Tcgen05FenceOp::create(e, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  // A wait for wgmma has joined the warp already.
  if (agent == Agent::Threads)
    NVVM::SyncWarpOp::create(e, e.i32(-1));
  e.when(e.eq(e.getLaneId(), 0),
         [&] { NVVM::MBarrierArriveOp::create(e, Type(), pointer, Value()); });
}

static Lowered lowerCommit(Emitter &e, RingCommitOp op,
                           Operands<RingCommitOp> operands,
                           const Schedule &schedule) {
  if (op.getAgent() == Agent::Threads)
    showToTensorCore(e);
  arrive(e, operands.getSlot().front(), op.getAgent(), schedule.getRing(op),
         schedule);
  return {};
}

static Lowered lowerRelease(Emitter &e, RingReleaseOp op,
                            Operands<RingReleaseOp> operands,
                            const Schedule &schedule) {
  Value slot = operands.getSlot().front();
  e.when(schedule.mayHaveNoSlot(op) ? e.ne(slot, 0) : Value(), [&] {
    arrive(e, e.add(slot, barrierBytes), op.getAgent(), schedule.getRing(op),
           schedule);
  });
  return {};
}

static Lowered lowerTmaLoad(Emitter &e, TmaLoadOp op,
                            Operands<TmaLoadOp> operands,
                            const Schedule &schedule) {
  SmallVector<Value> coordinates;
  for (ValueRange coordinate : llvm::reverse(operands.getCoordinates()))
    coordinates.push_back(coordinate.front());
  schedule.inIssuingThread(e, [&] {
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        e, e.toSharedPointer(operands.getBuffer().front()),
        operands.getMap().front(), coordinates,
        e.toSharedPointer(operands.getSlot().front()),
        /*im2colOffsets=*/ValueRange(),
        /*multicastMask=*/Value(), /*l2CacheHint=*/Value(),
        NVVM::TMALoadMode::TILE,
        /*isCTAOnly=*/true, NVVM::CTAGroupKindAttr(), /*predicate=*/Value());
  });
  return {};
}

static Lowered lowerRing(Emitter &e, RingOp, Operands<RingOp>) {
  return e.i32(0);
}

static Lowered lowerNoSlot(Emitter &e, NoSlotOp, Operands<NoSlotOp>) {
  return e.i32(0);
}

void lowering::populateRingPatterns(Patterns &patterns,
                                    const Schedule &schedule) {
  patterns.add(lowerRing, lowerNoSlot);
  addScheduled(patterns, schedule, lowerOpen<RingAcquireOp>);
  addScheduled(patterns, schedule, lowerOpen<RingWaitOp>);
  addScheduled(patterns, schedule, lowerCommit);
  addScheduled(patterns, schedule, lowerRelease);
  addScheduled(patterns, schedule, lowerTmaLoad);
}
