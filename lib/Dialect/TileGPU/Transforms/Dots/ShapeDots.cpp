//===- ShapeDots.cpp - Fit dots to the tensor cores -----------------------===//
//
// An MMA has a least M, N and K. Rows and columns are padded with any values,
// since their results are cut off again; K is padded with zeros. The least M is
// much larger than the least N, so a product of few rows is cheaper transposed.
//
// Ensures: every dot has at least the target's M, N and K.
//
//===----------------------------------------------------------------------===//

#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Target/Descriptors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SHAPEDOTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Fills the window with copies of `matrix`.
static Value repeat(OpBuilder &builder, Value matrix, Window window) {
  SmallVector<int64_t> shape(tile::getShape(matrix.getType()));
  int64_t copies = window.extent / shape[window.axis];
  if (copies == 1)
    return matrix;
  Location loc = matrix.getLoc();
  shape.insert(shape.begin() + window.axis, 1);
  Value result = builder.createOrFold<tile::ReshapeOp>(loc, matrix, shape);
  shape[window.axis] = copies;
  result = builder.createOrFold<tile::BroadcastOp>(loc, result, shape);
  return builder.createOrFold<tile::ReshapeOp>(loc, result,
                                               window.getShape(matrix));
}

/// Whether `load` can be made larger along `axis` and still go by TMA. A
/// confined load then fills a part of its buffer, which TMA does by whole rows
/// of the widest swizzle. A pair would cut that part in two.
static bool canGrow(tile::ViewLoadOp load, unsigned axis) {
  constexpr int64_t widestSwizzleBits = 1024;
  if (!load.getConfined())
    return true;
  auto view = load.getView().getDefiningOp<tile::MakeViewOp>();
  RankedTensorType type = load.getType();
  return view && !getCluster(load).getPair() &&
         (!matchPattern(view.getStrides().take_back(2)[axis], m_One()) ||
          type.getDimSize(axis) * type.getElementTypeBitWidth() >=
              widestSwizzleBits);
}

static void padWithAnything(OpBuilder &builder, OpOperand &operand,
                            Window window) {
  if (tile::getShape(operand.get().getType())[window.axis] == window.extent)
    return;
  operand.set(
      cutFactor(builder, operand.get(), window, [&](Value source, Window part) {
        // A view checks its own bounds, so the load can simply be larger.
        auto load = source.getDefiningOp<tile::ViewLoadOp>();
        if (!load || !canGrow(load, part.axis))
          return repeat(builder, source, part);
        auto copy = cast<tile::ViewLoadOp>(OpBuilder(load).clone(*load));
        if (!load.getUsed())
          copy.setUsed(load.getType().getShape());
        Value larger = copy->getResult(0);
        larger.setType(
            tile::withShape(source.getType(), part.getShape(source)));
        return larger;
      }));
}

static Value padWithZeros(OpBuilder &builder, Value matrix, Window window) {
  Location loc = matrix.getLoc();
  SmallVector<int64_t> shape = window.getShape(matrix), line = {1, 1};
  line[window.axis] = window.extent;
  Value indices = tile::ArangeOp::create(builder, loc, 0, window.extent);
  int32_t extent = tile::getShape(matrix.getType())[window.axis];
  Value limit = arith::ConstantOp::create(
      builder, loc,
      DenseElementsAttr::get(cast<ShapedType>(indices.getType()), extent));
  Value inside = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::slt,
                                       indices, limit);
  inside = tile::ReshapeOp::create(builder, loc, inside, line);
  inside = builder.createOrFold<tile::BroadcastOp>(loc, inside, shape);
  Value copies = repeat(builder, matrix, window);
  Value zeros = arith::ConstantOp::create(
      builder, loc, builder.getZeroAttr(copies.getType()));
  return arith::SelectOp::create(builder, loc, inside, copies, zeros);
}

static void padDepth(Operation *dot) {
  OpBuilder builder(dot);
  DotOperands operands(dot);
  Type lhs = operands.factors[0]->get().getType();
  Type rhs = operands.factors[1]->get().getType();
  int64_t least = mmaDepthBits / std::max(tile::getElementBitWidth(lhs),
                                          tile::getElementBitWidth(rhs));
  int64_t growth = least / tile::getShape(lhs)[1];
  if (growth <= 1)
    return;
  for (unsigned side : {0, 1}) {
    unsigned axis = 1 - side;
    OpOperand *factor = operands.factors[side];
    factor->set(padWithZeros(builder, factor->get(), {axis, 0, least}));
    if (OpOperand *scales = operands.scales[side]) {
      int64_t blocks = tile::getShape(scales->get().getType())[axis];
      scales->set(repeat(builder, scales->get(), {axis, 0, blocks * growth}));
    }
  }
}

