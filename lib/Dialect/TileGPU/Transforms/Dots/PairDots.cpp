//===- PairDots.cpp - Half a right factor in each CTA ---------------------===//
//
// Expects: dots have their final shapes.
// Ensures: in a pair, the right factor of each dot is a `tilegpu.join_pair`. If
// one cannot be halved, the CTAs stop being a pair and multiply on their own.
//
//===----------------------------------------------------------------------===//

#include "Cutting/TileCut.h"
#include "Support/Preconditions.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_PAIRDOTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
struct PairDotsPass : tilegpu::impl::PairDotsPassBase<PairDotsPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (failed(checkSequential(kernel)))
      return signalPassFailure();
    ClusterAttr cluster = getCluster(kernel);
    if (!cluster.getPair())
      return;

    auto factors = llvm::map_to_vector(findDots(kernel), [](Operation *dot) {
      return DotOperands(dot).factors[1];
    });
    TileCut cut(2);
    cut.needFor(factors, /*axis=*/1);
    if (!cut.getObstacle().empty() || !cut.getWrites().empty()) {
      emitRemark(kernel.getLoc(), "each CTA multiplies on its own, as the "
                                  "right factor is needed whole");
      kernel->setAttr(clusterAttrName,
                      ClusterAttr::get(&getContext(), cluster.getParts(),
                                       cluster.getSplits(), /*pair=*/false,
                                       /*swapped=*/false));
      return;
    }

    auto types = llvm::map_to_vector(
        factors, [](OpOperand *factor) { return factor->get().getType(); });
    OpBuilder builder(kernel.getBody());
    cut.begin(CtaIdOp::create(builder, kernel.getLoc(), ClusterAxis::Part));
    for (auto [factor, type] : llvm::zip(factors, types)) {
      Operation *dot = factor->getOwner();
      builder.setInsertionPoint(dot);
      factor->set(JoinPairOp::create(builder, dot->getLoc(), type,
                                     cut.getPart(factor->get(), 1)));
    }
    cut.finish(kernel);
  }
};
} // namespace
