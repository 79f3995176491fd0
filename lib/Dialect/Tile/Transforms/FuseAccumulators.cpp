//===- FuseAccumulators.cpp - Let a dot do the addition that follows it ---===//
//
// A dot's order of summation is unspecified, so a value that is added to its
// result may as well be its first term. The sum then never leaves the tensor
// core's accumulator.
//
// Requires: the dot starts from zero and has no other use. A dot of FP8 also
// records that the addition was in f32, for tensor cores that keep fewer bits.
//
//===----------------------------------------------------------------------===//

#include "Dots.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

namespace quartile::tile {
#define GEN_PASS_DEF_FUSEACCUMULATORSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

static void fuse(Operation *add) {
  if (!isa<arith::AddFOp, arith::AddIOp>(add))
    return;
  for (unsigned side : {1, 0}) {
    Operation *dot = matchBareProduct(add->getOperand(side), add->getBlock());
    if (!dot)
      continue;
    if (auto plain = dyn_cast<DotOp>(dot);
        plain && !plain.getMaxImprecise() &&
        getElementTypeOrSelf(plain.getLhs()).isFloat(8))
      plain.setMaxImprecise(plain.getLhs().getType().getDimSize(1));
    dot->moveBefore(add);
    getAccumulator(dot)->set(add->getOperand(1 - side));
    add->replaceAllUsesWith(dot);
    add->erase();
    return;
  }
}

namespace {
struct FuseAccumulators
    : tile::impl::FuseAccumulatorsPassBase<FuseAccumulators> {
  void runOnOperation() override { getOperation().walk(fuse); }
};
} // namespace
