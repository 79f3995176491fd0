//===- Tcgen05.cpp - Dots into tensor memory ------------------------------===//
//
// Unless it is updated in place, an accumulator flows only from the tensor core
// to the threads. A chain of dots starts from nothing, and the threads add its
// initial value when they read the sum. Within the chain the accumulator is
// replaced by a flag that says whether anything has been added yet, since a
// loop may run no trips.
//
//===----------------------------------------------------------------------===//

#include "Families.h"
#include "Placement.h"
#include "Steps.h"
#include "Support/Factors.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"
#include "UpdateInPlace.h"

#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Moves the accumulator to tensor memory, and returns its buffer.
static Value placeAccumulator(AccumulatorChain &chain) {
  Value init = chain.init->get();
  auto type = cast<RankedTensorType>(init.getType());
  Operation *first = chain.init->getOwner();
  Location loc = chain.dots.front()->getLoc();
  RingOp ring = declareRing(chain.dots.front(), getTensorBufferType(type),
                            std::string("accumulator"));

  OpBuilder builder(first);
  auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Mma);
  chain.init->set(arith::ConstantIntOp::create(builder, loc, 0, 1));
  SmallVector<OpOperand *> uses = chain.retype(builder.getI1Type());

  builder.setInsertionPointAfterValue(chain.result);
  RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Mma);
  Value sum = LoadTensorOp::create(
      builder, loc, type,
      consumeSlot(builder, ring, Agent::Threads).getBuffers()[0]);
  if (!isDot(chain.result.getDefiningOp()))
    sum = arith::SelectOp::create(
        builder, loc, chain.result, sum,
        arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type)));
  sum = addInitialValue(builder, loc, init, sum);
  for (OpOperand *use : uses)
    use->set(sum);
  return acquire.getBuffers()[0];
}

static void replaceDot(Operation *dot, Value accumulator, bool hasTensorLhs,
                       Stager &stager) {
  DotOperands operands(dot);
  stager.turnTo(dot);
  Value factors[2], scales[2];
  auto join = operands.factors[1]->get().getDefiningOp<JoinPairOp>();
  for (unsigned side : {0, 1}) {
    Value factor =
        side == 1 && join ? join.getSrc() : operands.factors[side]->get();
    factors[side] =
        side == 0 && hasTensorLhs
            ? stager.getTensorLhs(factor)
            : stager.getFactor(factor, 1 - side, meetsWiderFactor(dot, side));
    if (operands.scales[side])
      scales[side] = stager.getScales(dot, operands.scales[side]->get(), side);
  }
  OpBuilder builder(dot);
  Location loc = dot->getLoc();
  MmaOp::create(builder, loc, factors[0], factors[1], scales[0], scales[1],
                accumulator, operands.acc->get(), /*pair=*/join != nullptr,
                getUsedColumns(dot), /*deep=*/false, /*step=*/nullptr);
  dot->replaceAllUsesWith(arith::ConstantIntOp::create(builder, loc, 1, 1));
  dot->erase();
}

void tilegpu::selectTcgen05(func::FuncOp kernel, const Target &target,
                            Stager &stager, ReplicationAnalysis &replication) {
  std::vector<AccumulatorChain> chains = AccumulatorChain::findAll(kernel);
  Placement placement = choosePlacement(kernel, chains, target, replication);

  DenseMap<Operation *, Value> accumulators;
  for (const CarriedSum &sum : placement.sumsInPlace)
    updateInPlace(sum, accumulators);
  for (AccumulatorChain &chain : chains) {
    if (accumulators.contains(chain.dots.front()))
      continue;
    Value buffer = placeAccumulator(chain);
    for (Operation *dot : chain.dots)
      accumulators[dot] = buffer;
  }
  for (Operation *dot : findDots(kernel))
    replaceDot(dot, accumulators.at(dot),
               placement.dotsWithTensorLhs.contains(dot), stager);
  chooseSteps(kernel, target);
}
