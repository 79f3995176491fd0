//===- RandomRounding.cpp - Stochastic rounding to FP4 and FP8 ------------===//
//
// A value is scaled so that the subnormals of a wider float line up with those
// of the narrow type. The narrow code then lies in the wide one's upper bits,
// and noise that is added below it carries into it.
//
//===----------------------------------------------------------------------===//

#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/ExtraOps.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

/// Elements `first` and `first + 2` of four, as f16 with e2m1 in their bits 11
/// to 9. Their noise lies in the same bytes of `noise`.
static Value roundPairToE2M1(Emitter &e, ArrayRef<Value> four, Value noise,
                             unsigned first) {
  Type pair = VectorType::get(2, e.getF16Type());
  auto scale = [&](unsigned index) -> Value {
    return LLVM::FMulOp::create(e, four[index], e.f32(0x1p-14f));
  };
  Value halves = e.intrinsic("llvm.nvvm.ff2f16x2.rz", pair,
                             {scale(first + 2), scale(first)});
  // The upper bound also turns NaN into 6.
  Value six = e.i32(0x0E000E00);
  if (e.target.hasSignlessExtremes) {
    halves = e.ptx("min.xorsign.abs.f16x2 $0, $1, $2;", e.getI32Type(),
                   {e.bitcast(halves, e.getI32Type()), six},
                   /*hasEffects=*/false)[0];
  } else {
    halves = LLVM::MinNumOp::create(e, halves, e.bitcast(six, pair));
    halves =
        LLVM::MaxNumOp::create(e, halves, e.bitcast(e.i32(0x8E008E00), pair));
  }
  Value doubled = first ? e.lshr(noise, 7) : e.shl(noise, 1);
  return e.add(e.bitcast(halves, e.getI32Type()),
               e.bitOr(e.bitAnd(doubled, 0x01FE01FE), 0x00010001));
}

static Value roundToE2M1(Emitter &e, ArrayRef<Value> eight,
                         ArrayRef<Value> noise) {
  auto getUpperBytes = [&](unsigned first) {
    Value low = roundPairToE2M1(e, eight.take_front(4), noise[0], first);
    return e.permute(
        low, roundPairToE2M1(e, eight.take_back(4), noise[1], first), 0x7531);
  };
  Value even = getUpperBytes(0), odd = getUpperBytes(1);
  Value magnitudes = e.bitOr(e.bitAnd(e.lshr(even, 1), 0x07070707),
                             e.bitAnd(e.shl(odd, 3), 0x70707070));
  Value signs =
      e.bitOr(e.bitAnd(e.lshr(even, 4), 0x08080808), e.bitAnd(odd, 0x80808080));
  return e.bitOr(magnitudes, signs);
}

static Value roundToE4M3(Emitter &e, ArrayRef<Value> four, Value noise) {
  Value word = e.i32(0);
  for (auto [index, element] : llvm::enumerate(four)) {
    Value magnitude =
        LLVM::MinNumOp::create(e, LLVM::FAbsOp::create(e, element), e.f32(448));
    Value aligned = e.intrinsic("llvm.nvvm.mul.rz.f", e.getF32Type(),
                                {magnitude, e.f32(0x1p-120f)});
    Value byte = e.bitAnd(e.lshr(noise, 8 * index), 0xFF);
    Value sum = e.add(e.bitcast(aligned, e.getI32Type()),
                      e.bitOr(e.shl(byte, 12), 1 << 11));
    Value sign = e.bitAnd(e.lshr(e.bitcast(element, e.getI32Type()), 24), 0x80);
    Value isNaN =
        LLVM::FCmpOp::create(e, LLVM::FCmpPredicate::uno, element, element);
    Value code = e.select(isNaN, e.i32(0x7F), e.bitOr(e.lshr(sum, 20), sign));
    word = e.bitOr(word, e.shl(code, 8 * index));
  }
  return word;
}

/// The instruction takes the highest element first.
static Value roundByHardware(Emitter &e, ArrayRef<Value> four, Value noise,
                             bool isFp4) {
  std::string text = "cvt.rs.satfinite." +
                     std::string(isFp4 ? "e2m1" : "e4m3") +
                     "x4.f32 $0, {$1, $2, $3, $4}, $5;";
  Value codes = e.ptx(text, e.getIntegerType(isFp4 ? 16 : 32),
                      {four[3], four[2], four[1], four[0], noise},
                      /*hasEffects=*/false)[0];
  return e.resize(codes, 32);
}

static Lowered lowerRounding(Emitter &e, tile::RoundRandomOp op,
                             Operands<tile::RoundRandomOp> operands) {
  const LinearLayout &layout = *tilegpu::getLayout(op.getType());
  for (Type type : op->getOperandTypes())
    if (*tilegpu::getLayout(type) != layout)
      return op.emitOpError("needs one layout for its operands and result");
  bool isFp4 = op.getType().getElementTypeBitWidth() == 4;
  bool isNative = op.getHardware() && e.target.hasRandomRounding;

  SmallVector<Value> elements =
      Fragment(op.getSrc().getType(), operands.getSrc()).getElements(e);
  SmallVector<Value> noise =
      Fragment(op.getNoise().getType(), operands.getNoise()).getWords(e);
  unsigned size = elements.size(), perWord = isFp4 ? 8 : 4;
  elements.resize(std::max(size, perWord), e.f32(0));
  noise.resize(elements.size() / 4, e.i32(0));

  SmallVector<Value> words;
  for (unsigned first = 0; first < size; first += perWord) {
    ArrayRef<Value> group = ArrayRef(elements).slice(first, perWord);
    ArrayRef<Value> bytes = ArrayRef(noise).drop_front(first / 4);
    if (!isNative) {
      words.push_back(isFp4 ? roundToE2M1(e, group, bytes)
                            : roundToE4M3(e, group, bytes[0]));
      continue;
    }
    Value word = roundByHardware(e, group.take_front(4), bytes[0], isFp4);
    if (isFp4)
      word = e.bitOr(
          word,
          e.shl(roundByHardware(e, group.take_back(4), bytes[1], isFp4), 16));
    words.push_back(word);
  }
  return Fragment::fromWords(e, op.getType(), size, words)
      .lower(e, op.getType());
}

void lowering::populateRandomRoundingPatterns(Patterns &patterns) {
  patterns.add(lowerRounding);
}
