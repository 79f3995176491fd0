//===- StageStores.cpp - View stores through rings to TMA -----------------===//
//
// Threads that store a tile wait for the memory system. With a ring in between
// they only write shared memory, and go on to their next tile.
//
// Expects: one sequential program, with all its other rings.
//
// Requires: nothing in the kernel can tell when TMA writes. So only other
// stores by TMA may touch the same memory, and the kernel synchronises with
// nobody.
//
// Ensures: stores that may overlap keep their order, if one role issues them.
//
//===----------------------------------------------------------------------===//

#include "Budget/Forecast.h"
#include "Cutting/Sharing.h"
#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"
#include "TmaStore.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_STAGESTORESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Stores by TMA pay where the warps that store also multiply, and have a next
/// program to start, or transposed sums of decoded weights. They do not for
/// small tiles, which wait for their loads, nor where threads stage factors or
/// the loads need the room.
///
/// Sums from tensor memory have a row in each thread, so a warp's own stores
/// would fill only half of each sector, in 32 lines at a time.
static bool isWorthIt(func::FuncOp kernel, const Target &target) {
  if (target.tensorMemoryColumns)
    return contains<LoadTensorOp>(kernel) && allowsRoles(kernel, target);
  constexpr int64_t leastElements = int64_t{128} * 128;
  bool hasProduct = false;
  bool hasRoom = hasRoomForSlots(kernel, target, cost::leastSlots + 1);
  WalkResult walk = kernel.walk([&](Operation *op) {
    if (auto acquire = dyn_cast<RingAcquireOp>(op))
      return WalkResult(success(acquire.getAgent() == Agent::Tma));
    auto product = dyn_cast<RegisterProductOpInterface>(op);
    if (!product)
      return WalkResult::advance();
    hasProduct = true;
    int64_t sums = llvm::product_of(tile::getShape(op->getResult(0).getType()));
    if (isa<BufferType>(product.getLhs().getType()) || !product.needsWait())
      return WalkResult(success(sums >= leastElements && isPersistent(kernel)));
    return WalkResult(success(isDecoded(product.getLhs()) && hasRoom &&
                              cost::isWorthStoringAsync(sums)));
  });
  return hasProduct && !walk.wasInterrupted() && allowsRoles(kernel, target);
}

/// Why no store of the kernel can go to TMA, or nothing.
static StringRef findObstacle(func::FuncOp kernel,
                              ArrayRef<Operation *> accesses) {
  if (llvm::any_of(kernel.getOps<RingOp>(),
                   [](RingOp ring) { return ring.getReusesMemory(); }))
    return "the sums of split K lie over the kernel's rings";
  auto synchronizes = [](Operation *op) {
    return writesGlobalMemory(op) && !isa<tile::StoreOp, tile::ViewStoreOp>(op);
  };
  if (llvm::any_of(accesses, synchronizes))
    return "the kernel has an atomic, a barrier, a volatile load or assembly "
           "with side effects";
  return {};
}

/// Whether an earlier store of the program may write what `store` does.
static bool mayOverwrite(Operation *store, ArrayRef<TmaStore> stores) {
  for (Operation *op = store; op; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op) && !getTrips(op))
      return true;
  return llvm::any_of(stores, [&](const TmaStore &plan) {
    Operation *other = plan.getStore();
    return other != store && mayAlias(other, store) && mayPrecede(other, store);
  });
}

namespace {
struct StageStoresPass : tilegpu::impl::StageStoresPassBase<StageStoresPass> {
  void leaveToThreads(tile::ViewStoreOp store, StringRef reason) {
    if (tile::getSwitch(getOperation(), tile::kAsyncStoresAttr))
      emitRemark(store.getLoc())
          << "'" << getLabel(store.getView())
          << "' is stored by threads, not by TMA: " << reason;
  }

  /// Drops the stores that threads' accesses may meet. Threads make a dropped
  /// store, so it may cause others to be dropped.
  void dropShared(SmallVectorImpl<TmaStore> &stores,
                  SmallVector<Operation *> byThreads) {
    while (!byThreads.empty()) {
      Operation *access = byThreads.pop_back_val();
      llvm::erase_if(stores, [&](const TmaStore &plan) {
        if (!mayAlias(access, plan.getStore()))
          return false;
        leaveToThreads(plan.getStore(),
                       "the kernel may read or write the same memory");
        byThreads.push_back(plan.getStore());
        return true;
      });
    }
  }

  SmallVector<TmaStore, 2> plan(const Target &target) {
    SmallVector<Operation *> accesses = findAccesses(getOperation()), others;
    StringRef obstacle = findObstacle(getOperation(), accesses);
    SmallVector<TmaStore, 2> stores;
    for (Operation *op : accesses) {
      if (auto store = dyn_cast<tile::ViewStoreOp>(op)) {
        llvm::Expected<TmaStore> planned =
            obstacle.empty()
                ? TmaStore::plan(store, getAnalysis<AxisAnalysis>())
                : llvm::createStringError(obstacle);
        if (planned) {
          stores.push_back(std::move(*planned));
          continue;
        }
        leaveToThreads(store, toString(planned.takeError()));
      }
      others.push_back(op);
    }
    dropShared(stores, std::move(others));
    if (hasRoomForRings(
            getOperation(), target,
            llvm::map_to_vector(stores, std::mem_fn(&TmaStore::getPieceType))))
      return stores;
    for (const TmaStore &each : stores)
      leaveToThreads(each.getStore(), "shared memory is short");
    return {};
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target || failed(checkSequential(kernel)))
      return signalPassFailure();
    if (!tile::getSwitch(kernel, tile::kAsyncStoresAttr)
             .value_or(isWorthIt(kernel, *target)))
      return markAllAnalysesPreserved();
    SmallVector<TmaStore, 2> stores = plan(*target);
    auto areOrdered = llvm::map_to_vector(stores, [&](const TmaStore &each) {
      return mayOverwrite(each.getStore(), stores);
    });
    for (auto [each, isOrdered] : llvm::zip(stores, areOrdered)) {
      tile::ViewStoreOp store = each.getStore();
      emitRemark(store.getLoc())
          << "'" << getLabel(store.getView()) << "' is stored by TMA";
      each.apply(isOrdered);
    }
    eraseDeadOps(kernel);
  }
};
} // namespace
