//===- Rings.cpp - Rings as pairs of mbarriers ----------------------------===//
//
// A slot lowers to the address of its "full" barrier, which its "empty" one
// follows. A party waits on one of the two and arrives on the other.
//
// Only threads that will arrive may wait: any other could fall two phases
// behind and miss its turn.
//
//===----------------------------------------------------------------------===//

#include "Kernel/Cluster.h"
#include "Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

static bool isIssuedMma(Emitter &e, Agent agent) {
  return agent == Agent::Mma && e.target.mma.hasOneIssuer;
}

/// TMA and the tensor core use the async proxy. Only a fence makes them see
/// what threads have written, or wait for what threads have yet to read.
static void fenceAsyncProxy(Emitter &e) {
  if (!e.target.hasTma)
    return;
  NVVM::FenceProxyOp::create(
      e, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(e.getContext(),
                                 NVVM::SharedSpace::shared_cta));
}

namespace {
/// What an arrival and the wait for it put in order.
enum class Ordering : uint8_t {
  WithinCta,
  /// Writes to the CTA's own shared memory, for the whole cluster. A fence that
  /// is restricted to those costs far less than one that reaches L2.
  SharedWrites,
  Cluster,
};
} // namespace

static Ordering getOrdering(const RingInfo &ring, bool isFull) {
  if (isFull)
    return ring.hasRemoteWriters() && ring.holdsSharedMemory()
               ? Ordering::SharedWrites
               : Ordering::WithinCta;
  // Only reads of another CTA's memory can still be on their way.
  return ring.full.reach == Reach::Cluster ? Ordering::Cluster
                                           : Ordering::WithinCta;
}

static NVVM::MemScopeKind getScope(Ordering ordering) {
  return ordering == Ordering::WithinCta ? NVVM::MemScopeKind::CTA
                                         : NVVM::MemScopeKind::CLUSTER;
}

static void waitForPhase(Emitter &e, Value barrier, Value parity,
                         Ordering ordering) {
  bool isFenced = ordering == Ordering::SharedWrites;
  Value pointer = e.toSharedPointer(barrier);
  auto loop = scf::WhileOp::create(e, TypeRange(), ValueRange());
  OpBuilder::InsertionGuard guard(e);
  e.createBlock(&loop.getBefore());
  Value isDone;
  if (e.target.hasRoles)
    isDone = NVVM::MBarrierTryWaitOp::create(e, e.getI1Type(), pointer, parity,
                                             Value(), getScope(ordering),
                                             /*relaxed=*/isFenced);
  else
    isDone = e.ptx("mbarrier.test_wait.parity.shared.b64 $0, [$1], $2;",
                   e.getI1Type(), {barrier, parity}, /*hasEffects=*/true)[0];
  scf::ConditionOp::create(e, e.bitXor(isDone, e.i1(true)), ValueRange());
  e.createBlock(&loop.getAfter());
  scf::YieldOp::create(e);
  e.setInsertionPointAfter(loop);
  if (isFenced)
    NVVM::FenceSyncRestrictOp::create(e, NVVM::MemOrderKind::ACQUIRE);
}

/// Waits until all warps have finished all but their `pending` latest groups.
static void awaitCopies(Emitter &e, unsigned pending) {
  NVVM::CpAsyncWaitGroupOp::create(e, pending);
  e.barrier();
}

