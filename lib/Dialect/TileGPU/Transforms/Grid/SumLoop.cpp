//===- SumLoop.cpp - A K loop whose trips can run apart -------------------===//

#include "SumLoop.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static bool isAddend(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto fma = dyn_cast<math::FmaOp>(user))
    return &use == &fma.getCMutable();
  return isa<arith::AddFOp>(user) ||
         (isDot(user) && DotOperands(user).acc == &use);
}

/// Whether `loop` does nothing with `carried` but add to it.
static bool isSum(scf::ForOp loop, BlockArgument carried) {
  for (Value sum = carried; sum.hasOneUse();) {
    OpOperand &use = *sum.use_begin();
    if (&use == loop.getTiedLoopYieldedValue(carried))
      return true;
    if (!isAddend(use))
      break;
    sum = use.getOwner()->getResult(0);
  }
  return false;
}

/// Why the trips of `loop` cannot run apart, or nothing.
static StringRef findLoopObstacle(scf::ForOp loop, ArrayRef<Operation *> dots) {
  auto isInLoop = [&](Operation *dot) { return loop->isAncestor(dot); };
  if (!loop || !llvm::all_of(dots, isInLoop))
    return "its dots are not all in one loop";
  Type accumulator = dots.front()->getResult(0).getType();
  if (!getElementTypeOrSelf(accumulator).isF32())
    return "its sums are not float32";
  for (BlockArgument carried : loop.getRegionIterArgs())
    if (carried.getType() != accumulator || !isSum(loop, carried))
      return "its loop carries something other than accumulators of one shape";
  WalkResult effects = loop.walk([](Operation *op) {
    return WalkResult(
        failure(writesGlobalMemory(op) || isa<tile::PrintOp>(op)));
  });
  Type counter = loop.getStep().getType();
  if (effects.wasInterrupted() || loop.getUnsignedCmp() ||
      !(counter.isInteger(32) || counter.isInteger(64)) ||
      loop.getNumResults() == 0)
    return "its loop does more than count and sum";
  return {};
}

SumLoop tilegpu::findSumLoop(ArrayRef<Operation *> dots) {
  if (dots.empty())
    return {nullptr, "it has no dot"};
  auto loop = dots.front()->getParentOfType<scf::ForOp>();
  return {loop, findLoopObstacle(loop, dots).str()};
}

Value tilegpu::createIndex(ImplicitLocOpBuilder &b, scf::ForOp loop,
                           int64_t value) {
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(loop.getStep().getType(), value));
}

Value tilegpu::getSpan(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  Value first = loop.getLowerBound();
  return b.createOrFold<arith::SubIOp>(
      b.createOrFold<arith::MaxSIOp>(loop.getUpperBound(), first), first);
}

Value tilegpu::countTrips(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  return b.createOrFold<arith::CeilDivUIOp>(getSpan(b, loop), loop.getStep());
}

void tilegpu::keepTrips(scf::ForOp loop, Value first, Value next) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value one = createIndex(b, loop, 1);
  // The loop counts trips, as the counter past its last one might overflow.
  b.setInsertionPointToStart(loop.getBody());
  auto distance =
      arith::MulIOp::create(b, loop.getInductionVar(), loop.getStep());
  loop.getInductionVar().replaceAllUsesExcept(
      b.createOrFold<arith::AddIOp>(distance, loop.getLowerBound()), distance);
  loop.setLowerBound(first);
  loop.setUpperBound(next);
  loop.setStep(one);
  loop.setUnsignedCmp(true);
}
