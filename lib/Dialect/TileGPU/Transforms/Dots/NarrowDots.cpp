//===- NarrowDots.cpp - No MMA work on padding ----------------------------===//

#include "Support/Factors.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Target/Descriptors.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_NARROWDOTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
struct NarrowDotsPass : tilegpu::impl::NarrowDotsPassBase<NarrowDotsPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target)
      return signalPassFailure();
    // A pair's columns were decided with its halves.
    if (getCluster(kernel).getPair())
      return;
    for (Operation *dot : findDots(kernel)) {
      Value rhs = DotOperands(dot).factors[1]->get();
      int64_t all = tile::getShape(rhs.getType())[1];
      int64_t used =
          llvm::alignTo(getUsedExtent(rhs, 1), target->mma.leastColumns);
      if (used < all && all <= maxMmaColumns)
        setUsedColumns(dot, used);
    }
  }
};
} // namespace
