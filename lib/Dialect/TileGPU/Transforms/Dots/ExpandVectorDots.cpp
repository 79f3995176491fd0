//===- ExpandVectorDots.cpp - Dots with one row ---------------------------===//
//
// A matrix times a vector is limited by reading the matrix once, so the matrix
// should go straight to registers. FP4 is multiplied there as small integers,
// more cheaply than it could be decoded for the tensor cores.
//
// Each block keeps its own running sum, and the sums of a row are added up only
// when the chain ends. So within the loop threads exchange nothing.
//
// Requires: every dot of the chain is FP4 by FP4, with as many blocks, and
// nothing looks at the sum before the chain ends.
//
//===----------------------------------------------------------------------===//

#include "Support/Factors.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_EXPANDVECTORDOTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The blocks along K, if `dot` multiplies FP4 by FP4.
static std::optional<int64_t> countFp4Blocks(Operation *dot) {
  auto scaled = dyn_cast<tile::DotScaledOp>(dot);
  auto isFp4 = [](Value factor) {
    return isa<Float4E2M1FNType>(getElementTypeOrSelf(factor));
  };
  if (!scaled || !isFp4(scaled.getLhs()) || !isFp4(scaled.getRhs()))
    return std::nullopt;
  return scaled.getLhsScales().getType().getDimSize(1);
}

/// Sets the policy of the load that `rows` come from, unless it has one.
static void suggestPolicy(Value rows, tile::EvictionPolicy policy) {
  auto load = rows.getDefiningOp<tile::ViewLoadOp>();
  if (load && !load.getEvict() &&
      tile::getSwitch(load->getParentOfType<func::FuncOp>(),
                      tile::kEvictionHintsAttr) != false)
    load.setEvict(policy);
}

static void expandDot(Operation *dot, unsigned matrixSide) {
  ImplicitLocOpBuilder builder(dot->getLoc(), dot);
  DotOperands operands(dot);
  auto sumsType = cast<RankedTensorType>(dot->getResult(0).getType());
  auto getRows = [&](OpOperand *operand, unsigned side) {
    return side == 0 ? operand->get()
                     : transposeMatrix(builder, operand->get());
  };
  auto repeatRows = [&](Value matrix) {
    int64_t shape[] = {sumsType.getDimSize(0),
                       tile::getShape(matrix.getType())[1]};
    return builder.createOrFold<tile::BroadcastOp>(matrix, shape);
  };

  Value factors[2], scales[2];
  for (unsigned side : {0, 1}) {
    // The matrix passes by once, and should not push the vector out of L1.
    Value rows = getRows(operands.factors[side], side);
    suggestPolicy(rows, side == matrixSide ? tile::EvictionPolicy::Stream
                                           : tile::EvictionPolicy::Last);
    factors[side] = repeatRows(rows);
    Value narrow = getRows(operands.scales[side], side);
    scales[side] = repeatRows(arith::ExtFOp::create(
        builder, tile::withElementType(narrow.getType(), builder.getF32Type()),
        narrow));
  }
  Value products = BlockDotOp::create(builder, sumsType, factors[matrixSide],
                                      factors[1 - matrixSide]);
  Value scale;
  if (isa<Float8E8M0FNUType>(getElementTypeOrSelf(operands.scales[0]->get()))) {
    // Two such scales can overflow or vanish together where the result does
    // not.
    Value smaller = arith::MinimumFOp::create(builder, scales[0], scales[1]);
    products = arith::MulFOp::create(builder, products, smaller);
    scale = arith::MaximumFOp::create(builder, scales[0], scales[1]);
  } else {
    scale = arith::MulFOp::create(builder, scales[0], scales[1]);
  }
  dot->replaceAllUsesWith(
      math::FmaOp::create(builder, products, scale, operands.acc->get()));
  dot->erase();
}

static void expandChain(AccumulatorChain &chain) {
  Value init = chain.init->get();
  ArrayRef<int64_t> shape = tile::getShape(init.getType());
  std::optional<int64_t> blocks = countFp4Blocks(chain.dots.front());
  if (!llvm::is_contained(shape, 1) || !blocks ||
      llvm::any_of(chain.dots, [&](Operation *dot) {
        return countFp4Blocks(dot) != blocks;
      }))
    return;
  unsigned matrixSide = shape[0] == 1;
  Type sumsType = tile::withShape(init.getType(), {shape[matrixSide], *blocks});

  ImplicitLocOpBuilder builder(chain.dots.front()->getLoc(),
                               chain.init->getOwner());
  emitRemark(builder.getLoc(), "a dot with one row is computed by threads");
  chain.init->set(
      arith::ConstantOp::create(builder, builder.getZeroAttr(sumsType)));
  SmallVector<OpOperand *> uses = chain.retype(sumsType);
  builder.setInsertionPointAfterValue(chain.result);
  Value total = tile::ReshapeOp::create(
      builder, createSum(builder, chain.result, /*axis=*/1), shape);
  total = arith::AddFOp::create(builder, init, total);
  for (OpOperand *use : uses)
    use->set(total);
  for (Operation *dot : chain.dots)
    expandDot(dot, matrixSide);
}

namespace {
struct ExpandVectorDotsPass
    : tilegpu::impl::ExpandVectorDotsPassBase<ExpandVectorDotsPass> {
  void runOnOperation() override {
    if (tile::getSwitch(getOperation(), tile::kVectorDotsAttr) == false ||
        tile::getSwitch(getOperation(), tile::kOrderedSumsAttr) == true)
      return;
    for (AccumulatorChain &chain : AccumulatorChain::findAll(getOperation()))
      expandChain(chain);
    eraseDeadOps(getOperation());
  }
};
} // namespace
