//===- Rounding.cpp - Conversions to narrower floats ----------------------===//
//
// Where the GPU has no instruction for e2m1, a quantiser's time goes here. So
// that encoding leans on float arithmetic, which issues twice as fast as logic.
//
//===----------------------------------------------------------------------===//

#include "Rounding.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using Rounding = arith::RoundingMode;
using Predicate = LLVM::ICmpPredicate;

/// Makes a word, of which `count` elements matter, from as many of `source`.
/// A short last group is filled up with its first element.
static Fragment packGroups(Emitter &e, const Fragment &source, Type type,
                           unsigned count,
                           function_ref<Value(ArrayRef<Value>)> function) {
  SmallVector<Value> elements = source.getElements(e);
  elements.resize(llvm::alignTo(elements.size(), count), elements.front());
  Fragment result(type);
  for (size_t first = 0; first < elements.size(); first += count)
    result.append(Fragment::fromWords(
        e, type, count, function(ArrayRef(elements).slice(first, count))));
  return result.slice(0, source.size());
}

/// The code that `cvt.rn.satfinite` would give, in the low byte.
static Value encodeFP8ByBits(Emitter &e, Value element, FloatType to) {
  const llvm::fltSemantics &format = to.getFloatSemantics();
  int dropped = 24 - static_cast<int>(APFloat::semanticsPrecision(format));
  int leastExponent = APFloat::semanticsMinExponent(format);
  auto power = [&](int exponent) { return e.f32(std::ldexp(1.0f, exponent)); };
  Type i32 = e.getI32Type();

  // Beside a number that is so much larger, a magnitude is rounded to its step.
  Value magnitude = LLVM::MinNumOp::create(
      e, LLVM::FAbsOp::create(e, element),
      e.f32(APFloat::getLargest(format).convertToFloat()));
  Value normal = LLVM::MaxNumOp::create(e, magnitude, power(leastExponent));
  Value shifter = e.bitcast(
      e.add(e.bitAnd(e.bitcast(normal, i32), 0x7F800000), dropped << 23),
      e.getF32Type());
  Value rounded = LLVM::FSubOp::create(
      e, LLVM::FAddOp::create(e, magnitude, shifter), shifter);
  // With the least exponent of f32, the fields are those of the code.
  Value fields = LLVM::FMulOp::create(e, rounded, power(-126 - leastExponent));
  Value code = e.bitOr(e.lshr(e.bitcast(fields, i32), dropped),
                       e.bitAnd(e.lshr(e.bitcast(element, i32), 24), 0x80));
  return e.select(
      LLVM::FCmpOp::create(e, LLVM::FCmpPredicate::uno, element, element),
      e.i32(0x7F), code);
}

/// A word of up to four elements.
static Value encodeFP8(Emitter &e, ArrayRef<Value> elements, Type to) {
  if (!e.target.hasFp8Conversions) {
    Value word = e.i32(0);
    for (auto [index, element] : llvm::enumerate(elements))
      word = e.add(word, e.shl(encodeFP8ByBits(e, element, cast<FloatType>(to)),
                               8 * index));
    return word;
  }
  SmallVector<Value, 2> halves;
  for (; !elements.empty();
       elements = elements.drop_front(std::min<size_t>(elements.size(), 2)))
    halves.push_back(NVVM::ConvertF32x2ToF8x2Op::create(
        e, e.getI16Type(), elements.take_front(2).back(), elements.front(),
        NVVM::FPRoundingMode::RN, NVVM::SaturationMode::SATFINITE,
        /*relu=*/false, to));
  if (halves.size() == 1)
    return e.resize(halves[0], 32);
  return e.bitcast(e.vector(halves), e.getI32Type());
}

/// Rounds a magnitude to e2m1 and scales it by 2^-126, which leaves its code in
/// bits 22 to 24, even if that is the subnormal one. Bit 21 may be set too.
///
/// A magnitude that is taken from a far larger number, and found again as the
/// difference, is rounded to that number's step. The larger number follows a
/// line on which the step is 0.5 from 0.175, 1 from 1.775 and 2 from 4.975. So
/// each tie meets the step of e2m1. Where the step is half of that, the result
/// is a value of e2m1, or else 0.25, 2.5 or 5: the right one plus bit 21.
static Value roundMagnitudeToE2M1(Emitter &e, Value element) {
  constexpr float unit = 0x1p-126f, large = 0x1p22f * unit;
  // The bound also turns NaN into 6.
  Value magnitude =
      LLVM::MinNumOp::create(e, LLVM::FAbsOp::create(e, element), e.f32(6));
  Value shifter = LLVM::FMAOp::create(e, magnitude, e.f32(large * 5 / 8),
                                      e.f32(large * 57 / 64));
  Value shifted = LLVM::FMAOp::create(e, magnitude, e.f32(-unit), shifter);
  return e.bitcast(LLVM::FSubOp::create(e, shifter, shifted), e.getI32Type());
}

