//===- DecomposeDots.cpp - Rewrite dots that no tensor core has -----------===//
//
// A plain matrix times a scaled one is decoded to a type that holds its values
// exactly, or with MX scales as nearly as bf16 can. A dot of f32 that asks for
// more than tf32 becomes three tf32 dots, or fused multiply-adds.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Math/IR/Math.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

namespace quartile::tile {
#define GEN_PASS_DEF_DECOMPOSEDOTSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

static Value createConstant(ImplicitLocOpBuilder &b, Type type,
                            TypedAttr element) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(cast<ShapedType>(type), Attribute(element)));
}

static Value createFloat(ImplicitLocOpBuilder &b, Type type, double value) {
  return createConstant(b, type,
                        b.getFloatAttr(getElementTypeOrSelf(type), value));
}

static Value extend(ImplicitLocOpBuilder &b, Value tile, Type element) {
  if (getElementTypeOrSelf(tile) == element)
    return tile;
  return arith::ExtFOp::create(b, withElementType(tile.getType(), element),
                               tile);
}

/// The `index`th piece of `size` along one axis of a matrix.
static Value slice(ImplicitLocOpBuilder &b, Value matrix, unsigned axis,
                   int64_t index, int64_t size) {
  SmallVector<int64_t> offsets(2);
  SmallVector<int64_t> shape(getShape(matrix.getType()));
  offsets[axis] = index * size;
  shape[axis] = size;
  return b.createOrFold<SliceOp>(matrix, offsets, shape);
}

/// Clears the `count` lowest bits of each f32.
static Value dropBits(ImplicitLocOpBuilder &b, Value x, int32_t count) {
  Type bits = withElementType(x.getType(), b.getI32Type());
  Value kept = createConstant(b, bits, b.getI32IntegerAttr(-(1 << count)));
  return arith::BitcastOp::create(
      b, x.getType(),
      arith::AndIOp::create(b, arith::BitcastOp::create(b, bits, x), kept));
}

static Value multiplyAdd(ImplicitLocOpBuilder &b, Value lhs, Value rhs,
                         Value acc) {
  ArrayRef<int64_t> shape = getShape(acc.getType());
  lhs = b.createOrFold<BroadcastOp>(lhs, shape);
  rhs = b.createOrFold<BroadcastOp>(rhs, shape);
  return math::FmaOp::create(b, lhs, rhs, acc);
}

/// MXFP4 exceeds the range of f16, but a quarter of it is always a bf16. Four
/// times an f16 is the sum of two, so two dots of bf16 give the exact product.
static Value multiplyInTwoParts(ImplicitLocOpBuilder &b, DotMixedOp dot,
                                unsigned scaled) {
  constexpr int32_t gain = 2, droppedBits = 16;
  SmallVector<Value> factors = {dot.getLhs(), dot.getRhs()};
  Value scales = scaled == 0 ? dot.getLhsScales() : dot.getRhsScales();
  factors[scaled] =
      ApplyScaleOp::create(b, factors[scaled], scales, b.getBF16Type(), -gain);
  Value whole = extend(b, factors[1 - scaled], b.getF32Type());
  Type type = whole.getType();
  whole = arith::MulFOp::create(b, whole, createFloat(b, type, 1 << gain));
  Value high = dropBits(b, whole, droppedBits);
  // An infinity has no low part.
  Value low = arith::SelectOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, whole, high),
      createFloat(b, type, 0), arith::SubFOp::create(b, whole, high));
  Value acc = dot.getAcc();
  for (Value part : {high, low}) {
    factors[1 - scaled] = arith::TruncFOp::create(
        b, withElementType(type, b.getBF16Type()), part);
    acc = DotOp::create(b, factors[0], factors[1], acc);
  }
  return acc;
}

/// MXFP8 exceeds the range of bf16 too, so its scales multiply each block's
/// sum.
static Value scalePartialSums(ImplicitLocOpBuilder &b, DotMixedOp dot,
                              Value scales, unsigned blockAxis) {
  Value lhs = extend(b, dot.getLhs(), b.getF16Type());
  Value rhs = extend(b, dot.getRhs(), b.getF16Type());
  scales = extend(b, scales, b.getF32Type());
  int64_t blocks = getShape(scales.getType())[blockAxis];
  int64_t size = getShape(lhs.getType())[1] / blocks;
  Value zero = createFloat(b, dot.getType(), 0);
  Value acc = dot.getAcc();
  for (int64_t block : llvm::seq(blocks)) {
    Value left = slice(b, lhs, 1, block, size);
    Value right = slice(b, rhs, 0, block, size);
    Value partial = DotOp::create(b, left, right, zero);
    acc = multiplyAdd(b, partial, slice(b, scales, blockAxis, block, 1), acc);
  }
  return acc;
}

