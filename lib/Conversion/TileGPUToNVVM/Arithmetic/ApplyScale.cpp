//===- ApplyScale.cpp - Decode block-scaled values ------------------------===//
//
// A value times its scale is exact in f32. So where both factors are exact in
// the result's type, one multiplication in that type rounds the same way, and
// handles two elements at once.
//
//===----------------------------------------------------------------------===//

#include "Casts.h"
#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

/// What `relabelAsE4M3` divides by. The largest scale times this is still an
/// f16.
static constexpr double relabelGain = 64;

/// Moves the fields of each e2m1 code to their places in an e4m3 code, whose
/// bias is larger. Subnormals line up, so this is exact.
static Fragment relabelAsE4M3(Emitter &e, const Fragment &values) {
  auto merge = [&](Value signs, Value magnitudes) {
    return e.bitOr(e.bitAnd(signs, 0x80808080),
                   e.bitAnd(magnitudes, 0x1C1C1C1C));
  };
  SmallVector<Value> words;
  for (Value word : values.getWords(e)) {
    words.push_back(merge(e.shl(word, 4), e.shl(word, 2)));
    words.push_back(merge(word, e.lshr(word, 2)));
  }
  // The even elements of a word came first, then the odd ones.
  return Fragment::fromWords(e, e.getType<Float8E4M3FNType>(), 4 * words.size(),
                             words)
      .gather(values.size(),
              [](unsigned i) { return i / 8 * 8 + i % 2 * 4 + i % 8 / 2; });
}

/// Looks up the high and the low byte of each e2m1 magnitude as a bf16.
static Fragment lookUpBF16(Emitter &e, const Fragment &values) {
  SmallVector<Value> words;
  for (Value word : values.getWords(e)) {
    for (unsigned half : {0, 1}) {
      Value codes = e.lshr(e.bitAnd(word, 0x77777777), 16 * half);
      Value signs = e.permute(e.shl(word, 4), word, half ? 0x7362 : 0x5140);
      Value low = e.permute(e.i32(0xC0800000), e.i32(0xC0804000), codes);
      Value high =
          e.bitOr(e.permute(e.i32(0x3F3F3F00), e.i32(0x40404040), codes),
                  e.bitAnd(signs, 0x80808080));
      words.append(
          {e.permute(low, high, 0x5140), e.permute(low, high, 0x7362)});
    }
  }
  return Fragment::fromWords(e, e.getBF16Type(), values.size(), words);
}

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

/// The order of `from` in which `relabelAsE4M3` leaves its bytes, if that pairs
/// them as `to` does. Otherwise `from` itself.
static LinearLayout getWideningOrder(const LinearLayout &from,
                                     const LinearLayout &to) {
  SmallVector<uint32_t> bases(from.getBases(Dim::Register));
  if (bases.size() >= 3 && bases[1] == to.getBases(Dim::Register).front())
    std::rotate(bases.begin(), bases.begin() + 1, bases.begin() + 3);
  return LinearLayout(from).setBases(Dim::Register, bases);
}

static Lowered lowerApplyScale(Emitter &e, tile::ApplyScaleOp op,
                               Operands<tile::ApplyScaleOp> operands) {
  const LinearLayout &layout = *tilegpu::getLayout(op.getType());
  const LinearLayout &scaleLayout =
      *tilegpu::getLayout(op.getScales().getType());
  LinearLayout valueLayout = *tilegpu::getLayout(op.getValues().getType());
  unsigned axis = op.getBlockAxis();
  int64_t block = op.getBlockSize();
  for (Dim dim : {Dim::Lane, Dim::Warp})
    if (valueLayout.getBases(dim) != layout.getBases(dim) ||
        scaleLayout.getBases(dim) != layout.coarsen(axis, block).getBases(dim))
      return op.emitOpError(
          "needs its values and scales in the threads that hold the result");

  Fragment values(op.getValues().getType(), operands.getValues());
  Fragment scales(op.getScales().getType(), operands.getScales());
  Type type = op.getType().getElementType();
  if (type.isF16() && isa<Float8E8M0FNUType>(scales.getElementType()))
    type = e.getF32Type();
  scales = convertFloats(e, scales, type);

  bool isFp4 = isa<Float4E2M1FNType>(values.getElementType());
  if (isFp4 && type.isBF16()) {
    values = lookUpBF16(e, values);
  } else if (isFp4 && type.isF16() && !e.target.hasFp4Conversions) {
    LinearLayout order = getWideningOrder(valueLayout, layout);
    values = reorder(relabelAsE4M3(e, values), valueLayout, order);
    valueLayout = order;
    Value gain =
        LLVM::ConstantOp::create(e, type, e.getFloatAttr(type, relabelGain));
    scales = multiply(
        e, scales,
        Fragment::fromElements(type, SmallVector<Value>(scales.size(), gain)));
  }
  values = reorder(convertFloats(e, values, type), valueLayout, layout);
  // Whole elements, because a packed multiplication repeats one for free.
  scales = Fragment::fromElements(type, scales.getElements(e));
  scales = scales.gather(values.size(), [&](unsigned index) {
    SmallVector<int64_t> coordinates =
        layout.getCoordinates(layout.apply(Dim::Register, index));
    coordinates[axis] /= block;
    return getRegister(scaleLayout, scaleLayout.getElement(coordinates));
  });
  return convertFloats(e, multiply(e, values, scales), op.getType())
      .lower(e, op.getType());
}

void lowering::populateApplyScalePatterns(Patterns &patterns) {
  patterns.add(lowerApplyScale);
}
