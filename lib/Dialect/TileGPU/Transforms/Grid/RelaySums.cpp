//===- RelaySums.cpp - Partial sums between clusters ----------------------===//
//
// Expects: the kernel is persistent, and its epilogue has its pieces.
//
//===----------------------------------------------------------------------===//

#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_RELAYSUMSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static void relay(WholeSumOp sum) {
  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  auto loop = sum->getParentOfType<scf::ForOp>();
  bool isInPieces = loop && getTrips(loop) == Trips::Pieces;
  Value piece =
      isInPieces ? loop.getInductionVar() : createI32(b, b.getLoc(), 0);
  int64_t pieces =
      isInPieces ? getConstantIntValue(loop.getUpperBound()).value_or(0) : 1;
  sum.replaceAllUsesWith(RelaySumOp::create(b, sum.getSrc(), piece, pieces,
                                            sum.getFinishes(), sum.getEarlier(),
                                            /*scratch=*/Value())
                             .getResult());
  sum.erase();
}

namespace {
struct RelaySumsPass : tilegpu::impl::RelaySumsPassBase<RelaySumsPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<WholeSumOp> sums;
    kernel.walk([&](WholeSumOp sum) { sums.push_back(sum); });
    if (sums.empty())
      return markAllAnalysesPreserved();
    if (failed(checkSequential(kernel)))
      return signalPassFailure();
    Value finishes = sums.front().getFinishes();
    llvm::for_each(sums, relay);
    kernel.walk([&](Operation *op) {
      if (!isa<tile::StoreOp, tile::ViewStoreOp>(op))
        return;
      ImplicitLocOpBuilder b(op->getLoc(), op);
      op->moveBefore(scf::IfOp::create(b, finishes).thenYield());
    });
  }
};
} // namespace
