//===- OverlapLaunches.cpp - Starting early -------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_OVERLAPLAUNCHESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
struct OverlapLaunchesPass
    : tilegpu::impl::OverlapLaunchesPassBase<OverlapLaunchesPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    // Other kernels have nothing to set up, and would lose their read-only
    // loads, which `ptxas` may move above the wait.
    if (!kernel->hasAttr(tile::kDependentLaunchAttr) &&
        !findDots(kernel).empty())
      kernel->setAttr(tile::kDependentLaunchAttr,
                      BoolAttr::get(&getContext(), true));
  }
};
} // namespace
