//===- InsertBarriers.cpp - Keep accesses in program order ----------------===//
//
// A program's accesses take effect in order, but different threads perform
// them. This pass carries the accesses since the last barrier forward through
// each role, and puts a barrier before one that conflicts with any of them. A
// loop's body is visited again until a trip adds nothing.
//
// Expects: tiles have layouts, and no stage is left to move an op.
// Ensures: a barrier separates two accesses if one of them writes, they may
// meet, and different threads may perform them. An atomic that releases or
// acquires does so for all threads of the role. A barrier precedes each fill of
// a transient ring, whose memory other warps may still be reading.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace quartile::tilegpu {
#define GEN_PASS_DEF_INSERTBARRIERSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using tile::MemoryOrder;

static std::optional<MemoryOrder> getAtomicOrder(Operation *op) {
  if (auto atomic = dyn_cast<tile::AtomicRMWOp>(op))
    return atomic.getOrder();
  if (auto atomic = dyn_cast<tile::AtomicCASOp>(op))
    return atomic.getOrder();
  return std::nullopt;
}

static bool hasOrder(Operation *op, MemoryOrder order) {
  std::optional<MemoryOrder> own = getAtomicOrder(op);
  return own == order || own == MemoryOrder::AcquireRelease;
}

static bool isGlobalAccess(Operation *op) {
  return isa<tile::LoadOp, tile::StoreOp>(op) || getAtomicOrder(op);
}

