//===- FormScaledDots.cpp - Recognise block-scaled products ---------------===//
//
// A kernel that dequantises both operands and multiplies them asks for what the
// block-scaled MMA computes, provided that dequantising rounds nothing.
//
// Requires: both operands are NVFP4, with blocks along K, and pass through no
// float of less than 16 bits.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

namespace quartile::tile {
#define GEN_PASS_DEF_FORMSCALEDDOTSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

namespace {
/// An operand of a dot that is a dequantised tile, perhaps transposed.
struct Dequantized {
  ApplyScaleOp source;
  bool transposed = false;

  Value orient(ImplicitLocOpBuilder &b, Value matrix) const {
    if (!transposed)
      return matrix;
    return b.createOrFold<TransOp>(matrix, ArrayRef<int32_t>{1, 0});
  }
};
} // namespace

/// An NVFP4 product has six significant bits and lies within 2^-10 and 2688, so
/// it survives any float of 16 bits or more.
static std::optional<Dequantized> matchExactOperand(Value operand,
                                                    unsigned contractedAxis) {
  bool transposed = false;
  while (isa_and_present<TransOp, arith::ExtFOp, arith::TruncFOp>(
      operand.getDefiningOp())) {
    if (getElementBitWidth(operand.getType()) < 16)
      return std::nullopt;
    if (auto trans = operand.getDefiningOp<TransOp>())
      transposed ^= trans.getOrder().front() == 1;
    operand = operand.getDefiningOp()->getOperand(0);
  }
  auto source = operand.getDefiningOp<ApplyScaleOp>();
  if (!source || source.hasCodedScales() || source.getGain() != 0 ||
      source.getBlockAxis() !=
          (transposed ? 1 - contractedAxis : contractedAxis) ||
      getScaledFormat(getElementTypeOrSelf(source.getValues()),
                      getElementTypeOrSelf(source.getScales()),
                      source.getBlockSize()) != ScaledFormat::NVFP4)
    return std::nullopt;
  return Dequantized{source, transposed};
}

static void formScaledDot(DotOp dot) {
  std::optional<Dequantized> lhs = matchExactOperand(dot.getLhs(), 1);
  std::optional<Dequantized> rhs = matchExactOperand(dot.getRhs(), 0);
  if (!lhs || !rhs)
    return;
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  SmallVector<Value> operands = {lhs->orient(b, lhs->source.getValues()),
                                 lhs->orient(b, lhs->source.getScales()),
                                 rhs->orient(b, rhs->source.getValues()),
                                 rhs->orient(b, rhs->source.getScales()),
                                 dot.getAcc()};
  dot->replaceAllUsesWith(DotScaledOp::create(b, dot.getType(), operands));
  dot.erase();
}

namespace {
struct FormScaledDots : tile::impl::FormScaledDotsPassBase<FormScaledDots> {
  void runOnOperation() override { getOperation().walk(formScaledDot); }
};
} // namespace
