//===- BlockDot.cpp - FP4 products as integers ----------------------------===//
//
// Twice an e2m1 value is an integer from -12 to 12, so `dp4a` multiplies four
// pairs at once, exactly.
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

namespace {
/// Four doubled values as bytes, split by sign: each is zero in one word.
struct Magnitudes {
  Value positive;
  Value negative;
};
} // namespace

/// A code selects its magnitude from a table. To `prmt` its sign bit means
/// "spread the top bit of that byte", which gives zero.
static Magnitudes lookUp(Emitter &e, Value codes, unsigned half) {
  auto select = [&](Value word) {
    return e.permute(e.i32(0x03020100), e.i32(0x0C080604),
                     e.lshr(word, 16 * half));
  };
  return {select(codes), select(e.bitXor(codes, 0x88888888))};
}

/// `lhs - rhs` in each byte. The borrowed top bit keeps the bytes apart.
static Value subtractBytes(Emitter &e, Value lhs, Value rhs) {
  return e.bitXor(e.sub(e.bitOr(lhs, 0x80808080), rhs), 0x80808080);
}

static Lowered lowerBlockDot(Emitter &e, tilegpu::BlockDotOp op,
                             Operands<tilegpu::BlockDotOp> operands) {
  const LinearLayout &layout = *tilegpu::getLayout(op.getLhs().getType());
  const LinearLayout &sums = *tilegpu::getLayout(op.getType());
  int64_t block = op.getBlockSize();
  LinearLayout ordered = layout;
  ordered.setBases(Dim::Register, {}).appendSteps(Dim::Register, 1, 1, block);
  for (uint32_t basis : sums.getBases(Dim::Register))
    ordered.append(Dim::Register, basis * block);
  if (sums != layout.coarsen(1, block) ||
      ordered.getSize(Dim::Register) != layout.getSize(Dim::Register))
    return op.emitOpError("needs each block in the thread that holds its sum");

  auto getWords = [&](ValueRange values) {
    return reorder(Fragment(op.getLhs().getType(), values), layout, ordered)
        .getWords(e);
  };
  SmallVector<Value> lhs = getWords(operands.getLhs()),
                     rhs = getWords(operands.getRhs());
  auto isSigned =
      e.getAttr<NVVM::DotAccumulateTypeAttr>(NVVM::DotAccumulateType::SIGNED);
  auto accumulate = [&](Value left, Value right, Value sum) -> Value {
    auto bytes = VectorType::get(4, e.getI8Type());
    return NVVM::DotAccumulate4WayOp::create(
        e, e.getI32Type(), e.bitcast(left, bytes), isSigned,
        e.bitcast(right, bytes), isSigned, sum);
  };

  SmallVector<Value> results;
  for (size_t first = 0; first < lhs.size(); first += block / 8) {
    Value sum = e.i32(0);
    for (size_t word = first; word < first + block / 8; ++word) {
      for (unsigned half : {0, 1}) {
        Magnitudes a = lookUp(e, lhs[word], half),
                   b = lookUp(e, rhs[word], half);
        sum = accumulate(a.positive, subtractBytes(e, b.positive, b.negative),
                         sum);
        sum = accumulate(a.negative, subtractBytes(e, b.negative, b.positive),
                         sum);
      }
    }
    results.push_back(LLVM::FMulOp::create(
        e, LLVM::SIToFPOp::create(e, e.getF32Type(), sum), e.f32(0.25)));
  }
  return results;
}

void lowering::populateBlockDotPatterns(Patterns &patterns) {
  patterns.add(lowerBlockDot);
}
