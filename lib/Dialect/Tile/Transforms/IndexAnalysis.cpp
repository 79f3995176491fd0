//===- IndexAnalysis.cpp - Addresses and masks as polynomials -------------===//

#include "IndexAnalysis.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace quartile::tile;

/// Bounds the work on expressions that share subexpressions, and the recursion.
constexpr unsigned kMaxSteps = 600;

/// Narrower integers wrap around in earnest.
static bool isAddressType(Type type) {
  Type element = getElementTypeOrSelf(type);
  return isa<PointerType>(element) || element.isInteger(32) ||
         element.isInteger(64);
}

/// Cuts a position into the bits of each axis.
static SmallVector<ArrayRef<SymbolId>> splitByAxis(ArrayRef<SymbolId> position,
                                                   ArrayRef<int64_t> shape) {
  SmallVector<ArrayRef<SymbolId>> axes;
  for (int64_t extent : shape) {
    axes.push_back(position.take_back(llvm::Log2_64(extent)));
    position = position.drop_back(axes.back().size());
  }
  return axes;
}

/// Where the element at `position` comes from, if `op` only moves elements.
static std::optional<Position> traceElement(Operation *op,
                                            const Position &position) {
  if (isa<ReshapeOp, HintOp>(op))
    return position;
  if (!isa<SplatOp, BroadcastOp, TransOp>(op))
    return std::nullopt;
  auto axes = splitByAxis(position, getShape(op->getResult(0).getType()));
  ArrayRef<int64_t> shape = getShape(op->getOperand(0).getType());
  Position source;
  for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
    size_t image = axis;
    if (auto trans = dyn_cast<TransOp>(op))
      image = llvm::find(trans.getOrder(), axis) - trans.getOrder().begin();
    if (shape[axis] > 1)
      llvm::append_range(source, axes[image]);
  }
  return source;
}

Value quartile::tile::clamp(ImplicitLocOpBuilder &b, Value value, int64_t least,
                            int64_t most) {
  Type type = value.getType();
  value = b.createOrFold<arith::MinSIOp>(
      value, arith::ConstantIntOp::create(b, type, most));
  return b.createOrFold<arith::MaxSIOp>(
      value, arith::ConstantIntOp::create(b, type, least));
}

Position IndexAnalysis::createPosition(int64_t elements) {
  Position position;
  for (; elements > 1; elements /= 2) {
    position.push_back(symbols.size());
    symbols.push_back({Kind::Bit});
  }
  return position;
}

Polynomial IndexAnalysis::getSymbol(const Symbol &symbol) {
  SymbolId id = llvm::find(symbols, symbol) - symbols.begin();
  if (id == symbols.size())
    symbols.push_back(symbol);
  return {{id}, 1};
}

Polynomial IndexAnalysis::evaluate(Value value, const Position &position) {
  if (++steps > kMaxSteps)
    return Polynomial::getUnknown();
  sawWideIntegers |= getElementTypeOrSelf(value).isInteger(64);
  Operation *op = value.getDefiningOp();
  Operation *earlierObstacle = obstacle;
  Polynomial result;
  if (!op)
    result = evaluateArgument(cast<BlockArgument>(value), position);
  else if (isa<scf::ForOp>(op))
    result = evaluateLoopResult(cast<OpResult>(value), position);
  else
    result = evaluateOp(op, position);
  if (result.isKnown())
    return result;
  if (value.getType().isInteger(32) || value.getType().isInteger(64)) {
    obstacle = earlierObstacle;
    return getSymbol(
        {launch.isLaunchValue(value) ? Kind::Launch : Kind::Varying, value});
  }
  if (!obstacle)
    obstacle = op;
  return result;
}