/// Waits for the next slot of a party, and moves its cursor on.
template <typename Op>
static Lowered lowerOpen(Emitter &e, Op op, Operands<Op>,
                         const Schedule &schedule) {
  const RingInfo &ring = schedule.getRing(op);
  Cursor cursor = schedule.getCursor(op);
  Value index = LLVM::LoadOp::create(e, e.getI32Type(), cursor.index);
  Value parity = LLVM::LoadOp::create(e, e.getI32Type(), cursor.parity);
  Value wraps = ring.depth == 1 ? e.i1(true) : e.eq(index, ring.depth - 1);
  Value nextIndex = e.select(wraps, e.i32(0), e.add(index, 1));
  Value nextParity = e.bitXor(parity, e.resize(wraps, 32));
  // LLVM does not know that such an index is 0 or 1.
  if (ring.depth == 2) {
    nextIndex = e.bitXor(index, 1);
    nextParity = e.bitXor(parity, index);
  }
  auto getSlot = [&](Value number) {
    return e.add(e.getSharedAddress(ring.barriers),
                 e.mul(number, slotBarrierBytes));
  };
  Value slot = getSlot(index);

  constexpr bool isProducer = std::is_same_v<Op, RingAcquireOp>;
  auto wait = [&] {
    if constexpr (!isProducer)
      if (ring.isGrouped)
        return awaitCopies(e, op.getPending());
    Ordering ordering = getOrdering(ring, /*isFull=*/!isProducer);
    // Where slots overlap, it is the other one's release that makes room.
    if (!isProducer)
      waitForPhase(e, slot, parity, ordering);
    else if (ring.overlap)
      waitForPhase(e, e.add(getSlot(nextIndex), barrierBytes), nextParity,
                   ordering);
    else if (ring.empty.arrivals)
      waitForPhase(e, e.add(slot, barrierBytes), parity, ordering);
    // Those who start a copy do not see it end, so they cannot fence it.
    if (ring.producer == Agent::Copy && op.getAgent() == Agent::Mma)
      fenceAsyncProxy(e);
    // The producer has time to spare, but its fence covers only its own CTA.
    if (isProducer && ring.overwritesReads && ring.empty.reach == Reach::Own)
      fenceAsyncProxy(e);
    if (isIssuedMma(e, op.getAgent()) || ring.holdsTensorMemory())
      NVVM::Tcgen05FenceOp::create(e,
                                   NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
  };
  if (op.getAgent() == Agent::Tma || isIssuedMma(e, op.getAgent()))
    schedule.inIssuingWarp(e, op.getAgent(), wait);
  else
    wait();
  LLVM::StoreOp::create(e, nextIndex, cursor.index);
  LLVM::StoreOp::create(e, nextParity, cursor.parity);

  Lowered lowered(slot);
  for (auto [type, offset, pitch] :
       llvm::zip(ring.type.getBuffers(), ring.offsets, ring.pitches)) {
    Value first = type.isShared()
                      ? e.getSharedAddress(offset)
                      : e.add(schedule.getTensorMemoryBase(), offset);
    lowered.results.push_back({e.add(first, e.mul(index, pitch))});
  }
  return lowered;
}

void lowering::awaitLastRelease(Emitter &e, RingAcquireOp acquire,
                                const Schedule &schedule) {
  const RingInfo &ring = schedule.getRing(acquire);
  Cursor cursor = schedule.getCursor(acquire);
  schedule.inIssuingWarp(e, acquire.getAgent(), [&] {
    Value index = LLVM::LoadOp::create(e, e.getI32Type(), cursor.index);
    Value parity = LLVM::LoadOp::create(e, e.getI32Type(), cursor.parity);
    // This is the wait with which the slot would next be acquired.
    Value hasWrapped = e.eq(index, 0);
    Value last = e.select(hasWrapped, e.i32(ring.depth - 1), e.add(index, -1));
    waitForPhase(e,
                 e.add(e.getSharedAddress(ring.barriers + barrierBytes),
                       e.mul(last, slotBarrierBytes)),
                 e.select(hasWrapped, parity, e.bitXor(parity, 1)),
                 Ordering::WithinCta);
  });
}

void lowering::awaitStores(Emitter &e, bool onlyReads) {
  NVVM::CpAsyncBulkCommitGroupOp::create(e);
  NVVM::CpAsyncBulkWaitGroupOp::create(e, /*group=*/0,
                                       onlyReads ? e.getUnitAttr() : nullptr);
}

/// Arrives on `barrier` in the CTA with that `index` among those in `reach`.
static void arriveInCta(Emitter &e, Value barrier, Reach reach, Value index,
                        Value condition, Ordering ordering) {
  unsigned ctas = countCtas(reach, e.cluster);
  Value pointer = e.toSharedPointer(barrier);
  if (reach != Reach::Own) {
    Value first = reach == Reach::Cluster ? e.i32(0)
                  : reach == Reach::Parts ? getFirstRank(e)
                                          : getLeaderRank(e);
    Value rank =
        ctas == 1
            ? first
            : e.add(first, Value(LLVM::URemOp::create(e, index, e.i32(ctas))));
    pointer = e.toClusterPointer(getRemoteAddress(e, barrier, rank));
  }
  e.when(condition, [&] {
    bool isFenced = ordering == Ordering::SharedWrites;
    if (isFenced)
      NVVM::FenceSyncRestrictOp::create(e, NVVM::MemOrderKind::RELEASE);
    NVVM::MBarrierArriveOp::create(e, Type(), pointer, Value(),
                                   getScope(ordering), /*relaxed=*/isFenced);
  });
}

/// Arrives on a barrier of `slot` once `agent` has finished what the role has
/// given it.
static void arrive(Emitter &e, Value slot, bool isFull, Agent agent,
                   const RingInfo &ring, const Schedule &schedule) {
  Value barrier = e.add(slot, isFull ? 0 : barrierBytes);
  Reach reach = isFull ? ring.full.reach : ring.empty.reach;
  if (isIssuedMma(e, agent))
    return schedule.inIssuingThread(e, agent, [&] {
      ClusterAxis axis =
          reach == Reach::Parts ? ClusterAxis::Part : ClusterAxis::Half;
      NVVM::Tcgen05CommitOp::create(
          e, e.toSharedPointer(barrier),
          reach == Reach::Own ? Value() : getMask(e, axis), getCtaGroup(e));
    });
  if (agent == Agent::Tma)
    return schedule.inIssuingThread(e, agent, [&] {
      awaitStores(e, /*onlyReads=*/true);
      NVVM::MBarrierArriveOp::create(e, Type(), e.toSharedPointer(barrier),
                                     Value(), NVVM::MemScopeKind::CTA,
                                     /*relaxed=*/false);
    });
  if (agent == Agent::Copy) {
    NVVM::CpAsyncMBarrierArriveOp::create(e, e.toSharedPointer(barrier),
                                          /*noinc=*/true);
    return;
  }
  if (ring.holdsTensorMemory())
    NVVM::Tcgen05FenceOp::create(e, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  Ordering ordering = getOrdering(ring, isFull);
  unsigned ctas = countCtas(reach, e.cluster);
  if (schedule.isIssuer(e.role)) {
    for (unsigned index : llvm::seq(ctas))
      arriveInCta(e, barrier, reach, e.i32(index), Value(), ordering);
    return;
  }
  // A wait for wgmma has joined the warp already.
  if (agent == Agent::Threads)
    NVVM::SyncWarpOp::create(e, e.i32(-1));
  Value lane = e.getLaneId();
  arriveInCta(e, barrier, reach, lane,
              e.compare(LLVM::ICmpPredicate::ult, lane, ctas), ordering);
}

/// The leader of a pair expects the bytes of both, and the other nothing.
static void expectBytes(Emitter &e, Value slot, uint32_t bytes,
                        const RingInfo &ring, const Schedule &schedule) {
  bool isForPair = ring.full.reach == Reach::Leader;
  schedule.inIssuingThread(e, Agent::Tma, [&] {
    e.when(isForPair ? e.eq(getCtaId(e, ClusterAxis::Half), 0) : Value(), [&] {
      NVVM::MBarrierArriveExpectTxOp::create(
          e, Type(), e.toSharedPointer(slot), e.i32(bytes << isForPair),
          NVVM::MemScopeKind::CTA, /*relaxed=*/false, Value());
    });
  });
}

static Lowered lowerCommit(Emitter &e, RingCommitOp op,
                           Operands<RingCommitOp> operands,
                           const Schedule &schedule) {
  const RingInfo &ring = schedule.getRing(op);
  Value slot = operands.getSlot().front();
  if (op.getAgent() == Agent::Threads && !ring.isOnlyForThreads &&
      ring.holdsSharedMemory())
    fenceAsyncProxy(e);
  if (ring.isGrouped)
    NVVM::CpAsyncCommitGroupOp::create(e);
  else if (op.getAgent() == Agent::Tma)
    expectBytes(e, slot, schedule.getExpectedBytes(op), ring, schedule);
  else
    arrive(e, slot, /*isFull=*/true, op.getAgent(), ring, schedule);
  return {};
}

static bool endsTripAfterProduct(RingReleaseOp op, const Target &target) {
  return op.getAgent() == Agent::Mma && isa<scf::ForOp>(op->getParentOp()) &&
         !target.mma.hasOneIssuer &&
         op.getSlot().getParentBlock() == op->getBlock() &&
         !isa<BlockArgument>(op.getSlot()) &&
         llvm::all_of(llvm::make_range(std::next(op->getIterator()),
                                       op->getBlock()->end()),
                      [](Operation &next) { return isPure(&next); });
}

static Lowered lowerRelease(Emitter &e, RingReleaseOp op,
                            Operands<RingReleaseOp> operands,
                            const Schedule &schedule) {
  const RingInfo &ring = schedule.getRing(op);
  if (!ring.empty.arrivals)
    return {};
  if (op.getAgent() == Agent::Threads && ring.overwritesReads &&
      ring.empty.reach != Reach::Own)
    fenceAsyncProxy(e);
  Value slot = operands.getSlot().front();
  e.when(schedule.mayHaveNoSlot(op) ? e.ne(slot, 0) : Value(), [&] {
    arrive(e, slot, /*isFull=*/false, op.getAgent(), ring, schedule);
  });
  // LLVM would let the lanes that do not arrive jump straight to the next trip.
  // `ptxas` then doubts that they run it together, and computes every
  // descriptor in every lane.
  if (endsTripAfterProduct(op, e.target))
    NVVM::SyncWarpOp::create(e, e.i32(-1));
  return {};
}

static Lowered lowerReset(Emitter &e, RingResetOp op, Operands<RingResetOp>,
                          const Schedule &schedule) {
  if (!schedule.getRing(op).isGrouped)
    return op.emitOpError("needs a grouped ring");
  awaitCopies(e, /*pending=*/0);
  for (Cursor cursor : schedule.getCursors(op))
    LLVM::StoreOp::create(e, e.i32(0), cursor.index);
  return {};
}

static Lowered lowerPosition(Emitter &e, RingPositionOp op,
                             Operands<RingPositionOp> operands,
                             const Schedule &schedule) {
  Value first = e.getSharedAddress(schedule.getRing(op).barriers);
  return e.lshr(e.sub(operands.getSlot().front(), first),
                llvm::Log2_32(slotBarrierBytes));
}

static SmallVector<Value> innermostFirst(ArrayRef<ValueRange> coordinates) {
  return llvm::map_to_vector(llvm::reverse(coordinates),
                             [](ValueRange each) { return each.front(); });
}

static Lowered lowerTmaLoad(Emitter &e, TmaLoadOp op,
                            Operands<TmaLoadOp> operands,
                            const Schedule &schedule) {
  SmallVector<Value> coordinates = innermostFirst(operands.getCoordinates());
  Value buffer = operands.getBuffer().front();
  Value barrier = operands.getSlot().front();
  NVVM::CTAGroupKindAttr group;
  if (schedule.getRing(op).full.reach == Reach::Leader) {
    barrier = getRemoteAddress(e, barrier, getLeaderRank(e));
    group = e.getAttr<NVVM::CTAGroupKindAttr>(getCtaGroup(e));
  }
  bool isLocal = !group && !op.getMulticast();
  schedule.inIssuingThread(e, Agent::Tma, [&] {
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        e, isLocal ? e.toSharedPointer(buffer) : e.toClusterPointer(buffer),
        operands.getMap().front(), coordinates, e.toSharedPointer(barrier),
        /*im2colOffsets=*/ValueRange(),
        op.getMulticast()
            ? getMask(e, op.getByHalf() ? ClusterAxis::Pair : ClusterAxis::Part)
            : Value(),
        op.getPolicy() ? operands.getPolicy().front() : Value(),
        NVVM::TMALoadMode::TILE, isLocal, group, /*predicate=*/Value());
  });
  return {};
}

static Lowered lowerTmaStore(Emitter &e, TmaStoreOp op,
                             Operands<TmaStoreOp> operands,
                             const Schedule &schedule) {
  SmallVector<Value> coordinates = innermostFirst(operands.getCoordinates());
  schedule.inIssuingThread(e, Agent::Tma, [&] {
    if (op.getOrdered())
      awaitStores(e, /*onlyReads=*/false);
    // Unlike a load, a store faults at a negative coordinate.
    Value isValid;
    for (Value coordinate : coordinates)
      isValid =
          e.both(isValid, e.compare(LLVM::ICmpPredicate::sge, coordinate, 0));
    e.when(isValid, [&] {
      NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
          e, operands.getMap().front(),
          e.toSharedPointer(operands.getBuffer().front()), coordinates,
          /*l2CacheHint=*/Value(), NVVM::TMAStoreMode::TILE,
          /*predicate=*/Value());
    });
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
  addScheduled(patterns, schedule, lowerReset);
  addScheduled(patterns, schedule, lowerPosition);
  addScheduled(patterns, schedule, lowerTmaLoad);
  addScheduled(patterns, schedule, lowerTmaStore);
}
