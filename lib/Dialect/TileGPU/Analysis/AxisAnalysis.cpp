//===- AxisAnalysis.cpp - Runs and alignment in integers ------------------===//
//
// One rule for each op, applied in program order. A loop starts from what is
// known of its initial values, and weakens that until a trip preserves it.
//
// Requires: hints are true, and the signed arithmetic of offsets does not
// overflow. Other integers may wrap around.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

using Axis = AxisInfo::Axis;

static int64_t getLowestBit(int64_t value) {
  return int64_t{1} << llvm::countr_zero<uint64_t>(value |
                                                   AxisInfo::maxDivisibility);
}

static int64_t multiplyDivisors(int64_t lhs, int64_t rhs) {
  return std::min(lhs * rhs, AxisInfo::maxDivisibility);
}

int64_t AxisInfo::getDivisibility(unsigned axis, int64_t run) const {
  const Axis &known = axes[axis];
  return run >= known.contiguity ? known.divisibility
                                 : std::min(known.divisibility, run * unit);
}

int64_t AxisInfo::getDivisibility() const {
  int64_t divisibility = 1;
  for (unsigned axis = 0; axis < axes.size(); ++axis)
    divisibility = std::max(divisibility, getDivisibility(axis, 1));
  return divisibility;
}

static SmallVector<int64_t> getExtents(Type type) {
  ArrayRef<int64_t> shape = tile::getShape(type);
  return shape.empty() ? SmallVector<int64_t>{1} : SmallVector<int64_t>(shape);
}

/// What holds of any value of `type`: pointers are aligned to their element.
static AxisInfo getUnknown(Type type) {
  AxisInfo info;
  if (auto pointer = dyn_cast<tile::PointerType>(getElementTypeOrSelf(type)))
    info.unit =
        llvm::divideCeil(tile::getElementBitWidth(pointer.getPointeeType()), 8);
  info.axes.assign(getExtents(type).size(), {1, info.unit, 1});
  return info;
}

static void raiseDivisibility(AxisInfo &info, int64_t divisibility) {
  for (Axis &axis : info.axes)
    axis.divisibility = std::max(axis.divisibility, divisibility);
}

/// What holds of either value, if the choice is the same in runs of `choice`.
static AxisInfo getEither(const AxisInfo &lhs, const AxisInfo &rhs,
                          const AxisInfo *choice = nullptr) {
  AxisInfo result = lhs;
  for (auto [index, axis] : llvm::enumerate(result.axes)) {
    int64_t limit = choice ? choice->axes[index].constancy : INT64_MAX;
    int64_t run =
        std::min({axis.contiguity, rhs.axes[index].contiguity, limit});
    axis = {run,
            std::min(lhs.getDivisibility(index, run),
                     rhs.getDivisibility(index, run)),
            std::min({axis.constancy, rhs.axes[index].constancy, limit})};
  }
  if (lhs.constant != rhs.constant)
    result.constant.reset();
  result.isNonNegative &= rhs.isNonNegative;
  return result;
}

/// The runs in which `counter` counts up from a multiple of the run's length,
/// while `bound` stays at one such multiple.
static int64_t getAlignedRun(const AxisInfo &counter, const AxisInfo &bound,
                             unsigned axis) {
  return std::min({counter.axes[axis].contiguity,
                   counter.axes[axis].divisibility, bound.axes[axis].constancy,
                   bound.getDivisibility()});
}

/// Whether `index` is known not to have wrapped around: it is an `arange`, or
/// part of an offset, whose signed arithmetic must not overflow.
static bool isExact(Value index) {
  auto isMove = llvm::IsaPred<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp,
                              tile::TransOp, tile::HintOp, ConvertLayoutOp>;
  Operation *source = index.getDefiningOp();
  while (source && isMove(source))
    source = source->getOperand(0).getDefiningOp();
  if (isa_and_present<tile::ArangeOp>(source))
    return true;
  SetVector<Operation *> users(llvm::from_range, index.getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *user = users[next];
    if (isa<tile::AddPtrOp>(user))
      return true;
    if (isMove(user) ||
        isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp,
            arith::RemSIOp, arith::ExtSIOp>(user))
      users.insert_range(user->getUsers());
  }
  return false;
}