/// Gives the accumulator another shape between the ends of its chain.
static void reshapeChain(AccumulatorChain &chain, ArrayRef<int64_t> shape,
                         function_ref<Value(OpBuilder &, Value)> enter,
                         function_ref<Value(OpBuilder &, Value)> leave) {
  OpBuilder builder(chain.init->getOwner());
  chain.init->set(enter(builder, chain.init->get()));
  SmallVector<OpOperand *> uses =
      chain.retype(tile::withShape(chain.result.getType(), shape));
  builder.setInsertionPointAfterValue(chain.result);
  Value restored = leave(builder, chain.result);
  for (OpOperand *use : uses)
    use->set(restored);
}

static void transposeChain(AccumulatorChain &chain) {
  for (Operation *dot : chain.dots) {
    OpBuilder builder(dot);
    DotOperands operands(dot);
    for (auto [lhs, rhs] : {operands.factors, operands.scales}) {
      if (!lhs)
        continue;
      Value newLhs = transposeMatrix(builder, rhs->get());
      rhs->set(transposeMatrix(builder, lhs->get()));
      lhs->set(newLhs);
    }
  }
  ArrayRef<int64_t> shape = tile::getShape(chain.result.getType());
  reshapeChain(chain, {shape[1], shape[0]}, transposeMatrix, transposeMatrix);
}

static void padChain(AccumulatorChain &chain, Window window) {
  ArrayRef<int64_t> shape = tile::getShape(chain.result.getType());
  if (shape[window.axis] >= window.extent)
    return;
  for (Operation *dot : chain.dots) {
    OpBuilder builder(dot);
    DotOperands operands(dot);
    padWithAnything(builder, *operands.factors[window.axis], window);
    if (OpOperand *scales = operands.scales[window.axis])
      padWithAnything(builder, *scales, window);
  }
  reshapeChain(
      chain, window.getShape(chain.result),
      [&](OpBuilder &builder, Value init) {
        return repeat(builder, init, window);
      },
      [&](OpBuilder &builder, Value padded) -> Value {
        return tile::SliceOp::create(builder, padded.getLoc(), padded,
                                     ArrayRef<int64_t>{0, 0}, shape);
      });
}

static LogicalResult checkRoomToPad(Operation *dot, int64_t rows,
                                    int64_t columns) {
  ArrayRef<int64_t> sum = tile::getShape(dot->getResult(0).getType());
  int64_t depth = tile::getShape(dot->getOperand(0).getType())[1];
  rows = std::max(rows, sum[0]);
  columns = std::max(columns, sum[1]);
  // The longest K that padding gives, that of FP4.
  depth = std::max<int64_t>(depth, mmaDepthBits / 4);
  if (std::max({rows * depth, depth * columns, rows * columns}) <=
      tile::kMaxTileElements)
    return success();
  return emitError(dot->getLoc())
         << "out of resources: padded for the tensor cores, this dot is "
         << tile::formatShape({rows, depth}) << " by "
         << tile::formatShape({depth, columns}) << ", and a tile has at most "
         << tile::kMaxTileElements << " elements; use smaller tiles";
}

static bool isBetterTransposed(const AccumulatorChain &chain,
                               const Target &target) {
  ArrayRef<int64_t> shape = tile::getShape(chain.result.getType());
  DotOperands operands(chain.dots.front());
  auto getSide = [&](unsigned side) -> cost::DotSide {
    Value factor = operands.factors[side]->get();
    return {.extent = shape[side],
            .used = getUsedExtent(factor, side),
            .isDecoded =
                (operands.scales[side] && !target.mma.hasBlockScales) ||
                isDecoded(factor),
            .sharers = llvm::count_if(factor.getUsers(), isDot)};
  };
  return cost::isBetterTransposed(target.mma, getSide(0), getSide(1));
}

namespace {
struct ShapeDotsPass : tilegpu::impl::ShapeDotsPassBase<ShapeDotsPass> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target || failed(checkPadded(getOperation())))
      return signalPassFailure();
    // The CTAs of a pair must divide the rows, and each supplies half of N.
    ClusterAttr cluster = getCluster(getOperation());
    if (cluster.getSwapped())
      getOperation()->setAttr(
          clusterAttrName, ClusterAttr::get(&getContext(), cluster.getParts(),
                                            cluster.getSplits(), /*pair=*/true,
                                            /*swapped=*/false));
    std::optional<bool> swaps =
        cluster.getPair()
            ? cluster.getSwapped()
            : tile::getSwitch(getOperation(), tile::kSwapOperandsAttr);
    auto chains = AccumulatorChain::findAll(getOperation());
    // Transposing one chain would hide what it shares with the next.
    auto transposes = llvm::map_to_vector(chains, [&](AccumulatorChain &chain) {
      return swaps.value_or(isBetterTransposed(chain, *target));
    });
    for (auto [chain, isTransposed] : llvm::zip(chains, transposes)) {
      if (isTransposed)
        transposeChain(chain);
      auto [rows, columns] =
          cost::getLeastSides(target->mma, cluster.getPair());
      for (Operation *dot : chain.dots)
        if (failed(checkRoomToPad(dot, rows, columns)))
          return signalPassFailure();
      padChain(chain, {0, 0, rows});
      padChain(chain, {1, 0, columns});
      llvm::for_each(chain.dots, padDepth);
    }
    eraseDeadOps(getOperation());
  }
};
} // namespace
