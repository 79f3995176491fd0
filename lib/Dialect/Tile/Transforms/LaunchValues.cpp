//===- LaunchValues.cpp - What the host can know before a launch ----------===//

#include "LaunchValues.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace quartile::tile;

/// The launcher evaluates each expression as a tree, so they stay shallow.
constexpr unsigned kMaxDepth = 16;

/// The launcher sees overflow, but folding constants hides it.
constexpr unsigned kMaxConstantBits = 48;

LaunchValues::LaunchValues(Operation *user, StringRef fallback)
    : function(user->getParentOfType<func::FuncOp>()), fallback(fallback),
      builder(ImplicitLocOpBuilder::atBlockBegin(user->getLoc(),
                                                 &function.front())) {}

bool LaunchValues::isLaunchValue(Value value) {
  if (!value.getType().isInteger(32) && !value.getType().isInteger(64))
    return false;
  Operation *op = value.getDefiningOp();
  if (!op)
    return value.getParentBlock() == &function.front();
  if (auto found = launchValues.find(value); found != launchValues.end())
    return found->second;
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return llvm::isInt<kMaxConstantBits>(*constant);
  // A division that a branch protects cannot move to the top.
  if (!isSpeculatable(op) && op->getBlock() != &function.front())
    return false;
  llvm::SaveAndRestore nested(depth, depth + 1);
  bool holds = depth < 2 * kMaxDepth &&
               isa<arith::AddIOp, arith::DivSIOp, arith::ExtSIOp,
                   arith::MaxSIOp, arith::MinSIOp, arith::MulIOp, arith::SubIOp,
                   arith::TruncIOp, HintOp, NumProgramsOp>(op) &&
               llvm::all_of(
                   op->getOperands(),
                   [&](Value operand) { return isLaunchValue(operand); });
  return launchValues[value] = holds;
}

Value LaunchValues::hoist(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || hoisted.contains(value))
    return hoisted.lookupOrDefault(value);
  for (Value operand : op->getOperands())
    hoist(operand);
  if (auto hint = dyn_cast<HintOp>(op))
    hoisted.map(value, hoist(hint.getSrc()));
  else
    builder.clone(*op, hoisted);
  return hoisted.lookup(value);
}

Value LaunchValues::getConstant(int64_t value) {
  return arith::ConstantIntOp::create(builder, value, 64);
}

Bounds LaunchValues::getBounds(Value value) {
  if (auto found = bounds.find(value); found != bounds.end())
    return found->second;
  llvm::SaveAndRestore nested(depth, depth + 1);
  Bounds result = depth < kMaxDepth ? computeBounds(value) : Bounds();
  return bounds[value] = result;
}

Bounds LaunchValues::computeBounds(Value value) {
  if (isLaunchValue(value)) {
    Value exact = hoist(value);
    if (!exact.getType().isInteger(64))
      exact = builder.createOrFold<arith::ExtSIOp>(builder.getI64Type(), exact);
    return {exact, exact};
  }
  if (auto id = value.getDefiningOp<ProgramIdOp>()) {
    Value count = getBounds(NumProgramsOp::create(builder, id.getAxis())).upper;
    return {getConstant(0), apply<arith::SubIOp>(count, getConstant(1))};
  }
  if (scf::ForOp loop = scf::getForInductionVarOwner(value);
      loop && !loop.getUnsignedCmp())
    return {getBounds(loop.getLowerBound()).lower,
            apply<arith::SubIOp>(getBounds(loop.getUpperBound()).upper,
                                 getConstant(1))};
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::ExtSIOp, HintOp>(op))
    return getBounds(op->getOperand(0));
  if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                      arith::DivSIOp, arith::RemSIOp, arith::MinSIOp,
                      arith::MaxSIOp, arith::SelectOp>(op))
    return boundArithmetic(op);
  return {};
}

Bounds LaunchValues::boundArithmetic(Operation *op) {
  Bounds a = getBounds(op->getOperand(op->getNumOperands() - 2));
  Bounds b = getBounds(op->getOperands().back());
  if (isa<arith::AddIOp>(op))
    return {apply<arith::AddIOp>(a.lower, b.lower),
            apply<arith::AddIOp>(a.upper, b.upper)};
  if (isa<arith::SubIOp>(op))
    return {apply<arith::SubIOp>(a.lower, b.upper),
            apply<arith::SubIOp>(a.upper, b.lower)};
  if (isa<arith::MulIOp>(op))
    return multiply(a, b);
  if (isa<arith::MinSIOp>(op))
    return {apply<arith::MinSIOp>(a.lower, b.lower),
            tighten<arith::MinSIOp>(a.upper, b.upper)};
  if (isa<arith::MaxSIOp>(op))
    return {tighten<arith::MaxSIOp>(a.lower, b.lower),
            apply<arith::MaxSIOp>(a.upper, b.upper)};
  if (isa<arith::SelectOp>(op))
    return {apply<arith::MinSIOp>(a.lower, b.lower),
            apply<arith::MaxSIOp>(a.upper, b.upper)};

  if (!requireAtLeast(a.lower, 0) || !requireAtLeast(b.lower, 1))
    return {};
  if (isa<arith::DivSIOp>(op))
    return {getConstant(0), divide(a.upper, b.lower)};
  Value largestRemainder = apply<arith::SubIOp>(b.upper, getConstant(1));
  return {getConstant(0), tighten<arith::MinSIOp>(a.upper, largestRemainder)};
}

/// A condition makes the divisor positive, but may be checked after this.
Value LaunchValues::divide(Value dividend, Value divisor) {
  return apply<arith::DivSIOp>(dividend,
                               apply<arith::MaxSIOp>(divisor, getConstant(1)));
}

Bounds LaunchValues::getTripBounds(scf::ForOp loop) {
  Bounds counter = getBounds(loop.getInductionVar());
  return {getConstant(0),
          divide(apply<arith::SubIOp>(counter.upper, counter.lower),
                 getBounds(loop.getStep()).lower)};
}

Bounds LaunchValues::multiply(Bounds lhs, Bounds rhs) {
  if (!requireAtLeast(lhs.lower, 0) || !requireAtLeast(rhs.lower, 0))
    return {};
  return {apply<arith::MulIOp>(lhs.lower, rhs.lower),
          apply<arith::MulIOp>(lhs.upper, rhs.upper)};
}

bool LaunchValues::requireAtLeast(Value value, int64_t least) {
  if (!value)
    return false;
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant >= least;
  conditions.push_back(apply<arith::SubIOp>(value, getConstant(least)));
  return true;
}

bool LaunchValues::requireAtMost(Value value, int64_t most) {
  return requireAtLeast(apply<arith::SubIOp>(getConstant(most), value), 0);
}

bool LaunchValues::requireEqual(Value value, int64_t constant) {
  return requireAtLeast(value, constant) && requireAtMost(value, constant);
}

bool LaunchValues::requireWithin(Bounds bounds, int64_t most) {
  return (!bounds.lower || requireAtLeast(bounds.lower, -most)) &&
         (!bounds.upper || requireAtMost(bounds.upper, most));
}

LogicalResult LaunchValues::commit() {
  if (!conditions.empty() && isFallbackVariant())
    return failure();
  for (Value condition : conditions)
    RequireNonNegativeOp::create(builder, condition);
  conditions.clear();
  return success();
}
