//===- ApplyScale.cpp - Decode block-scaled values ------------------------===//
//
// A value times its scale is exact in f32. So where both factors are exact in
// the result's type, one multiplication in that type rounds the same way, and
// handles two elements at once.
//
//===----------------------------------------------------------------------===//

#include "Casts.h"
#include "DecodeFp4.h"
#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static Fragment multiply(Emitter &e, const Fragment &lhs, const Fragment &rhs) {
  Type type = lhs.getElementType();
  Type operand = type.isF32() ? type : VectorType::get(2, type);
  SmallVector<Value> words;
  for (auto [left, right] : llvm::zip_equal(lhs.getWords(e), rhs.getWords(e))) {
    Value product = LLVM::FMulOp::create(e, e.bitcast(left, operand),
                                         e.bitcast(right, operand));
    words.push_back(e.bitcast(product, e.getI32Type()));
  }
  return Fragment::fromWords(e, type, lhs.size(), words);
}

static Fragment repeat(Emitter &e, Type type, double number, unsigned count) {
  Value constant =
      LLVM::ConstantOp::create(e, type, e.getFloatAttr(type, number));
  return Fragment::fromElements(type, SmallVector<Value>(count, constant));
}

static Fragment multiply(Emitter &e, const Fragment &lhs, double factor) {
  return multiply(e, lhs, repeat(e, lhs.getElementType(), factor, lhs.size()));
}

/// Makes two 16-bit floats of the even bytes of each word, and two of the odd.
/// `finish` gets a word in which those bytes fill a mask, from `firstBit` of
/// each half.
static Fragment spreadBytes(Emitter &e, const Fragment &bytes, Type type,
                            int firstBit,
                            function_ref<Value(Value, uint32_t)> finish) {
  SmallVector<Value> words;
  for (Value word : bytes.getWords(e))
    for (Value moved : {e.shl(word, firstBit), e.lshr(word, 8 - firstBit)})
      words.push_back(
          e.bitcast(finish(moved, 0x00FF00FF << firstBit), e.getI32Type()));
  return Fragment::fromWords(e, type, 2 * words.size(), words)
      .gather(bytes.size(),
              [](unsigned i) { return i / 4 * 4 + i % 2 * 2 + i % 4 / 2; });
}

static Value asBF16Pair(Emitter &e, Value word) {
  return e.bitcast(word, VectorType::get(2, e.getBF16Type()));
}

/// Coded scales, times what `moveFp4Fields` divides by. As f16 that is their
/// own bits. As bf16 it is those under the highest exponents, where code 0
/// gives a number that is too small to change any other by its subtraction.
static Fragment widenCodes(Emitter &e, const Fragment &codes, Type type) {
  if (type.isF16())
    return spreadBytes(e, codes, type, 7, [&](Value word, uint32_t mask) {
      return e.bitAnd(word, mask);
    });
  Value codeZero = e.i32(0x70007000);
  return spreadBytes(
      e, codes, type, 4, [&](Value word, uint32_t mask) -> Value {
        return LLVM::FSubOp::create(
            e, asBF16Pair(e, selectBits(e, word, codeZero, mask)),
            asBF16Pair(e, codeZero));
      });
}

/// An e8m0 is the exponent of a bf16, but for 2^-127 and NaN, which would come
/// out as zero and infinity.
static Fragment widenE8M0ToBF16(Emitter &e, const Fragment &scales) {
  return spreadBytes(
      e, scales, e.getBF16Type(), 7, [&](Value word, uint32_t mask) -> Value {
        Value scale =
            LLVM::MaxNumOp::create(e, asBF16Pair(e, e.bitAnd(word, mask)),
                                   asBF16Pair(e, e.i32(0x00400040)));
        return LLVM::FMAOp::create(e, scale, asBF16Pair(e, e.i32(0)), scale);
      });
}

/// The values in the order of the result, and the scales, in one type in which
/// their product rounds as it should.
static std::pair<Fragment, Fragment> widenFactors(Emitter &e,
                                                  tile::ApplyScaleOp op,
                                                  Fragment values,
                                                  Fragment scales) {
  const LinearLayout &from = *tilegpu::getLayout(op.getValues().getType());
  const LinearLayout &to = *tilegpu::getLayout(op.getType());
  Type type = op.getType().getElementType();
  int gain = op.getGain();
  if (op.hasCodedScales() && gain == 0) {
    type = type.isBF16() ? type : e.getF16Type();
    return {moveFp4Fields(e, values, type, from, to),
            widenCodes(e, scales, type)};
  }
  bool isFp4 = isa<Float4E2M1FNType>(values.getElementType());
  bool isMx = isa<Float8E8M0FNUType>(scales.getElementType());
  // The scales of NVFP4 take on a gain exactly, and with a low one also make up
  // for the moved fields.
  if (isFp4 && !isMx && !op.hasCodedScales() && type.isF16() && gain < 0 &&
      gain >= -15) {
    auto gained = [&](int exponent) {
      return multiply(e, convertFloats(e, scales, type),
                      std::ldexp(1, exponent));
    };
    if (e.target.hasFp4Conversions)
      return {reorder(convertFloats(e, values, type), from, to), gained(gain)};
    if (gain <= -7)
      return {moveFp4Fields(e, values, type, from, to), gained(14 + gain)};
  }
  if (isFp4 && type.isBF16() && !op.hasCodedScales() && gain <= 0)
    return {multiply(e, moveFp4Fields(e, values, type, from, to),
                     std::ldexp(1, 126 + gain)),
            isMx ? widenE8M0ToBF16(e, scales) : convertFloats(e, scales, type)};
  if (gain != 0 || (isMx && type.isF16()))
    type = e.getF32Type();
  if (op.hasCodedScales())
    scales = multiply(
        e, convertFloats(e, widenCodes(e, scales, e.getF16Type()), type),
        0x1p-14);
  scales = isMx && type.isBF16() ? widenE8M0ToBF16(e, scales)
                                 : convertFloats(e, scales, type);
  if (isFp4 && type.isF16() && !e.target.hasFp8Conversions)
    return {multiply(e, moveFp4Fields(e, values, type, from, to), 0x1p14),
            scales};
  if (isFp4 && type.isF16() && !e.target.hasFp4Conversions)
    return {relabelFp4(e, values, from, to), multiply(e, scales, relabelGain)};
  values = reorder(convertFloats(e, values, type), from, to);
  return {gain ? multiply(e, values, std::ldexp(1, gain)) : values, scales};
}