Polynomial IndexAnalysis::evaluateOp(Operation *op, const Position &position) {
  if (op->getNumResults() != 1 || !isAddressType(op->getResult(0).getType()))
    return Polynomial::getUnknown();
  APInt constant;
  if (matchPattern(op, m_ConstantInt(&constant)))
    return constant.getSExtValue();
  if (std::optional<Position> source = traceElement(op, position))
    return evaluate(op->getOperand(0), *source);
  if (auto range = dyn_cast<ArangeOp>(op)) {
    Polynomial sum = range.getStartAttr().getInt();
    for (auto [index, bit] : llvm::enumerate(position))
      sum = sum + Polynomial({bit}, int64_t(1) << index);
    return sum;
  }
  if (isa<arith::ExtSIOp>(op)) {
    Polynomial narrow = evaluate(op->getOperand(0), position);
    if (isInComparison && solving.empty() && narrow.isKnown())
      compared.emplace_back(narrow, 32);
    return narrow;
  }
  if (isa<arith::RemSIOp, arith::SelectOp>(op) && !position.empty())
    return evaluateClamp(op, position);
  if (!isa<AddPtrOp, arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return Polynomial::getUnknown();

  Polynomial lhs = evaluate(op->getOperand(0), position);
  Polynomial rhs = evaluate(op->getOperand(1), position);
  if (isa<arith::MulIOp>(op))
    return lhs * rhs;
  return isa<arith::SubIOp>(op) ? lhs - rhs : lhs + rhs;
}

/// Kernels keep indices inside an array by wrapping or replacing those beyond
/// its end. When the tiles fit the array, none is.
Polynomial IndexAnalysis::evaluateClamp(Operation *op,
                                        const Position &position) {
  if (!solving.empty())
    return Polynomial::getUnknown();
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    if (!isTile(select.getCondition().getType()) ||
        failed(evaluateMask(select.getCondition(), position, assumptions)))
      return Polynomial::getUnknown();
    return evaluate(select.getTrueValue(), position);
  }
  Polynomial index = evaluate(op->getOperand(0), position);
  Polynomial slack = evaluate(op->getOperand(1), position) - index - 1;
  assumptions.append({index, slack});
  return slack.isKnown() ? index : slack;
}

Polynomial IndexAnalysis::evaluateArgument(BlockArgument argument,
                                           const Position &position) {
  Operation *owner = argument.getOwner()->getParentOp();
  if (isa<func::FuncOp>(owner) && isa<PointerType>(argument.getType()))
    return getSymbol({Kind::Base, argument});
  auto loop = dyn_cast<scf::ForOp>(owner);
  if (!loop || loop.getUnsignedCmp() || !isAddressType(argument.getType()))
    return Polynomial::getUnknown();
  Polynomial trip = getSymbol({Kind::Trip, loop.getInductionVar()});
  if (argument == loop.getInductionVar())
    return evaluate(loop.getLowerBound(), {}) +
           trip * evaluate(loop.getStep(), {});

  if (llvm::is_contained(solving, argument))
    return getSymbol({Kind::Carried, argument, position});
  Polynomial step = findStep(loop, argument, position);
  return evaluate(loop.getTiedLoopInit(argument)->get(), position) +
         trip * step;
}

Polynomial IndexAnalysis::evaluateLoopResult(OpResult result,
                                             const Position &position) {
  auto loop = cast<scf::ForOp>(result.getOwner());
  if (loop.getUnsignedCmp() || !isAddressType(result.getType()))
    return Polynomial::getUnknown();
  Polynomial step = findStep(
      loop, loop.getTiedLoopRegionIterArg(loop.getTiedLoopInit(result)),
      position);
  if (!step.isKnown())
    return step;
  Value &trips = tripCounts[loop];
  if (!trips) {
    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    Value one = arith::ConstantIntOp::create(b, loop.getStep().getType(), 1);
    Value end =
        arith::MaxSIOp::create(b, loop.getUpperBound(), loop.getLowerBound());
    Value distance = arith::SubIOp::create(b, end, loop.getLowerBound());
    Value slack = arith::SubIOp::create(b, loop.getStep(), one);
    trips = arith::DivSIOp::create(b, arith::AddIOp::create(b, distance, slack),
                                   loop.getStep());
  }
  Polynomial advance = evaluate(trips, {}) * step;
  return evaluate(loop.getTiedLoopInit(result)->get(), position) + advance;
}

