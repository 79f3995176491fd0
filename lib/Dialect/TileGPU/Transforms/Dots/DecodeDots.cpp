//===- DecodeDots.cpp - Widen narrow factors ------------------------------===//
//
// Ensures: a `tile.dot_scaled` is left only if the target has a block-scaled
// MMA. FP8 or i8 is left only if the target multiplies it.
//
// Requires: without that MMA, each MX value times its scale is a bf16. Beyond
// that range it becomes infinite, or loses its low bits.
//
//===----------------------------------------------------------------------===//

#include "Support/Factors.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_DECODEDOTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static void decode(tile::DotScaledOp dot) {
  OpBuilder builder(dot);
  Location loc = dot.getLoc();
  bool isMx = isa<Float8E8M0FNUType>(getElementTypeOrSelf(dot.getLhsScales()));
  Type wide = isMx ? builder.getBF16Type() : builder.getF16Type();
  auto apply = [&](Value values, Value scales) -> Value {
    return tile::ApplyScaleOp::create(builder, loc, values, scales, wide);
  };
  Value lhs = apply(dot.getLhs(), dot.getLhsScales());
  Value rhs = transposeMatrix(
      builder, apply(transposeMatrix(builder, dot.getRhs()),
                     transposeMatrix(builder, dot.getRhsScales())));
  dot.replaceAllUsesWith(
      tile::DotOp::create(builder, loc, lhs, rhs, dot.getAcc()).getResult());
  dot.erase();
}

/// Float16 holds every value of both kinds of FP8.
static void widenFp8(tile::DotOp dot) {
  OpBuilder builder(dot);
  for (OpOperand *factor : DotOperands(dot).factors) {
    Type type = factor->get().getType();
    if (getElementTypeOrSelf(type).isFloat(8))
      factor->set(arith::ExtFOp::create(
          builder, dot.getLoc(),
          tile::withElementType(type, builder.getF16Type()), factor->get()));
  }
}

/// Float16 holds every i8, and f32 every sum of a few hundred products.
static void widenBytes(tile::DotOp dot) {
  constexpr int64_t exactDepth = 256;
  if (!dot.getType().getElementType().isInteger())
    return;
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  auto widen = [&](Value factor, Window window) -> Value {
    Value part = sliceFactor(b, factor, window);
    return arith::SIToFPOp::create(
        b, tile::withElementType(part.getType(), b.getF16Type()), part);
  };
  Value zero = arith::ConstantOp::create(
      b, b.getZeroAttr(tile::withElementType(dot.getType(), b.getF32Type())));
  int64_t depth = dot.getLhs().getType().getDimSize(1);
  int64_t piece = std::min(depth, exactDepth);
  Value sum = dot.getAcc();
  for (int64_t start = 0; start < depth; start += piece) {
    Value lhs = widen(dot.getLhs(), {1, start, piece});
    Value rhs = widen(dot.getRhs(), {0, start, piece});
    Value product = tile::DotOp::create(b, lhs, rhs, zero);
    sum = addInitialValue(b, b.getLoc(), sum,
                          arith::FPToSIOp::create(b, dot.getType(), product));
  }
  dot.replaceAllUsesWith(sum);
  dot.erase();
}

/// Decodes a matrix as it was loaded, and transposes the result. Its slices are
/// then read from memory one at a time, in the order that they have there.
static void decodeBeforeTransposing(tile::ApplyScaleOp op) {
  auto trans = op.getValues().getDefiningOp<tile::TransOp>();
  if (!trans || !trans.getOrder().equals({1, 0}) || op.getBlockAxis() != 0)
    return;
  OpBuilder builder(op);
  Value decoded =
      tile::ApplyScaleOp::create(builder, op.getLoc(), trans.getSrc(),
                                 transposeMatrix(builder, op.getScales()),
                                 op.getType().getElementType(), op.getGain());
  op.replaceAllUsesWith(transposeMatrix(builder, decoded));
  op.erase();
}

namespace {
struct DecodeDotsPass : tilegpu::impl::DecodeDotsPassBase<DecodeDotsPass> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (!target->mma.hasBlockScales)
      getOperation().walk(decode);
    if (!target->mma.hasFp8)
      getOperation().walk(widenFp8);
    if (!target->mma.hasInt8)
      getOperation().walk(widenBytes);
    getOperation().walk(decodeBeforeTransposing);
    eraseDeadOps(getOperation());
  }
};
} // namespace
