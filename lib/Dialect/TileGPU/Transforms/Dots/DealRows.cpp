//===- DealRows.cpp - Decode a left factor across its blocks --------------===//
//
// A thread's rows of a left factor lie 8 or more apart. If the factor's blocks
// lie along M, the thread would read each element, and each one's scale, alone.
// With the rows permuted it gets 16 bits of neighbours, which `ldmatrix.trans`
// brings paired along K. The sums are permuted alike, and layouts absorb both.
//
// Expects: dots have been sliced.
//
//===----------------------------------------------------------------------===//

#include "Support/Factors.h"
#include "Support/Preconditions.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_DEALROWSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// A row of an MMA is `[outer, far, between, near, group]`, where a thread has
/// one of 8 groups, both of `near`, and all of `far`.
struct RowOrder {
  int64_t far;
  int64_t between;

  /// From the rows as they are stored to those of the MMA, or back.
  Value apply(OpBuilder &builder, Value matrix, bool isBack) const {
    ImplicitLocOpBuilder b(matrix.getLoc(), builder);
    ArrayRef<int64_t> shape = tile::getShape(matrix.getType());
    int64_t outer = shape[0] / (far * between * 16);
    SmallVector<int64_t> parts = {outer, between, 8, far, 2, shape[1]};
    SmallVector<int32_t> order = {0, 3, 1, 4, 2, 5};
    if (isBack) {
      parts = {outer, far, between, 2, 8, shape[1]};
      order = {0, 2, 4, 1, 3, 5};
    }
    Value moved = tile::TransOp::create(
        b, tile::ReshapeOp::create(b, matrix, parts), order);
    return tile::ReshapeOp::create(b, moved, shape);
  }
};
} // namespace

static void dealRows(AccumulatorChain &chain, const Target &target,
                     unsigned warps) {
  auto isAcross = [](Operation *dot) {
    return isa<tile::DotOp>(dot) && isDecodedAlong(dot->getOperand(0), 0);
  };
  if (!llvm::all_of(chain.dots, isAcross))
    return;
  // The warps of a warpgroup lie between a thread's rows.
  int64_t between = target.mma.needsFactorsInRegisters ? 1 : warpgroupWarps;
  int64_t rows = tile::getShape(chain.result.getType())[0];
  if (rows < 16 * between)
    return;
  Value values = getDecodings(chain.dots[0]->getOperand(0))[0].getValues();
  bool hasFour = tile::getElementBitWidth(values.getType()) == 4 &&
                 rows >= 32 * int64_t{warps};
  RowOrder order = {hasFour ? 2 : 1, between};

  for (Operation *dot : chain.dots) {
    OpBuilder builder(dot);
    dot->setOperand(0, order.apply(builder, dot->getOperand(0), false));
  }
  OpBuilder builder(chain.init->getOwner());
  chain.init->set(order.apply(builder, chain.init->get(), false));
  SmallVector<OpOperand *> uses = chain.retype(chain.result.getType());
  builder.setInsertionPointAfterValue(chain.result);
  Value restored = order.apply(builder, chain.result, /*isBack=*/true);
  for (OpOperand *use : uses)
    use->set(restored);
}

namespace {
struct DealRowsPass : tilegpu::impl::DealRowsPassBase<DealRowsPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target || failed(checkPadded(kernel)) ||
        failed(checkSequential(kernel)))
      return signalPassFailure();
    if (!target->mma.takesLhsFromRegisters)
      return;
    auto warps = kernel->getAttrOfType<IntegerAttr>(tile::kNumWarpsAttr);
    for (AccumulatorChain &chain : AccumulatorChain::findAll(kernel))
      dealRows(chain, *target,
               std::max<unsigned>(warps ? warps.getInt() : 2 * warpgroupWarps,
                                  warpgroupWarps));
  }
};
} // namespace