namespace {
/// Derives what is known of an op's result from its operands.
class Rule {
public:
  Rule(Operation *op, ArrayRef<AxisInfo> operands)
      : op(op), operands(operands),
        extents(getExtents(op->getResult(0).getType())),
        result(getUnknown(op->getResult(0).getType())) {}

  AxisInfo apply();

private:
  const AxisInfo &lhs() const { return operands[0]; }
  const AxisInfo &rhs() const { return operands[1]; }

  void inheritConstancy();
  void visitConstant(arith::ConstantOp constant);
  void visitSplat();
  void visitBroadcast();
  void visitReshape();
  void visitSlice();
  void visitHint(tile::HintOp hint);
  void visitSum(bool commutes);
  void visitProduct();
  void visitQuotient(std::optional<int64_t> divisor, bool roundsDown);
  void visitRemainder(const AxisInfo &counter, const AxisInfo &modulus);
  void visitAnd();
  void visitComparison(arith::CmpIPredicate predicate);
  void visitIntegerCast();
  void visitElementwise();
  std::optional<int64_t> getShiftFactor() const;
  /// `isNonNegative` alone takes sums and products not to wrap around.
  bool hasNonNegativeRuns() const {
    auto hasRuns = [](const Axis &axis) { return axis.contiguity > 1; };
    return lhs().isNonNegative && llvm::any_of(lhs().axes, hasRuns) &&
           isExact(op->getOperand(0));
  }

  Operation *op;
  ArrayRef<AxisInfo> operands;
  SmallVector<int64_t> extents;
  AxisInfo result;
};
} // namespace

void Rule::inheritConstancy() {
  for (auto [index, axis] : llvm::enumerate(result.axes)) {
    axis.constancy = extents[index];
    for (auto [value, info] : llvm::zip(op->getOperands(), operands))
      if (isa<RankedTensorType>(value.getType()))
        axis.constancy = std::min(axis.constancy, info.axes[index].constancy);
  }
}

void Rule::visitConstant(arith::ConstantOp constant) {
  auto elements = dyn_cast<ElementsAttr>(constant.getValue());
  if (elements && !elements.isSplat())
    return;
  inheritConstancy();
  APInt value;
  if (!matchPattern(constant.getValue(), m_ConstantInt(&value)))
    return;
  result.constant = value.getSExtValue();
  result.isNonNegative = value.isNonNegative();
  raiseDivisibility(result, getLowestBit(*result.constant));
}

void Rule::visitSplat() {
  result = lhs();
  result.axes.clear();
  for (int64_t extent : extents)
    result.axes.push_back({1, lhs().getDivisibility(), extent});
}

void Rule::visitBroadcast() {
  result = lhs();
  ArrayRef<int64_t> from = tile::getShape(op->getOperand(0).getType());
  for (auto [index, axis] : llvm::enumerate(result.axes))
    if (from[index] == 1)
      axis.constancy = extents[index];
}

/// An axis of the result starts within some axis of the source, and inherits
/// its runs as far as they reach.
void Rule::visitReshape() {
  ArrayRef<int64_t> from = tile::getShape(op->getOperand(0).getType());
  result = lhs();
  result.axes.assign(extents.size(), {1, lhs().getDivisibility(), 1});
  unsigned source = from.size() - 1;
  int64_t step = 1;
  for (auto [axis, extent] : llvm::reverse(llvm::zip(result.axes, extents))) {
    if (extent == 1)
      continue;
    while (step >= from[source])
      step /= from[source--];
    const Axis &known = lhs().axes[source];
    axis.constancy = std::clamp<int64_t>(known.constancy / step, 1, extent);
    if (step == 1) {
      axis.contiguity = std::min(known.contiguity, extent);
      axis.divisibility = lhs().getDivisibility(source, axis.contiguity);
    }
    step *= extent;
  }
}

void Rule::visitSlice() {
  result = lhs();
  for (auto [index, axis] : llvm::enumerate(result.axes))
    axis = {std::min(axis.contiguity, extents[index]),
            lhs().getDivisibility(index, extents[index]),
            std::min(axis.constancy, extents[index])};
}

