//===- BlockDot.cpp - FP4 products in packed arithmetic -------------------===//
//
// Twice an e2m1 value is an integer from -12 to 12, so `dp4a` multiplies four
// pairs at once, exactly. Where the hardware converts e2m1, pairs of f16 are
// cheaper, and as exact: a sum of eight products is a multiple of 1/4 up to
// 288, and f16 holds all of those up to 512.
//
//===----------------------------------------------------------------------===//

#include "Casts.h"
#include "Support/Patterns.h"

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
  // Half the table must be in a register. Were it a constant to `ptxas`, that
  // would set one anew for each look-up.
  Value own = NVVM::LaneMaskEqOp::create(e, e.getI32Type());
  Value below = NVVM::LaneMaskLtOp::create(e, e.getI32Type());
  Value low = e.bitOr(e.bitAnd(own, below), 0x03020100);
  auto select = [&](Value word) {
    return e.permute(low, e.i32(0x0C080604), e.lshr(word, 16 * half));
  };
  return {select(codes), select(e.bitXor(codes, 0x88888888))};
}

/// `lhs - rhs` in each byte. The borrowed top bit keeps the bytes apart.
static Value subtractBytes(Emitter &e, Value lhs, Value rhs) {
  return e.bitXor(e.sub(e.bitOr(lhs, 0x80808080), rhs), 0x80808080);
}

static Value dotAsIntegers(Emitter &e, const Fragment &lhs,
                           const Fragment &rhs) {
  auto isSigned =
      e.getAttr<NVVM::DotAccumulateTypeAttr>(NVVM::DotAccumulateType::SIGNED);
  auto bytes = VectorType::get(4, e.getI8Type());
  // The last bit of this float stands for 1/4, so the sums need no conversion.
  Value start = e.bitcast(e.f32(0x1.8p21f), e.getI32Type());
  Value plus = start, minus = start;
  auto accumulate = [&](Value &sum, Value left, Value right) {
    sum = NVVM::DotAccumulate4WayOp::create(
        e, e.getI32Type(), e.bitcast(left, bytes), isSigned,
        e.bitcast(right, bytes), isSigned, sum);
  };
  for (auto [left, right] : llvm::zip(lhs.getWords(e), rhs.getWords(e))) {
    for (unsigned half : {0, 1}) {
      Magnitudes a = lookUp(e, left, half), b = lookUp(e, right, half);
      Value factor = subtractBytes(e, b.positive, b.negative);
      accumulate(plus, a.positive, factor);
      accumulate(minus, a.negative, factor);
    }
  }
  return LLVM::FSubOp::create(e, e.bitcast(plus, e.getF32Type()),
                              e.bitcast(minus, e.getF32Type()));
}

static Value dotAsHalves(Emitter &e, const Fragment &lhs, const Fragment &rhs) {
  constexpr unsigned exactTerms = 8;
  auto getPairs = [&](const Fragment &values) {
    return llvm::map_to_vector(
        convertFloats(e, values, e.getF16Type()).getWords(e), [&](Value word) {
          return e.bitcast(word, VectorType::get(2, e.getF16Type()));
        });
  };
  SmallVector<Value> a = getPairs(lhs), b = getPairs(rhs);
  Value total;
  for (unsigned first = 0; first < a.size(); first += exactTerms) {
    Value sums = LLVM::FMulOp::create(e, a[first], b[first]);
    for (unsigned i = first + 1; i < first + exactTerms; ++i)
      sums = LLVM::FMAOp::create(e, a[i], b[i], sums);
    for (unsigned half : {0, 1}) {
      Value sum = LLVM::FPExtOp::create(
          e, e.getF32Type(),
          LLVM::ExtractElementOp::create(e, sums, e.i32(half)));
      total = total ? LLVM::FAddOp::create(e, total, sum) : sum;
    }
  }
  return total;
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

  auto order = [&](ValueRange values) {
    return reorder(Fragment(op.getLhs().getType(), values), layout, ordered);
  };
  Fragment lhs = order(operands.getLhs()), rhs = order(operands.getRhs());
  auto multiply = e.target.hasFp4Conversions ? dotAsHalves : dotAsIntegers;
  SmallVector<Value> results;
  for (unsigned first = 0; first < lhs.size(); first += block)
    results.push_back(
        multiply(e, lhs.slice(first, block), rhs.slice(first, block)));
  return results;
}

void lowering::populateBlockDotPatterns(Patterns &patterns) {
  patterns.add(lowerBlockDot);
}