static Value decomposeMixed(ImplicitLocOpBuilder &b, DotMixedOp dot) {
  SmallVector<Value> values = {dot.getLhs(), dot.getRhs()};
  SmallVector<Value> scales = {dot.getLhsScales(), dot.getRhsScales()};
  unsigned scaled = scales[0] ? 0 : 1;
  unsigned plain = 1 - scaled;
  Type element = getElementTypeOrSelf(values[plain]);
  Type scale = getElementTypeOrSelf(scales[scaled]);
  bool isMX = isa<Float8E8M0FNUType>(scale);

  if (isMX && element.isF16() &&
      getElementBitWidth(values[scaled].getType()) == 4)
    return multiplyInTwoParts(b, dot, scaled);
  if (isMX && element.isF16())
    return scalePartialSums(b, dot, scales[scaled], 1 - scaled);
  if (isMX && element.isFloat(8)) {
    // Plain FP8 is MXFP8 whose scales are all one.
    SmallVector<int64_t> shape(getShape(values[plain].getType()));
    shape[1 - plain] = getShape(scales[scaled].getType())[1 - scaled];
    scales[plain] = createFloat(b, withShape(scale, shape), 1);
    return DotScaledOp::create(b, values[0], scales[0], values[1], scales[1],
                               dot.getAcc());
  }
  if (element.isFloat(8))
    element = b.getF16Type();
  values[plain] = extend(b, values[plain], element);
  values[scaled] =
      ApplyScaleOp::create(b, values[scaled], scales[scaled], element);
  return DotOp::create(b, values[0], values[1], dot.getAcc(),
                       dot.getPrecision());
}

/// Splits `x` into what tf32 keeps and the rest. Both are zero where `x` is not
/// finite, so that only the product of the leading parts sees such a value.
static std::pair<Value, Value> splitForTF32(ImplicitLocOpBuilder &b, Value x) {
  Type type = x.getType();
  Value magnitude = math::AbsFOp::create(b, x);
  Value isFinite = arith::CmpFOp::create(
      b, arith::CmpFPredicate::OLT, magnitude,
      createFloat(b, type, std::numeric_limits<double>::infinity()));
  x = arith::SelectOp::create(b, isFinite, x, createFloat(b, type, 0));
  Value high = dropBits(b, x, 13);
  return {high, arith::SubFOp::create(b, x, high)};
}

static Value decomposePrecise(ImplicitLocOpBuilder &b, DotOp dot) {
  Value lhs = dot.getLhs();
  Value rhs = dot.getRhs();
  if (dot.getPrecision() == DotPrecision::TF32x3) {
    auto [lhsHigh, lhsLow] = splitForTF32(b, lhs);
    auto [rhsHigh, rhsLow] = splitForTF32(b, rhs);
    // Tensor cores truncate as they add: small terms first, `acc` outside.
    Value sum =
        DotOp::create(b, lhsLow, rhsHigh, createFloat(b, dot.getType(), 0));
    sum = DotOp::create(b, lhsHigh, rhsLow, sum);
    sum = DotOp::create(b, lhs, rhs, sum);
    return arith::AddFOp::create(b, dot.getAcc(), sum);
  }
  Value acc = dot.getAcc();
  for (int64_t k : llvm::seq(getShape(lhs.getType())[1])) {
    Value column = slice(b, lhs, 1, k, 1);
    acc = multiplyAdd(b, column, slice(b, rhs, 0, k, 1), acc);
  }
  return acc;
}

template <typename Op>
static void replace(Op dot, Value (*decompose)(ImplicitLocOpBuilder &, Op)) {
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  dot.replaceAllUsesWith(decompose(b, dot));
  dot.erase();
}

namespace {
struct DecomposeDots : tile::impl::DecomposeDotsPassBase<DecomposeDots> {
  void runOnOperation() override {
    getOperation().walk([](DotMixedOp dot) { replace(dot, decomposeMixed); });
    getOperation().walk([](DotOp dot) {
      if (!getElementTypeOrSelf(dot.getLhs()).isF32())
        dot.setPrecision(DotPrecision::TF32);
      if (dot.getPrecision() != DotPrecision::TF32)
        replace(dot, decomposePrecise);
    });
  }
};
} // namespace
