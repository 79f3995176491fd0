//===- PromoteSums.cpp - Add sums of FP8 products in f32 ------------------===//
//
// Ensures: where the tensor cores' FP8 sums are short, no dot has a
// `max_imprecise`, and such a sum holds nothing but FP8 products.
//
//===----------------------------------------------------------------------===//

#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Target/Descriptors.h"

#include "mlir/IR/Matchers.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_PROMOTESUMSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr unsigned fp8Bits = 8;

/// Products of f16 are summed in full.
static Value multiplyAsHalves(ImplicitLocOpBuilder &b, tile::DotOp dot) {
  auto widen = [&](Value factor) -> Value {
    return arith::ExtFOp::create(
        b, tile::withElementType(factor.getType(), b.getF16Type()), factor);
  };
  Value lhs = widen(dot.getLhs());
  return tile::DotOp::create(b, lhs, widen(dot.getRhs()), dot.getAcc());
}

static Value multiplyInPieces(ImplicitLocOpBuilder &b, tile::DotOp dot,
                              int64_t piece) {
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(dot.getType()));
  Value sum = dot.getAcc();
  for (int64_t start = 0; start < dot.getLhs().getType().getDimSize(1);
       start += piece) {
    Value lhs = sliceFactor(b, dot.getLhs(), {1, start, piece});
    Value rhs = sliceFactor(b, dot.getRhs(), {0, start, piece});
    Value product = tile::DotOp::create(b, lhs, rhs, zero);
    sum = matchPattern(sum, m_AnyZeroFloat())
              ? product
              : arith::AddFOp::create(b, sum, product);
  }
  return sum;
}

static void promote(tile::DotOp dot) {
  int64_t most = llvm::bit_floor(dot.getMaxImprecise());
  RankedTensorType lhs = dot.getLhs().getType();
  if (most == 0 || !lhs.getElementType().isFloat(fp8Bits))
    return;
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  int64_t piece = std::min(most, lhs.getDimSize(1));
  dot.replaceAllUsesWith(piece < mmaDepthBits / fp8Bits
                             ? multiplyAsHalves(b, dot)
                             : multiplyInPieces(b, dot, piece));
  dot.erase();
}

/// Beside a large initial value, a short sum would lose the products.
static void addInitialValueAfterwards(AccumulatorChain &chain) {
  Value init = chain.init->get();
  auto dot = dyn_cast<tile::DotOp>(chain.dots.front());
  if (!dot || !getElementTypeOrSelf(dot.getLhs()).isFloat(fp8Bits) ||
      matchPattern(init, m_AnyZeroFloat()))
    return;
  ImplicitLocOpBuilder b(dot.getLoc(), chain.init->getOwner());
  chain.init->set(arith::ConstantOp::create(b, b.getZeroAttr(init.getType())));
  b.setInsertionPointAfterValue(chain.result);
  auto total = arith::AddFOp::create(b, init, chain.result);
  chain.result.replaceAllUsesExcept(total, total);
}

namespace {
struct PromoteSumsPass : tilegpu::impl::PromoteSumsPassBase<PromoteSumsPass> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target || failed(checkPadded(getOperation())))
      return signalPassFailure();
    if (!target->mma.hasShortFp8Sums)
      return;
    getOperation().walk(promote);
    for (AccumulatorChain &chain : AccumulatorChain::findAll(getOperation()))
      addInitialValueAfterwards(chain);
    eraseDeadOps(getOperation());
  }
};
} // namespace