void Rule::visitHint(tile::HintOp hint) {
  result = lhs();
  for (auto [index, axis] : llvm::enumerate(result.axes)) {
    auto get = [&](std::optional<ArrayRef<int32_t>> values) {
      return values ? getLowestBit((*values)[index]) : 1;
    };
    int64_t extent = extents[index];
    axis.contiguity =
        std::clamp(get(hint.getContiguity()), axis.contiguity, extent);
    axis.constancy =
        std::clamp(get(hint.getConstancy()), axis.constancy, extent);
    axis.divisibility =
        std::max(axis.divisibility, get(hint.getDivisibility()));
  }
}

void Rule::visitSum(bool commutes) {
  for (auto [index, axis] : llvm::enumerate(result.axes)) {
    const Axis &left = lhs().axes[index], &right = rhs().axes[index];
    axis.contiguity = std::min(left.contiguity, right.constancy);
    if (commutes)
      axis.contiguity =
          std::max(axis.contiguity, std::min(left.constancy, right.contiguity));
    axis.divisibility =
        std::min(lhs().getDivisibility(index, axis.contiguity),
                 multiplyDivisors(rhs().getDivisibility(index, axis.contiguity),
                                  result.unit));
  }
}

void Rule::visitProduct() {
  if (lhs().constant == 1 || rhs().constant == 1)
    result = lhs().constant == 1 ? rhs() : lhs();
  else
    raiseDivisibility(result, multiplyDivisors(lhs().getDivisibility(),
                                               rhs().getDivisibility()));
}

void Rule::visitQuotient(std::optional<int64_t> divisor, bool roundsDown) {
  if (!divisor || *divisor <= 0)
    return;
  if (*divisor == 1) {
    result = lhs();
    return;
  }
  if (lhs().getDivisibility() % *divisor == 0)
    raiseDivisibility(result, lhs().getDivisibility() / *divisor);
  if (!roundsDown)
    return;
  for (auto [axis, known] : llvm::zip(result.axes, lhs().axes))
    axis.constancy =
        std::max(axis.constancy, std::min({known.contiguity, known.divisibility,
                                           getLowestBit(*divisor)}));
}

void Rule::visitRemainder(const AxisInfo &counter, const AxisInfo &modulus) {
  for (auto [index, axis] : llvm::enumerate(result.axes)) {
    axis.contiguity = getAlignedRun(counter, modulus, index);
    axis.divisibility =
        std::min(counter.getDivisibility(index, axis.contiguity),
                 modulus.getDivisibility());
  }
}

void Rule::visitAnd() {
  const AxisInfo &mask = lhs().constant ? lhs() : rhs();
  const AxisInfo &other = lhs().constant ? rhs() : lhs();
  if (mask.constant > 0 && llvm::isMask_32(*mask.constant) &&
      *mask.constant < AxisInfo::maxDivisibility) {
    AxisInfo modulus = mask;
    raiseDivisibility(modulus, *mask.constant + 1);
    visitRemainder(other, modulus);
  }
  raiseDivisibility(result,
                    std::max(lhs().getDivisibility(), rhs().getDivisibility()));
  result.isNonNegative = lhs().isNonNegative || rhs().isNonNegative;
}

/// `counter < bound` and its negation change only between aligned runs.
void Rule::visitComparison(arith::CmpIPredicate predicate) {
  using enum arith::CmpIPredicate;
  if (predicate == eq || predicate == ne)
    return;
  bool countsLeft = llvm::is_contained({slt, ult, sge, uge}, predicate);
  for (auto [index, axis] : llvm::enumerate(result.axes))
    axis.constancy = std::max(axis.constancy,
                              countsLeft ? getAlignedRun(lhs(), rhs(), index)
                                         : getAlignedRun(rhs(), lhs(), index));
}

