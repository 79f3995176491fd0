//===- Casts.cpp - Conversions between floats -----------------------------===//
//
// A conversion widens exactly, one format at a time, until it reaches the
// result's type or f32, and from there rounds once.
//
//===----------------------------------------------------------------------===//

#include "Casts.h"

#include "Rounding.h"
#include "Support/Patterns.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using Rounding = arith::RoundingMode;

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

/// Two of the e4m3 values in `word`, as f16. Their fields move into place, and
/// a multiplication makes up for the other bias, subnormals included.
static Value widenE4M3ByBits(Emitter &e, Value word, unsigned half) {
  Value high = e.permute(word, e.i32(0), half ? 0x3424 : 0x1404);
  Value magnitudes = e.bitAnd(e.lshr(high, 1), 0x3F803F80);
  // Only the code of NaN carries into the top bit of the exponent.
  Value nans = e.bitAnd(e.add(magnitudes, 0x00800080), 0x40004000);
  Value bits = e.bitOr(e.bitOr(magnitudes, nans), e.bitAnd(high, 0x80008000));
  Type pair = VectorType::get(2, e.getF16Type());
  return LLVM::FMulOp::create(e, e.bitcast(bits, pair),
                              e.bitcast(e.i32(0x5C005C00), pair));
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
        e, source, e.getF16Type(), 2, [&](Value word, unsigned half) -> Value {
          if (!e.target.hasFp8Conversions)
            return widenE4M3ByBits(e, word, half);
          Value codes = e.bitcast(e.resize(e.lshr(word, 16 * half), 16),
                                  VectorType::get(2, e.getI8Type()));
          return NVVM::ConvertF8x2ToF16x2Op::create(
              e, VectorType::get(2, e.getF16Type()), codes, /*relu=*/false,
              from);
        });
  // One instruction for each half of a word, where LLVM takes two for the high.
  if (from.isBF16() && source.size() > 1)
    return expandWords(
        e, source, e.getF32Type(), 2, [&](Value word, unsigned half) {
          return half ? e.bitAnd(word, 0xFFFF0000) : e.shl(word, 16);
        });
  Type to = from.isF32() ? e.getF64Type() : e.getF32Type();
  return source.map(e, to, [&](Value element) -> Value {
    if (isa<Float8E8M0FNUType>(from))
      return widenE8M0(e, element);
    return LLVM::FPExtOp::create(e, to, element);
  });
}

//===--- Conversions ------------------------------------------------------===//

static Fragment convert(Emitter &e, Fragment source, Type to,
                        Rounding rounding) {
  while (source.getElementType() != to) {
    Type from = source.getElementType();
    if (from.isF64() || (from.isF32() && !to.isF64()))
      source = roundFloats(e, source, to, rounding);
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
