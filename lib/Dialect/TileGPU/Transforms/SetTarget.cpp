//===- SetTarget.cpp - Name the GPU to compile for ------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace quartile;

/// Whether `kernel` has an option that `mma.sync` could not honour.
static bool asksForSchedule(func::FuncOp kernel) {
  auto isOn = [&](StringRef name) {
    return tile::getSwitch(kernel, name) == true;
  };
  auto isSeveral = [&](StringRef name) {
    auto count = kernel->getAttrOfType<IntegerAttr>(name);
    return count && count.getInt() > 1;
  };
  return isOn(tile::kPersistentAttr) || isOn(tile::kAsyncStoresAttr) ||
         isOn(tile::kOrderedSumsAttr) || isSeveral(tile::kNumCTAsAttr) ||
         isSeveral(tile::kSplitKAttr) || isSeveral(tile::kResidentsAttr);
}

/// Whether a warpgroup's MMAs would be mostly padding, or its warps more than
/// the kernel wants. Many small CTAs then do better than a few with roles.
static bool suitsSingleWarps(func::FuncOp kernel) {
  constexpr int64_t leastWarpgroupSide = 64, mostSumsOfWarp = 128 * warpSize;
  SmallVector<tile::DotOp> dots;
  WalkResult walk = kernel.walk([&](Operation *op) {
    auto dot = dyn_cast<tile::DotOp>(op);
    if (dot)
      dots.push_back(dot);
    return WalkResult(failure(
        isa<tile::DotScaledOp, tile::DotMixedOp, tile::ApplyScaleOp>(op) ||
        (dot && getElementTypeOrSelf(dot.getLhs()).isFloat(8))));
  });
  if (dots.empty() || walk.wasInterrupted() || asksForSchedule(kernel))
    return false;

  int64_t side = 0, sums = 0;
  for (tile::DotOp dot : dots) {
    ArrayRef<int64_t> matrix = dot.getType().getShape().take_back(2);
    side = std::max({side, matrix[0], matrix[1]});
    sums = std::max(sums, dot.getType().getNumElements());
  }
  auto warps = kernel->getAttrOfType<IntegerAttr>(tile::kNumWarpsAttr);
  if (warps && warps.getInt() < warpgroupWarps)
    return sums <= warps.getInt() * mostSumsOfWarp;
  // A GEMM's loop is limited by its loads, which TMA and splits of K speed up.
  bool isGemm =
      dots.size() == 1 && dots[0]->getParentOfType<LoopLikeOpInterface>();
  return side < leastWarpgroupSide && !isGemm;
}

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SETTARGETPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"

namespace {
struct SetTargetPass : impl::SetTargetPassBase<SetTargetPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    module->setAttr(targetAttrName, StringAttr::get(&getContext(), target));
    // No other instruction multiplies f64.
    module.walk([&](tile::DotOp dot) {
      if (dot.getType().getElementType().isF64())
        addFallback(module, Fallback::MmaSync);
    });
    const Target *gpu = getTarget(module);
    if (!gpu)
      return signalPassFailure();
    for (auto kernel : module.getOps<func::FuncOp>())
      if (gpu != &gpu->withMmaSync() && kernel.getNumResults() == 0 &&
          suitsSingleWarps(kernel))
        addFallback(module, Fallback::MmaSync);
  }
};
} // namespace
} // namespace quartile::tilegpu