/// A run survives unless it wraps around, which an aligned one cannot. Signed
/// indices of 32 bits or more are taken not to overflow.
void Rule::visitIntegerCast() {
  unsigned bits =
      std::min(tile::getElementBitWidth(op->getOperand(0).getType()),
               tile::getElementBitWidth(op->getResult(0).getType()));
  bool mayWrap = bits < 32 || (isa<arith::ExtUIOp>(op) && !lhs().isNonNegative);
  for (auto [index, axis] : llvm::enumerate(result.axes)) {
    const Axis &known = lhs().axes[index];
    axis.contiguity = known.contiguity;
    if (mayWrap)
      axis.contiguity = std::min({known.contiguity, known.divisibility,
                                  int64_t{1} << std::min(bits - 1, 30u)});
    axis.divisibility = lhs().getDivisibility(index, axis.contiguity);
  }
  if (isa<arith::ExtSIOp>(op))
    result.constant = lhs().constant;
  result.isNonNegative = isa<arith::ExtUIOp>(op) ||
                         (isa<arith::ExtSIOp>(op) && lhs().isNonNegative);
}

std::optional<int64_t> Rule::getShiftFactor() const {
  if (rhs().constant >= 0 && rhs().constant <= 30)
    return int64_t{1} << *rhs().constant;
  return std::nullopt;
}

void Rule::visitElementwise() {
  using namespace arith;
  inheritConstancy();
  llvm::TypeSwitch<Operation *>(op)
      .Case<AddIOp, tile::AddPtrOp>([&](auto) { visitSum(/*commutes=*/true); })
      .Case([&](SubIOp) { visitSum(/*commutes=*/false); })
      .Case([&](MulIOp) { visitProduct(); })
      .Case([&](ShLIOp) {
        raiseDivisibility(result,
                          multiplyDivisors(lhs().getDivisibility(),
                                           getShiftFactor().value_or(1)));
      })
      .Case<ShRSIOp, ShRUIOp>(
          [&](auto) { visitQuotient(getShiftFactor(), /*roundsDown=*/true); })
      .Case<DivUIOp, FloorDivSIOp>(
          [&](auto) { visitQuotient(rhs().constant, /*roundsDown=*/true); })
      .Case(
          [&](DivSIOp) { visitQuotient(rhs().constant, hasNonNegativeRuns()); })
      .Case<RemSIOp, RemUIOp>([&](auto) {
        if (isa<RemUIOp>(op) || hasNonNegativeRuns())
          visitRemainder(lhs(), rhs());
        raiseDivisibility(
            result, std::min(lhs().getDivisibility(), rhs().getDivisibility()));
        result.isNonNegative =
            lhs().isNonNegative || (isa<RemUIOp>(op) && rhs().isNonNegative);
      })
      .Case([&](AndIOp) { visitAnd(); })
      .Case<OrIOp, XOrIOp, MinSIOp, MaxSIOp, MinUIOp, MaxUIOp>([&](auto) {
        raiseDivisibility(
            result, std::min(lhs().getDivisibility(), rhs().getDivisibility()));
      })
      .Case([&](CmpIOp compare) { visitComparison(compare.getPredicate()); })
      .Case([&](SelectOp select) {
        bool byElement = isa<ShapedType>(select.getCondition().getType());
        result =
            getEither(operands[1], operands[2], byElement ? &lhs() : nullptr);
      })
      .Case<ExtSIOp, ExtUIOp, TruncIOp>([&](auto) { visitIntegerCast(); })
      .Case<tile::PtrToIntOp, tile::IntToPtrOp>(
          [&](auto) { raiseDivisibility(result, lhs().getDivisibility()); });

  auto isNonNegative = [](const AxisInfo &info) { return info.isNonNegative; };
  if (isa<MaxSIOp>(op))
    result.isNonNegative = llvm::any_of(operands, isNonNegative);
  else if (isa<DivUIOp>(op))
    result.isNonNegative = lhs().isNonNegative;
  else if (isa<AddIOp, MulIOp, DivSIOp, ShRSIOp, MinSIOp>(op))
    result.isNonNegative =
        llvm::all_of(operands, isNonNegative) &&
        tile::getElementBitWidth(op->getResult(0).getType()) >= 32;
}

