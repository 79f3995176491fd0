//===- FlushWeights.cpp - Cheaper exponentials in attention ---------------===//
//
// An exponential takes four instructions if its result may be subnormal, and
// one if not.
//
// Requires: the largest score along an axis has been subtracted, and the
// weights are only summed along that axis, alone or in a dot. So what is lost
// is under 2^-126 of the largest weight in the same sum.
//
// Weights that are recomputed from a stored total show no such thing. They take
// two instructions as the square of the exponential of half the exponent, which
// keeps subnormals but doubles the error.
//
// Requires: they reach only dots, after rounding to 16 bits or fewer.
//
//===----------------------------------------------------------------------===//

#include "Dots.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace quartile::tile {
#define GEN_PASS_DEF_FLUSHWEIGHTSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile::tile;

template <typename... Ops>
static bool isReductionBy(Operation *op) {
  auto reduce = dyn_cast_if_present<ReduceOp>(op);
  if (!reduce)
    return false;
  auto steps = reduce.getCombiner().front().without_terminator();
  return llvm::hasSingleElement(steps) && isa<Ops...>(*steps.begin());
}

/// `value`, and all that it is computed from by `Ops` alone.
template <typename... Ops>
static SetVector<Value> findSourcesThrough(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i)
    if (Operation *op = sources[i].getDefiningOp(); isa_and_present<Ops...>(op))
      sources.insert_range(op->getOperands());
  return sources;
}

/// Whether `op` lays a peak out other than along the `axis` it was taken from.
static bool turnsPeak(Operation *op, unsigned axis, size_t rank) {
  auto reshape = dyn_cast_if_present<ReshapeOp>(op);
  if (!reshape)
    return false;
  ArrayRef<int64_t> shape = getShape(reshape.getType());
  return shape.size() != rank || shape[axis] != 1;
}

static bool subtractsItsPeak(Value exponent, unsigned axis) {
  using namespace arith;
  size_t rank = getShape(exponent.getType()).size();
  return llvm::any_of(findSourcesThrough<MulFOp>(exponent), [&](Value term) {
    auto difference = term.getDefiningOp<SubFOp>();
    if (!difference)
      return false;
    SetVector<Value> scores = findSourcesThrough<MulFOp>(difference.getLhs());
    auto isPeak = [&](Value source) {
      Operation *op = source.getDefiningOp();
      return isReductionBy<MaxNumFOp, MaximumFOp>(op) &&
             cast<ReduceOp>(op).getAxis() == axis &&
             scores.contains(op->getOperand(0));
    };
    SetVector<Value> sources =
        findSourcesThrough<BroadcastOp, ReshapeOp, MulFOp, MaxNumFOp,
                           MaximumFOp, SelectOp>(difference.getRhs());
    return llvm::any_of(sources, isPeak) &&
           llvm::none_of(sources, [&](Value source) {
             return turnsPeak(source.getDefiningOp(), axis, rank);
           });
  });
}

/// A mask does not count as part of a sum, since it may drop the largest
/// weight.
static bool isOnlySummed(Value weights, unsigned axis, bool &reachesDot) {
  return llvm::all_of(weights.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto dot = dyn_cast<DotOp>(user)) {
      reachesDot = true;
      size_t rank = getShape(weights.getType()).size();
      return (&use == &dot.getLhsMutable() && axis == rank - 1) ||
             (&use == &dot.getRhsMutable() && axis == rank - 2);
    }
    if (auto trans = dyn_cast<TransOp>(user)) {
      ArrayRef<int32_t> order = trans.getOrder();
      return isOnlySummed(
          trans, llvm::find(order, int32_t(axis)) - order.begin(), reachesDot);
    }
    if (isa<arith::TruncFOp, arith::ExtFOp>(user))
      return isOnlySummed(user->getResult(0), axis, reachesDot);
    return isReductionBy<arith::AddFOp>(user) &&
           cast<ReduceOp>(user).getAxis() == axis;
  });
}

template <typename Op>
static void flush(Op exponential) {
  for (unsigned axis : llvm::seq(getShape(exponential.getType()).size())) {
    bool reachesDot = false;
    if (subtractsItsPeak(exponential.getOperand(), axis) &&
        isOnlySummed(exponential, axis, reachesDot) && reachesDot)
      exponential.setFastmath(exponential.getFastmath() |
                              arith::FastMathFlags::afn);
  }
}

static bool isRoundedForDots(Value weights) {
  return llvm::all_of(weights.getUsers(), [](Operation *user) {
    if (isa<arith::TruncFOp>(user))
      return feedsDot(user->getResult(0));
    return isa<arith::MulFOp, arith::SelectOp, TransOp>(user) &&
           isRoundedForDots(user->getResult(0));
  });
}

/// Half of `value`, taken where that costs least.
static Value halve(ImplicitLocOpBuilder &b, Value value) {
  Operation *op = value.getDefiningOp();
  auto product = dyn_cast_if_present<arith::MulFOp>(op);
  bool isByUniform =
      product && isa_and_present<SplatOp, BroadcastOp, arith::ConstantOp>(
                     product.getRhs().getDefiningOp());
  if (!isByUniform &&
      !isa_and_present<arith::SubFOp, BroadcastOp, ReshapeOp>(op)) {
    TypedAttr half = b.getF32FloatAttr(0.5);
    if (auto type = dyn_cast<ShapedType>(value.getType()))
      half = DenseElementsAttr::get(type, half);
    return arith::MulFOp::create(b, value, arith::ConstantOp::create(b, half),
                                 arith::FastMathFlags::contract);
  }
  SmallVector<Value> operands = op->getOperands();
  for (Value &operand : llvm::drop_begin(operands, isByUniform))
    operand = halve(b, operand);
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

static void square(math::Exp2Op exponential) {
  auto exponent = exponential.getOperand().getDefiningOp<arith::SubFOp>();
  if (bitEnumContainsAll(exponential.getFastmath(),
                         arith::FastMathFlags::afn) ||
      !getElementTypeOrSelf(exponential).isF32() || !exponent ||
      !exponent.getRhs().getDefiningOp<BroadcastOp>() ||
      exponent.getLhs().getDefiningOp<arith::SubFOp>() ||
      !isRoundedForDots(exponential))
    return;
  ImplicitLocOpBuilder b(exponential.getLoc(), exponential);
  Value root =
      math::Exp2Op::create(b, halve(b, exponent), arith::FastMathFlags::afn);
  exponential.replaceAllUsesWith(
      arith::MulFOp::create(b, root, root).getResult());
  exponential.erase();
}

namespace {
struct FlushWeightsPass
    : quartile::tile::impl::FlushWeightsPassBase<FlushWeightsPass> {
  void runOnOperation() override {
    getOperation()->walk(flush<math::ExpOp>);
    getOperation()->walk(flush<math::Exp2Op>);
    getOperation()->walk(square);
  }
};
} // namespace
