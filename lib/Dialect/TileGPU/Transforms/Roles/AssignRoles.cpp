//===- AssignRoles.cpp - Who fills each ring ------------------------------===//
//
// Only producers are assigned. Whoever needs a slot's contents waits for it,
// so consumers follow when the roles are split.
//
// Requires: a producer outside the compute role needs nothing that only one
// role can compute: see Replication.cpp.
//
//===----------------------------------------------------------------------===//

#include "Budget/Registers.h"
#include "Budget/Residents.h"
#include "Support/Factors.h"
#include "Support/Rings.h"

#include "quartile/Analysis/Dependencies.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_ASSIGNROLESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// `acquire` and the ops that fill and commit its slot.
static SmallVector<Operation *> getProducers(RingAcquireOp acquire) {
  SetVector<Operation *> ops;
  ops.insert(acquire);
  for (unsigned i = 0; i < ops.size(); ++i)
    ops.insert_range(ops[i]->getUsers());
  return ops.takeVector();
}

/// All stores by TMA, as they keep order only within one role. None if a role
/// would have to compute tiles to find out where they go.
static SmallVector<Operation *> getStoresOfScalarPlaces(func::FuncOp kernel) {
  SmallVector<Operation *> stores;
  Dependencies needs(kernel);
  kernel.walk([&](TmaStoreOp store) { needs.add(stores.emplace_back(store)); });
  auto isNeededTile = [&](Value value) {
    return isa<TensorType>(value.getType()) && needs.contains(value);
  };
  kernel.walk([&](Operation *op) {
    if (llvm::any_of(op->getResults(), isNeededTile))
      stores.clear();
  });
  return stores;
}

/// The tensor core waits for what is decoded into tensor memory, and the fewer
/// sums there are, the more so. Further warpgroups hide each other's waits.
static unsigned chooseTransformWarps(func::FuncOp kernel,
                                     unsigned computeWarps) {
  constexpr int64_t fewSums = int64_t{128} * 32;
  bool decodes = false;
  int64_t sums = 0;
  kernel.walk(
      [&](StoreTensorOp store) { decodes |= isDecoded(store.getValue()); });
  kernel.walk([&](MmaOp mma) {
    sums = std::max(sums, llvm::product_of(mma.getAcc().getType().getShape()));
  });
  if (!decodes || computeWarps > 2 * warpgroupWarps)
    return warpgroupWarps;
  return (sums <= fewSums ? 4 : 2) * warpgroupWarps;
}

namespace {
struct AssignRolesPass : tilegpu::impl::AssignRolesPassBase<AssignRolesPass> {
  bool canMove(ArrayRef<Operation *> ops) {
    auto &replication = getAnalysis<ReplicationAnalysis>();
    return llvm::none_of(
        ops, [&](Operation *op) { return replication.isBound(op); });
  }

  /// Moves `ops` out of the compute role, if all of them can go.
  void assign(ArrayRef<Operation *> ops, StringRef role, unsigned numWarps) {
    // A warpgroup cannot start right after part of one.
    if (ops.empty() || !canMove(ops) ||
        (numWarps >= warpgroupWarps && computeWarps < warpgroupWarps))
      return;
    Builder builder(&getContext());
    helpers.insert(
        builder.getAttr<RoleAttr>(builder.getStringAttr(role), numWarps));
    for (Operation *op : ops)
      if (!isPure(op))
        op->setAttr(roleAttrName, builder.getStringAttr(role));
  }

  /// Whether loops have products, but nothing that another role could stage.
  bool stagesOnlyOnce(func::FuncOp kernel) {
    bool hasLoop = false;
    WalkResult walk = kernel.walk([&](Operation *op) {
      if (!op->getParentOfType<LoopLikeOpInterface>())
        return WalkResult::advance();
      hasLoop |= isa<ProductOpInterface>(op);
      auto acquire = dyn_cast<RingAcquireOp>(op);
      return WalkResult(success(!acquire ||
                                acquire.getAgent() != Agent::Threads ||
                                !canMove(getProducers(acquire))));
    });
    return hasLoop && !walk.wasInterrupted();
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target)
      return signalPassFailure();
    helpers.clear();
    computeWarps = chooseComputeWarps(kernel);

    // The tensor core keeps order only among the ops of one thread.
    SmallVector<Operation *> tensorCoreOps;
    if (allowsRoles(kernel, *target) &&
        fitsTwiceWithoutRoles(kernel, *target)) {
      emitRemark(kernel.getLoc(), "the compute warps load for themselves, so "
                                  "that two CTAs fit on an SM");
      kernel->setAttr(tile::kResidentsAttr,
                      Builder(kernel).getI32IntegerAttr(2));
    } else if (allowsRoles(kernel, *target)) {
      kernel.walk([&](CopyScalesOp copy) { tensorCoreOps.push_back(copy); });
      // One role issues all loads, so that two share a warpgroup's registers.
      unsigned loadWarps = 1;
      kernel.walk([&](CopyAsyncOp) { loadWarps = warpgroupWarps; });
      bool isOnlyPrepared = stagesOnlyOnce(kernel);
      unsigned transformWarps = chooseTransformWarps(kernel, computeWarps);
      kernel.walk([&](RingAcquireOp acquire) {
        auto ring = acquire.getRing().getDefiningOp<RingOp>();
        if (ring.getAcrossCluster() || ring.isReadByTma())
          return;
        switch (acquire.getAgent()) {
        case Agent::Threads:
          // What a loop's products share is not worth a warpgroup's registers.
          if (isOnlyPrepared &&
              !acquire->getParentOfType<LoopLikeOpInterface>())
            return;
          return assign(getProducers(acquire), "transform", transformWarps);
        case Agent::Copy:
        case Agent::Tma:
          return assign(getProducers(acquire), "load", loadWarps);
        case Agent::Mma:
          return llvm::append_range(tensorCoreOps, getProducers(acquire));
        }
      });
    }
    assign(tensorCoreOps, "mma", 1);
    // Beside a load warp, one more warp takes no registers from the other
    // roles.
    if (llvm::any_of(helpers, [](RoleAttr role) {
          return role.getName() == "load" && role.getWarps() == 1;
        }))
      assign(getStoresOfScalarPlaces(kernel), "store", 1);

    // Large roles go first, which keeps their warpgroups aligned.
    SmallVector<RoleAttr> sorted = helpers.takeVector();
    llvm::sort(sorted, [](RoleAttr lhs, RoleAttr rhs) {
      return std::pair(rhs.getWarps(), lhs.getName().getValue()) <
             std::pair(lhs.getWarps(), rhs.getName().getValue());
    });
    Builder builder(kernel);
    SmallVector<Attribute> roles = {RoleAttr::getChecked(
        [&] { return kernel.emitError("the compute role "); }, &getContext(),
        builder.getStringAttr("compute"), computeWarps)};
    if (!roles.front())
      return signalPassFailure();
    llvm::append_range(roles, sorted);
    kernel->setAttr(rolesAttrName, builder.getArrayAttr(roles));
  }

  unsigned computeWarps = 0;
  SetVector<RoleAttr> helpers;
};
} // namespace