AxisInfo Rule::apply() {
  using namespace tile;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp constant) { visitConstant(constant); })
      .Case<ProgramIdOp, NumProgramsOp, CtaIdOp, ClusterIdOp, NumClustersOp>(
          [&](auto) { result.isNonNegative = true; })
      .Case([&](ArangeOp arange) {
        int64_t start = arange.getStartAttr().getInt();
        result.axes = {{extents[0], getLowestBit(start), 1}};
        result.isNonNegative = start >= 0;
      })
      .Case([&](SplatOp) { visitSplat(); })
      .Case([&](BroadcastOp) { visitBroadcast(); })
      .Case([&](ReshapeOp) { visitReshape(); })
      .Case([&](SliceOp) { visitSlice(); })
      .Case([&](TransOp trans) {
        result = lhs();
        for (auto [axis, source] : llvm::zip(result.axes, trans.getOrder()))
          axis = lhs().axes[source];
      })
      .Case([&](ConvertLayoutOp) { result = lhs(); })
      .Case([&](HintOp hint) { visitHint(hint); })
      .Case([&](LoadOp load) {
        if (!load.getIsVolatile())
          inheritConstancy();
      })
      .Default([&](Operation *) {
        if (op->hasTrait<OpTrait::Elementwise>())
          visitElementwise();
      });
  // Another hint may yet say that only the start of each run is a multiple.
  if (!isa<HintOp>(op) || llvm::none_of(op->getUsers(), llvm::IsaPred<HintOp>))
    raiseDivisibility(result, result.getDivisibility());
  return result;
}

AxisAnalysis::AxisAnalysis(Operation *function) {
  auto kernel = cast<func::FuncOp>(function);
  for (BlockArgument argument : kernel.getArguments()) {
    AxisInfo info = getUnknown(argument.getType());
    if (auto promise = kernel.getArgAttrOfType<IntegerAttr>(
            argument.getArgNumber(), tile::kDivisibilityAttr))
      raiseDivisibility(info, getLowestBit(promise.getInt()));
    infos[argument] = info;
  }
  for (Block &block : kernel.getBody())
    visit(block);
}

AxisInfo AxisAnalysis::lookup(Value value) const {
  auto found = infos.find(value);
  return found == infos.end() ? getUnknown(value.getType()) : found->second;
}

void AxisAnalysis::assign(ValueRange to, ValueRange from) {
  for (auto [target, source] : llvm::zip(to, from)) {
    AxisInfo info = lookup(source);
    infos[target] = info;
  }
}

/// Returns whether anything was lost.
bool AxisAnalysis::merge(ValueRange into, ValueRange from) {
  bool changed = false;
  for (auto [target, source] : llvm::zip(into, from)) {
    AxisInfo before = lookup(target);
    AxisInfo after = getEither(before, lookup(source));
    changed |= after != before;
    infos[target] = after;
  }
  return changed;
}

void AxisAnalysis::visit(Block &block) {
  for (Operation &op : block)
    visit(&op);
}

void AxisAnalysis::visit(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    AxisInfo index =
        getEither(lookup(loop.getLowerBound()), lookup(loop.getStep()));
    index.constant.reset();
    infos[loop.getInductionVar()] = index;
    assign(loop.getRegionIterArgs(), loop.getInitArgs());
    do
      visit(*loop.getBody());
    while (merge(loop.getRegionIterArgs(), loop.getYieldedValues()));
    assign(loop.getResults(), loop.getRegionIterArgs());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    assign(loop.getBeforeArguments(), loop.getInits());
    do {
      visit(*loop.getBeforeBody());
      assign(loop.getAfterArguments(), loop.getConditionOp().getArgs());
      visit(*loop.getAfterBody());
    } while (merge(loop.getBeforeArguments(), loop.getYieldOp().getResults()));
    assign(loop.getResults(), loop.getAfterArguments());
  } else if (op->getNumRegions() != 0) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visit(block);
    if (auto branch = dyn_cast<scf::IfOp>(op); branch && op->getNumResults()) {
      assign(branch.getResults(), branch.thenYield().getResults());
      merge(branch.getResults(), branch.elseYield().getResults());
    }
  } else if (op->getNumResults() == 1) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return lookup(operand); });
    infos[op->getResult(0)] = Rule(op, operands).apply();
  }
}
