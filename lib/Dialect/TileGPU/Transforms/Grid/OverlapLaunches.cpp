//===- OverlapLaunches.cpp - Starting early -------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_OVERLAPLAUNCHESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Kernels without dots have nothing to set up, and would lose their read-only
/// loads, which `ptxas` may move above the wait.
static bool multiplies(func::FuncOp kernel) {
  WalkResult walk = kernel.walk([](Operation *op) {
    return WalkResult(
        failure(isDot(op) || isa<ProductOpInterface, BlockDotOp>(op)));
  });
  return walk.wasInterrupted();
}

/// A product usually follows such a kernel. It can set itself up meanwhile, but
/// only if this one says that it may.
static bool quantizes(func::FuncOp kernel) {
  WalkResult walk = kernel.walk([](arith::TruncFOp op) {
    return WalkResult(failure(tile::getElementBitWidth(op.getType()) <= 8));
  });
  return walk.wasInterrupted();
}

/// CTAs that start early crowd onto the SMs that are free first, if those take
/// more than one.
static bool sharesSms(func::FuncOp kernel) {
  return llvm::any_of(kernel.getOps<RolesOp>(),
                      [](RolesOp roles) { return roles.getResidents() > 1; });
}

namespace {
struct OverlapLaunchesPass
    : tilegpu::impl::OverlapLaunchesPassBase<OverlapLaunchesPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target)
      return signalPassFailure();
    if (!target->hasDependentLaunch)
      kernel->removeAttr(tile::kDependentLaunchAttr);
    else if (!kernel->hasAttr(tile::kDependentLaunchAttr) &&
             (multiplies(kernel) || quantizes(kernel)) && !sharesSms(kernel))
      kernel->setAttr(tile::kDependentLaunchAttr,
                      BoolAttr::get(&getContext(), true));
  }
};
} // namespace