/// The signs of up to four elements, each at the top of a byte. A conversion
/// makes NaN positive.
static Value getSigns(Emitter &e, ArrayRef<Value> elements) {
  if (e.target.hasFp8Conversions)
    return encodeFP8(e, elements, e.getType<Float8E4M3FNType>());
  auto toHalves = [&](size_t first) {
    auto get = [&](size_t index) {
      return index < elements.size() ? elements[index] : e.f32(0);
    };
    return e.bitcast(e.intrinsic("llvm.nvvm.ff2f16x2.rn",
                                 VectorType::get(2, e.getF16Type()),
                                 {get(first + 1), get(first)}),
                     e.getI32Type());
  };
  Value low = toHalves(0);
  return e.permute(low, toHalves(2), 0x7531);
}

/// A word of up to eight elements.
static Value encodeE2M1(Emitter &e, ArrayRef<Value> elements) {
  Value codes = e.i32(0);
  SmallVector<Value, 4> evenAndOdd[2];
  for (auto [index, element] : llvm::enumerate(elements)) {
    // Bit 21 lands on the sign of the element before.
    Value bits = roundMagnitudeToE2M1(e, element);
    int distance = 4 * static_cast<int>(index) - 22;
    codes = e.add(
        distance < 0 ? e.lshr(bits, -distance) : e.shl(bits, distance), codes);
    evenAndOdd[index % 2].push_back(element);
  }
  Value signs = e.bitAnd(e.lshr(getSigns(e, evenAndOdd[0]), 4), 0x08080808);
  if (!evenAndOdd[1].empty())
    signs = e.bitOr(signs, e.bitAnd(getSigns(e, evenAndOdd[1]), 0x80808080));
  return e.bitOr(e.bitAnd(codes, 0x77777777), signs);
}

static Value encodeE8M0(Emitter &e, Value element, Rounding rounding) {
  Value magnitude = e.bitAnd(e.bitcast(element, e.getI32Type()), 0x7FFFFFFF);
  // Code 0 stands for a subnormal, so code 1 starts at a bound of its own.
  auto [carry, leastOfOne] = std::pair(0x400000, 0x600000);
  if (rounding == Rounding::upward)
    std::tie(carry, leastOfOne) = std::pair(0x7FFFFF, 0x400001);
  else if (rounding == Rounding::toward_zero)
    std::tie(carry, leastOfOne) = std::pair(0, 0x800000);
  Value code =
      LLVM::UMinOp::create(e, e.lshr(e.add(magnitude, carry), 23), e.i32(0xFE));
  code = e.select(e.compare(Predicate::ult, magnitude, leastOfOne), e.i32(0),
                  code);
  code = e.select(e.compare(Predicate::ugt, magnitude, 0x7F800000), e.i32(0xFF),
                  code);
  return e.resize(code, 8);
}

static Value truncate(Emitter &e, Value element, Type to) {
  StringRef name = to.isF32() ? "f32.f64" : to.isF16() ? "f16.f32" : "bf16.f32";
  Type bits = e.getIntegerType(to.getIntOrFloatBitWidth());
  return e.bitcast(e.ptx("cvt.rz." + name + " $0, $1;", bits, element,
                         /*hasEffects=*/false)[0],
                   to);
}

/// An inexact f64 becomes its odd neighbour, after which rounding again to a
/// narrower type is as good as rounding once.
static Value roundToOdd(Emitter &e, Value element) {
  Value low = truncate(e, element, e.getF32Type());
  Value isInexact =
      LLVM::FCmpOp::create(e, LLVM::FCmpPredicate::one, element,
                           LLVM::FPExtOp::create(e, e.getF64Type(), low));
  return e.bitcast(
      e.bitOr(e.bitcast(low, e.getI32Type()), e.resize(isInexact, 32)),
      e.getF32Type());
}

Fragment lowering::roundFloats(Emitter &e, Fragment source, Type to,
                               Rounding rounding) {
  if (source.getElementType().isF64() && !to.isF32())
    source = source.map(e, e.getF32Type(),
                        [&](Value x) { return roundToOdd(e, x); });
  if (isa<Float8E8M0FNUType>(to))
    return source.map(e, to,
                      [&](Value x) { return encodeE8M0(e, x, rounding); });
  if (rounding == Rounding::toward_zero)
    return source.map(e, to, [&](Value x) { return truncate(e, x, to); });
  if (to.isF32() || (to.getIntOrFloatBitWidth() == 16 && source.size() == 1))
    return source.map(e, to, [&](Value x) -> Value {
      return LLVM::FPTruncOp::create(e, to, x);
    });
  if (isa<Float4E2M1FNType>(to) && !e.target.hasFp4Conversions)
    return packGroups(
        e, source, to, std::min(source.size(), 8u),
        [&](ArrayRef<Value> group) { return encodeE2M1(e, group); });

  if (to.getIntOrFloatBitWidth() == 8)
    return packGroups(
        e, source, to, std::clamp(source.size(), 2u, 4u),
        [&](ArrayRef<Value> group) { return encodeFP8(e, group, to); });

  // These instructions take the high element first.
  return packGroups(e, source, to, 2, [&](ArrayRef<Value> pair) {
    Value high = pair[1], low = pair[0];
    if (isa<Float4E2M1FNType>(to))
      return e.resize(NVVM::ConvertF32x2ToF4x2Op::create(e, e.getI8Type(), high,
                                                         low,
                                                         /*relu=*/false, to),
                      32);
    StringRef name =
        to.isF16() ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn";
    return e.bitcast(e.intrinsic(name, VectorType::get(2, to), {high, low}),
                     e.getI32Type());
  });
}
