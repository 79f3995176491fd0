//===- SinkScales.cpp - Apply invariant factors after the loop ------------===//
//
// Global scales make each step of a K loop `acc + dot(a, b, 0) * g`, which
// would take every partial product out of the tensor core. If the loop does
// nothing with `acc` but add to it, each such term moves to an accumulator of
// its own that starts at zero, and is scaled and added after the loop. Neither
// the initial value nor the other terms are ever scaled.
//
// Requires: the dot is block-scaled, for which the language says that such a
// factor applies to the sum. Or else both orders agree on infinities and NaN:
// see `keepsSpecialValues`. A loop of no trips scales by one.
//
//===----------------------------------------------------------------------===//

#include "Dots.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

namespace quartile::tile {
#define GEN_PASS_DEF_SINKSCALESPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

namespace {
/// `sum = rest + dot * factors...`
struct ScaledTerm {
  arith::AddFOp sum;
  unsigned restOperand;
  Operation *dot;
  SmallVector<Value, 2> factors;
};
} // namespace

static bool isFiniteConstant(Value factor) {
  APFloat number(0.0f);
  return matchPattern(factor, m_ConstantFloat(&number)) && number.isFinite();
}

/// A sum of f16 products cannot overflow before it is scaled, as one of wider
/// floats can. An infinite factor would make NaN of products of both signs.
static bool keepsSpecialValues(DotOp dot, ArrayRef<Value> factors) {
  return getElementTypeOrSelf(dot.getLhs()).isF16() &&
         llvm::all_of(factors, isFiniteConstant);
}

/// Whether a factor of `dot` is a block-scaled tile that was decoded to FP8.
static bool isBlockScaled(DotOp dot) {
  return llvm::any_of(dot->getOperands().take_front(2), [](Value factor) {
    while (auto trans = factor.getDefiningOp<TransOp>())
      factor = trans.getSrc();
    return factor.getDefiningOp<ApplyScaleOp>() &&
           getElementBitWidth(factor.getType()) == 8;
  });
}

static std::optional<ScaledTerm> matchTerm(scf::ForOp loop, OpOperand &rest) {
  auto sum = dyn_cast<arith::AddFOp>(rest.getOwner());
  if (!sum)
    return std::nullopt;
  SmallVector<Value, 2> factors;
  Value term = sum->getOperand(1 - rest.getOperandNumber());
  while (auto product = term.getDefiningOp<arith::MulFOp>()) {
    unsigned side = loop.isDefinedOutsideOfLoop(product.getRhs()) ? 1 : 0;
    if (!term.hasOneUse() ||
        !loop.isDefinedOutsideOfLoop(product->getOperand(side)))
      return std::nullopt;
    factors.insert(factors.begin(), product->getOperand(side));
    term = product->getOperand(1 - side);
  }
  Operation *dot = matchBareProduct(term, loop.getBody());
  if (!dot || factors.empty())
    return std::nullopt;
  if (auto plain = dyn_cast<DotOp>(dot);
      plain && !isBlockScaled(plain) && !keepsSpecialValues(plain, factors))
    return std::nullopt;
  return ScaledTerm{sum, rest.getOperandNumber(), dot, factors};
}

/// The scaled terms added to `carried`; none if the loop looks at the sum.
static SmallVector<ScaledTerm> findTerms(scf::ForOp loop,
                                         BlockArgument carried) {
  SmallVector<ScaledTerm> terms;
  for (Value sum = carried; sum.hasOneUse();) {
    OpOperand &use = *sum.use_begin();
    Operation *user = use.getOwner();
    if (&use == loop.getTiedLoopYieldedValue(carried))
      return terms;
    if (user->getBlock() != loop.getBody() ||
        !(isa<arith::AddFOp>(user) || &use == getAccumulator(user)))
      break;
    if (std::optional<ScaledTerm> term = matchTerm(loop, use))
      terms.push_back(*term);
    sum = user->getResult(0);
  }
  return {};
}

/// Takes `term` out of its sum, which leaves its dot without a use.
static void detach(ScaledTerm &term) {
  Value scaled = term.sum->getOperand(1 - term.restOperand);
  term.sum.replaceAllUsesWith(term.sum->getOperand(term.restOperand));
  term.sum.erase();
  for (Value factor : llvm::reverse(term.factors)) {
    Operation *product = scaled.getDefiningOp();
    scaled = product->getOperand(product->getOperand(1) == factor ? 0 : 1);
    product->erase();
  }
}

/// `factor`, or one after no trips: zero times an infinite factor is NaN.
static Value useIfLoopRuns(OpBuilder &builder, scf::ForOp loop, Value factor) {
  if (isFiniteConstant(factor))
    return factor;
  ImplicitLocOpBuilder b(factor.getLoc(), builder);
  Value runs = b.createOrFold<arith::CmpIOp>(
      loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                            : arith::CmpIPredicate::slt,
      loop.getLowerBound(), loop.getUpperBound());
  Value one = arith::ConstantOp::create(b, b.getOneAttr(factor.getType()));
  return b.createOrFold<arith::SelectOp>(runs, factor, one);
}

/// Sinks `terms` of result `index`, which all have the same factors.
static scf::ForOp sink(scf::ForOp loop, unsigned index,
                       MutableArrayRef<ScaledTerm> terms) {
  llvm::for_each(terms, detach);
  llvm::sort(terms, [](const ScaledTerm &a, const ScaledTerm &b) {
    return a.dot->isBeforeInBlock(b.dot);
  });

  IRRewriter rewriter(loop);
  Location loc = terms.front().dot->getLoc();
  Type type = loop.getResult(index).getType();
  Value zero =
      arith::ConstantOp::create(rewriter, loc, rewriter.getZeroAttr(type));
  auto chainDots = [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
    Value sum = carried.front();
    for (ScaledTerm &term : terms) {
      getAccumulator(term.dot)->set(sum);
      sum = term.dot->getResult(0);
    }
    return SmallVector<Value>{sum};
  };
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, zero, /*replaceInitOperandUsesInLoop=*/false, chainDots));

  rewriter.setInsertionPointAfter(loop);
  Value total = loop.getResults().back();
  for (Value factor : terms.front().factors)
    total = arith::MulFOp::create(rewriter, loc, total,
                                  useIfLoopRuns(rewriter, loop, factor));
  Value rest = loop.getResult(index);
  bool restIsZero =
      loop.getYieldedValues()[index] == loop.getRegionIterArg(index) &&
      matchPattern(loop.getInitArgs()[index], m_AnyZeroFloat());
  if (!restIsZero)
    total = arith::AddFOp::create(rewriter, loc, rest, total);
  rest.replaceAllUsesExcept(total, total.getDefiningOp());
  return loop;
}

static void sinkScales(scf::ForOp loop) {
  for (unsigned index : llvm::seq(loop.getNumResults())) {
    while (true) {
      SmallVector<ScaledTerm> terms =
          findTerms(loop, loop.getRegionIterArg(index));
      if (terms.empty())
        break;
      SmallVector<Value, 2> factors = terms.front().factors;
      llvm::erase_if(terms, [&](const ScaledTerm &term) {
        return term.factors != factors;
      });
      loop = sink(loop, index, terms);
    }
  }
}

namespace {
struct SinkScales : tile::impl::SinkScalesPassBase<SinkScales> {
  void runOnOperation() override { getOperation().walk(sinkScales); }
};
} // namespace
