//===- LoopCounters.cpp - Loops that end near a type's limit --------------===//
//
// A step past the largest integer would wrap around to below the loop's bound,
// and the loop would go on. So such a loop counts trips instead.
//
// Requires: in a kernel with dots, a loop with a constant start and a small
// constant step ends at least a step below the largest integer. These are the
// K loops, which keep their counters.
//
//===----------------------------------------------------------------------===//

#include "LoopCounters.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;

static constexpr StringLiteral markAttrName = "tilegpu.counts_trips";

/// Whether `loop` would overflow only after a million trips.
static bool isFarFromOverflow(scf::ForOp loop) {
  constexpr int64_t mostStep = 1024, mostStart = 1 << 30;
  APInt start, step;
  return matchPattern(loop.getLowerBound(), m_ConstantInt(&start)) &&
         matchPattern(loop.getStep(), m_ConstantInt(&step)) &&
         start.getBitWidth() >= 32 && start.sle(mostStart) &&
         step.sle(mostStep);
}

static bool mayOverflow(scf::ForOp loop) {
  // The compiler's own loops are short.
  if (tilegpu::getTrips(loop) || loop.getUnsignedCmp() ||
      !loop.getStep().getType().isInteger())
    return false;
  APInt step, end;
  if (!matchPattern(loop.getStep(), m_ConstantInt(&step)))
    return true;
  bool overflows = !step.isOne();
  if (matchPattern(loop.getUpperBound(), m_ConstantInt(&end)))
    std::ignore = end.sadd_ov(step - 1, overflows);
  return overflows;
}

void lowering::markOverflowingLoops(Operation *root) {
  bool multiplies = contains<tilegpu::RingOp, tilegpu::BlockDotOp>(root);
  root->walk([&](scf::ForOp loop) {
    if (mayOverflow(loop) && !(multiplies && isFarFromOverflow(loop)))
      loop->setAttr(markAttrName, UnitAttr::get(loop.getContext()));
  });
}

static void countTrips(scf::ForOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value start = loop.getLowerBound(), end = loop.getUpperBound();
  Value zero = arith::ConstantIntOp::create(b, start.getType(), 0);
  Value one = arith::ConstantIntOp::create(b, start.getType(), 1);
  // Another role may get here before the check of a bad step stops the kernel.
  Value step = arith::MaxSIOp::create(b, loop.getStep(), one);
  Value reach =
      arith::SubIOp::create(b, arith::SubIOp::create(b, end, start), one);
  Value trips =
      arith::AddIOp::create(b, arith::DivUIOp::create(b, reach, step), one);
  Value runs = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, start, end);
  loop.setLowerBound(zero);
  loop.setUpperBound(arith::SelectOp::create(b, runs, trips, zero));
  loop.setStep(one);
  loop.setUnsignedCmp(true);

  b.setInsertionPointToStart(loop.getBody());
  auto distance = arith::MulIOp::create(b, loop.getInductionVar(), step);
  loop.getInductionVar().replaceAllUsesExcept(
      arith::AddIOp::create(b, start, distance), distance);
}

void lowering::countTripsOfMarkedLoops(Operation *root) {
  root->walk([](scf::ForOp loop) {
    if (loop->removeAttr(markAttrName))
      countTrips(loop);
  });
}