/// The whole buffer that `op` reads or writes a part of, unless a ring owns it.
static Value getPrivateBuffer(Operation *op) {
  if (!isa<LoadSharedOp, StoreSharedOp>(op))
    return {};
  Value buffer = op->getOperands().back();
  while (isa_and_present<BufferSliceOp, BufferTransOp>(buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  bool isInRing =
      isa_and_present<RingAcquireOp, RingWaitOp>(buffer.getDefiningOp());
  return isInRing ? Value() : buffer;
}

static bool fillsTransientRing(Operation *op) {
  auto acquire = dyn_cast<RingAcquireOp>(op);
  return acquire && acquire.getRing().getDefiningOp<RingOp>().getTransient();
}

namespace {
class BarrierInserter {
public:
  explicit BarrierInserter(Operation *function) : axes(function) {}

  /// Maps each access to whether it belongs to an earlier trip of a loop.
  using Pending = llvm::MapVector<Operation *, bool>;

  void visit(Region &region, Pending &pending);

private:
  void visitAccess(Operation &op, Pending &pending);
  void visitLoop(Operation *loop, Pending &pending);
  void visitBranch(Operation *branch, Pending &pending);
  bool conflicts(Operation *first, bool isEarlierTrip, Operation *second) const;
  bool keepToTheirThreads(Operation *first, bool isEarlierTrip,
                          Operation *second) const;

  AxisAnalysis axes;
};
} // namespace

/// The scalar that `pointers` lie a whole number of tiles from, if no loop
/// changes it.
static Value getFixedBase(Value pointers, const AxisAnalysis &axes) {
  int64_t size = llvm::product_of(tile::getShape(pointers.getType()));
  auto sum = pointers.getDefiningOp<tile::AddPtrOp>();
  auto splat = sum ? sum.getPtr().getDefiningOp<tile::SplatOp>() : nullptr;
  if (!splat || axes.lookup(sum.getOffset()).axes.back().divisibility < size)
    return {};
  Region *home = splat.getSrc().getParentRegion();
  return home->getParentOfType<LoopLikeOpInterface>() ? Value()
                                                      : splat.getSrc();
}

/// Whether one thread alone makes all of the two ops' accesses to any address.
bool BarrierInserter::keepToTheirThreads(Operation *first, bool isEarlierTrip,
                                         Operation *second) const {
  Value lhs = getAddress(first), rhs = getAddress(second);
  if (lhs.getType() != rhs.getType())
    return false;
  LinearLayout layout = getThreadLayout(lhs.getType(), first);
  bool hasCopies =
      layout.getCopyMask(Dim::Lane) || layout.getCopyMask(Dim::Warp);
  for (Operation *op : {first, second})
    if ((hasCopies && isa<tile::LoadOp>(op)) ||
        axes.lookup(getAddress(op)).axes.back().contiguity !=
            layout.getNumElements())
      return false;
  // The first thread writes every scalar.
  if (layout.getNumElements() == 1 || (lhs == rhs && !isEarlierTrip))
    return true;
  Value base = getFixedBase(lhs, axes);
  return base && base == getFixedBase(rhs, axes);
}

bool BarrierInserter::conflicts(Operation *first, bool isEarlierTrip,
                                Operation *second) const {
  if (isGlobalAccess(first) != isGlobalAccess(second))
    return false;
  if (!isGlobalAccess(first)) {
    Value lhs = getPrivateBuffer(first), rhs = getPrivateBuffer(second);
    bool areDistinct = lhs != rhs && lhs.getDefiningOp<AllocOp>() &&
                       rhs.getDefiningOp<AllocOp>();
    return !areDistinct &&
           (isa<StoreSharedOp>(first) || isa<StoreSharedOp>(second));
  }
  if (hasOrder(first, MemoryOrder::Acquire) ||
      hasOrder(second, MemoryOrder::Release))
    return true;
  if (!writesGlobalMemory(first) && !writesGlobalMemory(second))
    return false;
  return mayAlias(first, second) &&
         !keepToTheirThreads(first, isEarlierTrip, second);
}

static bool merge(BarrierInserter::Pending &into,
                  const BarrierInserter::Pending &from) {
  bool changed = false;
  for (auto [op, isEarlierTrip] : from) {
    auto [entry, isNew] = into.try_emplace(op, isEarlierTrip);
    changed |= isNew || (isEarlierTrip && !entry->second);
    entry->second |= isEarlierTrip;
  }
  return changed;
}

void BarrierInserter::visitLoop(Operation *loop, Pending &pending) {
  Pending exits;
  for (bool changed = true; changed;) {
    Pending trip = pending;
    exits = pending;
    for (Region &region : loop->getRegions()) {
      visit(region, trip);
      merge(exits, trip);
    }
    if (getTrips(loop))
      trip.remove_if([&](const auto &entry) {
        return isGlobalAccess(entry.first) && loop->isAncestor(entry.first);
      });
    for (auto &[op, isEarlierTrip] : trip)
      isEarlierTrip |= loop->isAncestor(op);
    changed = merge(pending, trip);
  }
  pending = exits;
}

void BarrierInserter::visitBranch(Operation *branch, Pending &pending) {
  Pending exits;
  for (Region &region : branch->getRegions()) {
    Pending path = pending;
    visit(region, path);
    merge(exits, path);
  }
  pending = exits;
}

void BarrierInserter::visit(Region &region, Pending &pending) {
  for (Operation &op : region.getOps()) {
    if (fillsTransientRing(&op) &&
        !isa_and_present<tile::BarrierOp>(op.getPrevNode())) {
      OpBuilder builder(&op);
      tile::BarrierOp::create(builder, op.getLoc());
      pending.clear();
    }
    // An exchange through scratch memory has barriers of its own.
    bool joinsWarps = isa<tile::BarrierOp>(op) || getScratchBytes(&op) != 0;
    if (isa<LoopLikeOpInterface>(op))
      visitLoop(&op, pending);
    else if (op.getNumRegions() != 0)
      visitBranch(&op, pending);
    else if (isGlobalAccess(&op) || getPrivateBuffer(&op))
      visitAccess(op, pending);
    if (joinsWarps)
      pending.clear();
  }
}

void BarrierInserter::visitAccess(Operation &op, Pending &pending) {
  if (llvm::any_of(pending, [&](auto entry) {
        return conflicts(entry.first, entry.second, &op);
      })) {
    OpBuilder builder(&op);
    tile::BarrierOp::create(builder, op.getLoc());
    pending.clear();
  }
  pending.try_emplace(&op, false);
}

namespace {
struct InsertBarriersPass
    : tilegpu::impl::InsertBarriersPassBase<InsertBarriersPass> {
  void runOnOperation() override {
    BarrierInserter inserter(getOperation());
    getOperation().walk([&](RoleOp role) {
      BarrierInserter::Pending pending;
      inserter.visit(role.getRegion(), pending);
    });
  }
};
} // namespace
