//===- Casts.cpp - Conversions between floats -----------------------------===//
//
// A conversion widens exactly, one format at a time, until it reaches the
// result's type or f32, and from there rounds once.
//
//===----------------------------------------------------------------------===//

#include "Casts.h"

#include "Support/Patterns.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using Rounding = arith::RoundingMode;
using Predicate = LLVM::ICmpPredicate;

static Fragment mapElements(Emitter &e, const Fragment &source, Type type,
                            function_ref<Value(Value)> function) {
  SmallVector<Value> results;
  llvm::SmallDenseMap<Value, Value> known;
  for (Value element : source.getElements(e)) {
    Value &result = known[element];
    if (!result)
      result = function(element);
    results.push_back(result);
  }
  return Fragment::fromElements(type, results);
}

/// Makes `count` words of the result from each word of `source`.
static Fragment expandWords(Emitter &e, const Fragment &source, Type type,
                            unsigned count,
                            function_ref<Value(Value, unsigned)> function) {
  SmallVector<Value> words;
  for (Value word : source.getWords(e))
    for (unsigned part : llvm::seq(count))
      words.push_back(e.bitcast(function(word, part), e.getI32Type()));
  return Fragment::fromWords(e, type, source.size(), words);
}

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

//===--- Widening ---------------------------------------------------------===//

static Fragment widenE2M1(Emitter &e, const Fragment &source) {
  // Taken apart in PTX, a word's bytes are free. NVVM's op would shift them.
  if (e.target.hasFp4Conversions)
    return expandWords(
        e, source, e.getF16Type(), 4, [&](Value word, unsigned byte) {
          return e.ptx(
              "{ .reg .b8 byte<4>; mov.b32 {byte0, byte1, byte2, byte3}, $1; "
              "cvt.rn.f16x2.e2m1x2 $0, byte" +
                  Twine(byte) + "; }",
              e.getI32Type(), word, /*hasEffects=*/false)[0];
        });
  // The eight magnitudes, as e5m2, fill a table of two words.
  return expandWords(
      e, source, e.getType<Float8E5M2Type>(), 2,
      [&](Value word, unsigned half) {
        Value magnitudes =
            e.permute(e.i32(0x3E3C3800), e.i32(0x46444240),
                      e.lshr(e.bitAnd(word, 0x77777777), 16 * half));
        Value signs = e.permute(e.shl(word, 4), word, half ? 0x7362 : 0x5140);
        return e.bitOr(magnitudes, e.bitAnd(signs, 0x80808080));
      });
}

static Value widenE8M0(Emitter &e, Value code) {
  Value exponent = e.resize(code, 32);
  Value isSpecial = e.bitOr(e.eq(exponent, 0), e.eq(exponent, 0xFF));
  // The top bit of the mantissa makes 2^-127 of zero, and NaN of infinity.
  Value bits = e.bitOr(e.shl(exponent, 23), e.shl(e.resize(isSpecial, 32), 22));
  return e.bitcast(bits, e.getF32Type());
}

/// Converts to some wider type that holds every value.
static Fragment widen(Emitter &e, const Fragment &source) {
  Type from = source.getElementType();
  if (isa<Float4E2M1FNType>(from))
    return widenE2M1(e, source);
  if (isa<Float8E5M2Type>(from))
    return expandWords(
        e, source, e.getF16Type(), 2, [&](Value word, unsigned half) {
          return e.permute(word, e.i32(0), half ? 0x3424 : 0x1404);
        });
  if (isa<Float8E4M3FNType>(from))
    return expandWords(
        e, source, e.getF16Type(), 2, [&](Value word, unsigned half) {
          Value codes = e.bitcast(e.resize(e.lshr(word, 16 * half), 16),
                                  VectorType::get(2, e.getI8Type()));
          return NVVM::ConvertF8x2ToF16x2Op::create(
              e, VectorType::get(2, e.getF16Type()), codes, /*relu=*/false,
              from);
        });
  Type to = from.isF32() ? e.getF64Type() : e.getF32Type();
  return mapElements(e, source, to, [&](Value element) -> Value {
    if (isa<Float8E8M0FNUType>(from))
      return widenE8M0(e, element);
    return LLVM::FPExtOp::create(e, to, element);
  });
}

//===--- Rounding ---------------------------------------------------------===//