/// What each trip adds to `carried`, if that is always the same.
Polynomial IndexAnalysis::findStep(scf::ForOp loop, BlockArgument carried,
                                   const Position &position) {
  solving.push_back(carried);
  Polynomial next =
      evaluate(loop.getTiedLoopYieldedValue(carried)->get(), position);
  solving.pop_back();
  Polynomial step = next - getSymbol({Kind::Carried, carried, position});
  Polynomial changing = step.getTermsWith([&](SymbolId symbol) {
    return !is(symbol, {Kind::Bit, Kind::Launch}) &&
           !loop.isDefinedOutsideOfLoop(getValue(symbol));
  });
  return changing == 0 ? step : Polynomial::getUnknown();
}

LogicalResult IndexAnalysis::evaluateMask(Value mask, const Position &position,
                                          SmallVectorImpl<Polynomial> &slacks) {
  Operation *op = mask.getDefiningOp();
  if (!op || ++steps > kMaxSteps)
    return failure();
  if (matchPattern(op, m_One()))
    return success();
  if (std::optional<Position> source = traceElement(op, position))
    return evaluateMask(op->getOperand(0), *source, slacks);
  if (auto both = dyn_cast<arith::AndIOp>(op))
    return success(succeeded(evaluateMask(both.getLhs(), position, slacks)) &&
                   succeeded(evaluateMask(both.getRhs(), position, slacks)));

  using enum arith::CmpIPredicate;
  auto comparison = dyn_cast<arith::CmpIOp>(op);
  if (!comparison ||
      !llvm::is_contained({slt, sle, sgt, sge}, comparison.getPredicate()))
    return failure();
  llvm::SaveAndRestore comparing(isInComparison, true);
  Polynomial lesser = evaluate(comparison.getLhs(), position);
  Polynomial greater = evaluate(comparison.getRhs(), position);
  for (const Polynomial &side : {lesser, greater})
    compared.emplace_back(side,
                          getElementBitWidth(comparison.getLhs().getType()));
  if (llvm::is_contained({sgt, sge}, comparison.getPredicate()))
    std::swap(lesser, greater);
  int64_t gap =
      llvm::is_contained({slt, sgt}, comparison.getPredicate()) ? 1 : 0;
  slacks.push_back(greater - lesser - gap);
  return success(slacks.back().isKnown());
}

bool IndexAnalysis::requireExactComparisons() {
  // Half of the 64-bit range leaves room to subtract one side from the other.
  constexpr int64_t mostWide = (int64_t(1) << 62) - 1;
  return llvm::all_of(compared, [&](const auto &entry) {
    const auto &[side, bits] = entry;
    bool hasArithmetic = llvm::any_of(side.getTerms(), [&](const auto &term) {
      return side.getTerms().size() > 1 || term.first.size() > 1 ||
             term.second != 1;
    });
    if (bits == 32 && !hasArithmetic)
      return true;
    return launch.requireWithin(getBounds(side),
                                bits == 32 ? INT32_MAX : mostWide);
  });
}

SmallVector<std::pair<Polynomial, Polynomial>>
IndexAnalysis::groupByCounter(const Polynomial &p) const {
  std::map<Monomial, Polynomial> strides;
  for (const auto &[monomial, coefficient] : p.getTerms()) {
    Monomial counter;
    Monomial unit;
    for (SymbolId symbol : monomial)
      (is(symbol, Kind::Launch) ? unit : counter).push_back(symbol);
    strides[counter] = strides[counter] + Polynomial(unit, coefficient);
  }
  return llvm::map_to_vector(strides, [](const auto &entry) {
    return std::pair(Polynomial(entry.first, 1), entry.second);
  });
}