/// Whether `op` may be lowered by `decodeByOffset`, which loses the sign of
/// zero. No product shows that.
static bool canDecodeByOffset(Emitter &e, tile::ApplyScaleOp op) {
  return e.target.hasFp4Conversions && op.getType().getElementType().isBF16() &&
         isa<Float4E2M1FNType>(getElementTypeOrSelf(op.getValues())) &&
         !op.hasCodedScales() && op.getGain() == 0 &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<tilegpu::StoreTensorOp>);
}

/// `cvt` makes only f16 of FP4. Added to a number whose last bits count halves,
/// those give the bits of the bf16 `96 + value`. `spread` gives each value
/// the scale of its block.
static Fragment
decodeByOffset(Emitter &e, const Fragment &values, const Fragment &scales,
               function_ref<Fragment(const Fragment &)> spread) {
  Type f16 = e.getF16Type(), bf16 = e.getBF16Type();
  auto multiplyAdd = [&](const Fragment &x, const Fragment &factor,
                         const Fragment &term) {
    Type pair = VectorType::get(2, factor.getElementType());
    SmallVector<Value> words;
    for (auto [a, b, c] :
         llvm::zip_equal(x.getWords(e), factor.getWords(e), term.getWords(e)))
      words.push_back(
          e.bitcast(LLVM::FMAOp::create(e, e.bitcast(a, pair),
                                        e.bitcast(b, pair), e.bitcast(c, pair)),
                    e.getI32Type()));
    return Fragment::fromWords(e, factor.getElementType(), x.size(), words);
  };
  unsigned size = values.size();
  Fragment offset =
      multiplyAdd(convertFloats(e, values, f16), repeat(e, f16, 0x1p-8, size),
                  repeat(e, f16, 3.375, size));
  // 96 times an MX scale may overflow.
  if (isa<Float8E8M0FNUType>(scales.getElementType()))
    return multiply(e,
                    multiplyAdd(offset, repeat(e, bf16, 1, size),
                                repeat(e, bf16, -96, size)),
                    spread(widenE8M0ToBF16(e, scales)));
  Fragment wide = convertFloats(e, scales, bf16);
  return multiplyAdd(offset, spread(wide), spread(multiply(e, wide, -96)));
}

static Lowered lowerApplyScale(Emitter &e, tile::ApplyScaleOp op,
                               Operands<tile::ApplyScaleOp> operands) {
  const LinearLayout &layout = *tilegpu::getLayout(op.getType());
  const LinearLayout &scaleLayout =
      *tilegpu::getLayout(op.getScales().getType());
  const LinearLayout &valueLayout =
      *tilegpu::getLayout(op.getValues().getType());
  unsigned axis = op.getBlockAxis();
  int64_t block = op.getBlockSize();
  for (Dim dim : {Dim::Lane, Dim::Warp})
    if (valueLayout.getBases(dim) != layout.getBases(dim) ||
        scaleLayout.getBases(dim) != layout.coarsen(axis, block).getBases(dim))
      return op.emitOpError(
          "needs its values and scales in the threads that hold the result");

  Fragment values(op.getValues().getType(), operands.getValues());
  Fragment scales(op.getScales().getType(), operands.getScales());
  auto findScale = [&](uint32_t element) {
    SmallVector<int64_t> coordinates = layout.getCoordinates(element);
    coordinates[axis] /= block;
    return getRegister(scaleLayout, scaleLayout.getElement(coordinates));
  };
  if (op.getType().getElementType().isFloat(8)) {
    auto getCode = [&](uint32_t element) {
      return e.resize(scales.getElement(e, findScale(element)), 32);
    };
    if (auto found = lookUpFp8(e, values, valueLayout, layout,
                               layout.getElement(axis, block - 1), getCode))
      return found->lower(e, op.getType());
  }

  auto spread = [&](const Fragment &each) {
    // Whole elements, because a packed multiplication repeats one for free.
    return Fragment::fromElements(each.getElementType(), each.getElements(e))
        .gather(values.size(), [&](unsigned index) {
          return findScale(layout.apply(Dim::Register, index));
        });
  };
  if (canDecodeByOffset(e, op))
    return decodeByOffset(e, reorder(values, valueLayout, layout), scales,
                          spread)
        .lower(e, op.getType());
  std::tie(values, scales) = widenFactors(e, op, values, scales);
  Fragment products = multiply(e, values, spread(scales));
  return convertFloats(e, products, op.getType()).lower(e, op.getType());
}

void lowering::populateApplyScalePatterns(Patterns &patterns) {
  patterns.add(lowerApplyScale);
}
