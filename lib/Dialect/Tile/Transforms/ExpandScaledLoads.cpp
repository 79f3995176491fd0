//===- ExpandScaledLoads.cpp - Load values and scales separately ----------===//
//
// The two loads only belong together if the K offset is a multiple of the
// block. That is proved here where possible, and otherwise checked at run time.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace quartile::tile {
#define GEN_PASS_DEF_EXPANDSCALEDLOADSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

namespace {
/// Proves integers to be multiples of one power of two.
class MultipleProver {
public:
  explicit MultipleProver(int64_t divisor) : divisor(divisor) {}

  bool prove(Value value) {
    if (auto known = results.find(value); known != results.end())
      return known->second;
    // Induction over loops: a value may be assumed while it is being proved.
    results[value] = true;
    size_t assumed = results.size();
    bool holds = isa<BlockArgument>(value)
                     ? proveArgument(cast<BlockArgument>(value))
                     : proveResult(value.getDefiningOp());
    if (!holds) {
      while (results.size() > assumed)
        results.pop_back();
      results[value] = false;
    }
    return holds;
  }

private:
  bool proveAll(ValueRange values) {
    return llvm::all_of(values, [&](Value value) { return prove(value); });
  }

  bool proveArgument(BlockArgument argument) {
    Operation *owner = argument.getOwner()->getParentOp();
    if (auto function = dyn_cast<func::FuncOp>(owner)) {
      auto promise = function.getArgAttrOfType<IntegerAttr>(
          argument.getArgNumber(), kDivisibilityAttr);
      return promise && promise.getInt() % divisor == 0;
    }
    if (auto loop = dyn_cast<scf::WhileOp>(owner)) {
      unsigned index = argument.getArgNumber();
      if (argument.getOwner() == loop.getAfterBody())
        return prove(loop.getConditionOp().getArgs()[index]);
      return proveAll(
          {loop.getInits()[index], loop.getYieldOp().getOperand(index)});
    }
    auto loop = dyn_cast<scf::ForOp>(owner);
    if (!loop)
      return false;
    if (argument == loop.getInductionVar())
      return proveAll({loop.getLowerBound(), loop.getStep()});
    return proveAll({loop.getTiedLoopInit(argument)->get(),
                     loop.getTiedLoopYieldedValue(argument)->get()});
  }

  bool proveResult(Operation *op) {
    APInt constant;
    if (matchPattern(op, m_ConstantInt(&constant)))
      return constant.getSExtValue() % divisor == 0;
    return TypeSwitch<Operation *, bool>(op)
        .Case<arith::AddIOp, arith::SubIOp, arith::RemSIOp, arith::MinSIOp,
              arith::MaxSIOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(
            [&](auto) { return proveAll(op->getOperands()); })
        .Case<arith::MulIOp, arith::AndIOp>(
            [&](auto op) { return prove(op.getRhs()) || prove(op.getLhs()); })
        .Case([&](arith::SelectOp op) {
          return proveAll({op.getTrueValue(), op.getFalseValue()});
        })
        .Case([&](HintOp op) {
          auto promise = op.getDivisibility();
          return (promise && promise->front() % divisor == 0) ||
                 prove(op.getSrc());
        })
        .Default([](Operation *) { return false; });
  }

  int64_t divisor;
  llvm::MapVector<Value, bool> results;
};
} // namespace

/// A value from outside `loop` that is a multiple exactly when `offset` is.
static Value findInvariantResidue(Value offset, scf::ForOp loop,
                                  MultipleProver &prover) {
  if (loop.isDefinedOutsideOfLoop(offset))
    return offset;
  if (offset == loop.getInductionVar() && prover.prove(loop.getStep()))
    return loop.getLowerBound();
  if (auto add = offset.getDefiningOp<arith::AddIOp>())
    for (unsigned side : {0, 1})
      if (prover.prove(add->getOperand(side)))
        return findInvariantResidue(add->getOperand(1 - side), loop, prover);
  return {};
}

static void checkOffset(LoadScaledOp load, int64_t block) {
  MultipleProver prover(block);
  Value offset = load.getOffsets().back();
  if (prover.prove(offset))
    return;

  ImplicitLocOpBuilder b(load.getLoc(), load);
  auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
  Value residue = loop ? findInvariantResidue(offset, loop, prover) : Value();
  if (residue) {
    b.setInsertionPoint(loop);
    offset = residue;
  }
  Value low = arith::AndIOp::create(
      b, offset, arith::ConstantIntOp::create(b, block - 1, 32));
  Value holds = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, low,
                                      arith::ConstantIntOp::create(b, 0, 32));
  if (residue) {
    Value neverRuns =
        arith::CmpIOp::create(b, arith::CmpIPredicate::sge,
                              loop.getLowerBound(), loop.getUpperBound());
    holds = arith::OrIOp::create(b, holds, neverRuns);
  }
  AssertOp::create(b, holds,
                   "the K offset is not a multiple of the block size " +
                       std::to_string(block));
}

/// Whether `scales` are used for nothing but to multiply `values`.
static bool onlyMultiply(Value scales, Value values) {
  return llvm::all_of(scales.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ApplyScaleOp, DotScaledOp, DotMixedOp>(user))
      return use.getOperandNumber() > 0 &&
             user->getOperand(use.getOperandNumber() - 1) == values;
    auto trans = dyn_cast<TransOp>(user);
    return trans && llvm::any_of(values.getUsers(), [&](Operation *other) {
             auto twin = dyn_cast<TransOp>(other);
             return twin && twin.getOrder() == trans.getOrder() &&
                    onlyMultiply(trans, twin);
           });
  });
}

static void expand(LoadScaledOp load) {
  RankedTensorType valueType = load.getValueTile().getType();
  RankedTensorType scaleType = load.getScaleTile().getType();
  int64_t block = valueType.getNumElements() / scaleType.getNumElements();
  checkOffset(load, block);

  ImplicitLocOpBuilder b(load.getLoc(), load);
  SmallVector<Value> offsets(load.getOffsets());
  auto values =
      ViewLoadOp::create(b, load.getValues(), offsets, valueType.getShape());
  offsets.back() = b.createOrFold<arith::DivSIOp>(
      offsets.back(), arith::ConstantIntOp::create(b, block, 32));
  // Values are zero past the edge, so the fill that TMA gives for free will do
  // unless the kernel looks at the scales themselves.
  TypedAttr fill;
  if (isa<FloatType>(scaleType.getElementType()) &&
      !onlyMultiply(load.getScaleTile(), load.getValueTile()))
    fill = b.getFloatAttr(scaleType.getElementType(), 1.0);
  // Reports name a buffer after its load.
  if (auto name = dyn_cast<NameLoc>(load.getScales().getLoc()))
    b.setLoc(NameLoc::get(name.getName(), load.getLoc()));
  auto scales = ViewLoadOp::create(b, load.getScales(), offsets,
                                   scaleType.getShape(), fill);
  values.setUsedAttr(load.getUsedAttr());
  values.setEvictAttr(load.getEvictAttr());
  scales.setEvictAttr(load.getEvictAttr());
  load->replaceAllUsesWith(ValueRange{values, scales});
  load.erase();
}

namespace {
struct ExpandScaledLoads
    : tile::impl::ExpandScaledLoadsPassBase<ExpandScaledLoads> {
  void runOnOperation() override { getOperation().walk(expand); }
};
} // namespace