Bounds IndexAnalysis::getBounds(SymbolId symbol) {
  if (is(symbol, Kind::Bit))
    return {launch.getConstant(0), launch.getConstant(1)};
  if (is(symbol, Kind::Trip))
    return launch.getTripBounds(scf::getForInductionVarOwner(getValue(symbol)));
  return launch.getBounds(getValue(symbol));
}

Bounds IndexAnalysis::getBounds(const Polynomial &p) {
  if (!p.isKnown())
    return {};
  Polynomial varying = getTermsWith(p, {Kind::Bit, Kind::Trip, Kind::Varying});
  Value fixed =
      emit(launch.getBuilder(), p - varying, launch.getBuilder().getI64Type());
  Bounds sum = {fixed, fixed};
  for (const auto &[monomial, coefficient] : varying.getTerms()) {
    Bounds term = getBounds(monomial.front());
    for (SymbolId symbol : llvm::drop_begin(monomial))
      term = launch.multiply(term, getBounds(symbol));
    if (coefficient < 0)
      std::swap(term.lower, term.upper);
    Value factor = launch.getConstant(coefficient);
    sum.lower = launch.apply<arith::AddIOp>(
        sum.lower, launch.apply<arith::MulIOp>(term.lower, factor));
    sum.upper = launch.apply<arith::AddIOp>(
        sum.upper, launch.apply<arith::MulIOp>(term.upper, factor));
  }
  return sum;
}

static Value resize(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (type.isInteger(64))
    return b.createOrFold<arith::ExtSIOp>(type, value);
  return b.createOrFold<arith::TruncIOp>(type, value);
}

/// The trips that `loop` has finished, times as much of `coefficient` as saves
/// a division. Leaves the rest in `coefficient`.
static Value emitTrip(ImplicitLocOpBuilder &b, scf::ForOp loop, Type type,
                      int64_t &coefficient) {
  // The distance may need the sign bit of the counter's type.
  if (!type.isInteger(64))
    type = loop.getStep().getType();
  Value distance =
      b.createOrFold<arith::SubIOp>(resize(b, loop.getInductionVar(), type),
                                    resize(b, loop.getLowerBound(), type));
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  if (!step || *step <= 0 || coefficient % *step != 0)
    return b.createOrFold<arith::DivUIOp>(distance,
                                          resize(b, loop.getStep(), type));
  coefficient /= *step;
  return distance;
}

Value IndexAnalysis::emit(ImplicitLocOpBuilder &b, const Polynomial &p,
                          Type type) {
  auto constant = [&](int64_t value) {
    return resize(b, arith::ConstantIntOp::create(b, value, 64), type);
  };
  Value sum = constant(0);
  for (const auto &term : p.getTerms()) {
    int64_t coefficient = term.second;
    Value product = constant(1);
    for (SymbolId symbol : term.first) {
      Value factor = getValue(symbol);
      if (is(symbol, Kind::Launch))
        factor = launch.hoist(factor);
      else if (is(symbol, Kind::Trip))
        factor = emitTrip(b, scf::getForInductionVarOwner(factor), type,
                          coefficient);
      product = b.createOrFold<arith::MulIOp>(resize(b, factor, type), product);
    }
    product = b.createOrFold<arith::MulIOp>(product, constant(coefficient));
    sum = b.createOrFold<arith::AddIOp>(product, sum);
  }
  return sum;
}

Value IndexAnalysis::emitPointer(const Polynomial &p) {
  ImplicitLocOpBuilder &b = launch.getBuilder();
  Polynomial base = getTermsWith(p, Kind::Base);
  return b.createOrFold<AddPtrOp>(
      getValue(base.getTerms().begin()->first.front()),
      emit(b, p - base, b.getI64Type()));
}