/// A magnitude's code is the least of three straight lines through it, and
/// adding 2^23 rounds each to an integer in the low bits of a float.
static Value encodeE2M1(Emitter &e, ArrayRef<Value> elements) {
  constexpr float shifter = 0x1p23f;
  Value codes = e.i32(0), signs = e.i32(0);
  uint32_t excess = 0;
  for (Value element : llvm::reverse(elements)) {
    // The first bound also turns NaN into +6.
    Value bounded = LLVM::MinNumOp::create(e, element, e.f32(6));
    Value magnitude =
        LLVM::MinNumOp::create(e, LLVM::FAbsOp::create(e, bounded), e.f32(6));
    Value code;
    for (auto [slope, start] : {std::pair(2.f, 0.f), {1.f, 2.f}, {0.5f, 4.f}}) {
      Value line = e.bitcast(LLVM::FMAOp::create(e, magnitude, e.f32(slope),
                                                 e.f32(shifter + start)),
                             e.getI32Type());
      code = code ? LLVM::UMinOp::create(e, code, line) : line;
    }
    codes = e.add(e.shl(codes, 4), code);
    excess = (excess << 4) + llvm::bit_cast<uint32_t>(shifter);
    signs = LLVM::FshlOp::create(e, signs, e.bitcast(bounded, e.getI32Type()),
                                 e.i32(4));
  }
  return e.bitOr(e.sub(codes, excess), e.bitAnd(signs, 0x88888888));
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

static Fragment narrow(Emitter &e, const Fragment &source, Type to,
                       Rounding rounding) {
  if (isa<Float8E8M0FNUType>(to))
    return mapElements(e, source, to,
                       [&](Value x) { return encodeE8M0(e, x, rounding); });
  if (rounding == Rounding::toward_zero)
    return mapElements(e, source, to,
                       [&](Value x) { return truncate(e, x, to); });
  if (to.isF32() || (to.getIntOrFloatBitWidth() == 16 && source.size() == 1))
    return mapElements(e, source, to, [&](Value x) -> Value {
      return LLVM::FPTruncOp::create(e, to, x);
    });
  if (isa<Float4E2M1FNType>(to) && !e.target.hasFp4Conversions)
    return packGroups(
        e, source, to, std::min(source.size(), 8u),
        [&](ArrayRef<Value> group) { return encodeE2M1(e, group); });

  // These instructions take the high element first.
  return packGroups(e, source, to, 2, [&](ArrayRef<Value> pair) {
    Value high = pair[1], low = pair[0];
    if (isa<Float4E2M1FNType>(to))
      return e.resize(NVVM::ConvertF32x2ToF4x2Op::create(e, e.getI8Type(), high,
                                                         low,
                                                         /*relu=*/false, to),
                      32);
    if (to.getIntOrFloatBitWidth() == 8)
      return e.resize(NVVM::ConvertF32x2ToF8x2Op::create(
                          e, e.getI16Type(), high, low,
                          NVVM::FPRoundingMode::RN,
                          NVVM::SaturationMode::SATFINITE, /*relu=*/false, to),
                      32);
    StringRef name =
        to.isF16() ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn";
    return e.bitcast(e.intrinsic(name, VectorType::get(2, to), {high, low}),
                     e.getI32Type());
  });
}

static Fragment convert(Emitter &e, Fragment source, Type to,
                        Rounding rounding) {
  while (source.getElementType() != to) {
    Type from = source.getElementType();
    if (from.isF64() && !to.isF32())
      source = mapElements(e, source, e.getF32Type(),
                           [&](Value x) { return roundToOdd(e, x); });
    else if (from.isF64() || (from.isF32() && !to.isF64()))
      source = narrow(e, source, to, rounding);
    else
      source = widen(e, source);
  }
  return source;
}

Fragment lowering::convertFloats(Emitter &e, const Fragment &source,
                                 Type type) {
  return convert(e, source, getElementTypeOrSelf(type),
                 Rounding::to_nearest_even);
}

static Lowered lowerExtension(Emitter &e, arith::ExtFOp op,
                              Operands<arith::ExtFOp> operands) {
  Fragment source(op.getIn().getType(), operands.getIn());
  return convertFloats(e, source, op.getType()).lower(e, op.getType());
}

static Lowered lowerTruncation(Emitter &e, arith::TruncFOp op,
                               Operands<arith::TruncFOp> operands) {
  Type to = getElementTypeOrSelf(op.getType());
  Rounding rounding = op.getRoundingmode().value_or(Rounding::to_nearest_even);
  bool isScale = isa<Float8E8M0FNUType>(to);
  bool isSupported = rounding == Rounding::to_nearest_even ||
                     (rounding == Rounding::upward && isScale) ||
                     (rounding == Rounding::toward_zero &&
                      (isScale || to.getIntOrFloatBitWidth() > 8));
  if (!isSupported)
    return op.emitError() << "cannot round " << stringifyEnum(rounding)
                          << " to " << to;
  Fragment source(op.getIn().getType(), operands.getIn());
  return convert(e, source, to, rounding).lower(e, op.getType());
}

void lowering::populateCastPatterns(Patterns &patterns) {
  patterns.add(lowerExtension, lowerTruncation);
}
