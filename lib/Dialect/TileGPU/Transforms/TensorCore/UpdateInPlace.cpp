//===- UpdateInPlace.cpp - A sum that stays in tensor memory --------------===//
//
// The sum lies in the one slot of a ring. The tensor core's commit hands it to
// the threads, and their release hands it back. Where one side would have two
// turns in a row, the other takes a turn in which it does nothing:
//
//   before the loop   mma: nothing    threads: store    mma: nothing
//   each trip         threads: load, update, store      mma: add the products
//   after the loop    threads: load
//
// So fills and waits alternate in the sequential program, whatever the number
// of trips, and each block has as many of the one as of the other.
//
//===----------------------------------------------------------------------===//

#include "UpdateInPlace.h"

#include "Staging.h"
#include "Support/Rings.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Moves the elementwise ops that serve only `use` down to it, so that the sum
/// is in registers for as short a time as possible.
static void sinkUpdate(OpOperand &use) {
  Operation *front = use.getOwner();
  DenseSet<Operation *> moved;
  auto servesUpdate = [&](OpOperand &each) {
    return &each == &use || moved.contains(each.getOwner());
  };
  for (Operation *op = front->getPrevNode(); op;) {
    Operation *earlier = op->getPrevNode();
    if (op->hasTrait<OpTrait::Elementwise>() && isPure(op) &&
        !op->use_empty() && llvm::all_of(op->getUses(), servesUpdate)) {
      op->moveBefore(front);
      moved.insert(front = op);
    }
    op = earlier;
  }
}

/// The first op of the block of `end` that needs `value`, or else `end`.
static Operation *findFirstUser(Value value, Operation *end) {
  Operation *first = end;
  for (Operation *user : value.getUsers()) {
    Operation *ancestor = end->getBlock()->findAncestorOpInBlock(*user);
    if (ancestor->isBeforeInBlock(first))
      first = ancestor;
  }
  return first;
}

namespace {
/// Writes the turns at one ring, in the order of the program.
class Turns {
public:
  Turns(RingOp ring, Type type) : ring(ring), loc(ring.getLoc()), type(type) {}

  void addLoop(Trip trip, DenseMap<Operation *, Value> &accumulators);
  /// Gives the sum to all that use it after the last loop.
  void finish();

private:
  void setFull(OpBuilder &builder, bool wanted);
  void passTo(OpOperand &next);
  Value addChain(AccumulatorChain &chain);

  RingOp ring;
  Location loc;
  Type type;
  /// What the slot holds. Null before the first store.
  Value held;
  /// Whether it is the threads' turn.
  bool isFull = false;
};
} // namespace

/// Adds a turn in which nothing happens, unless the slot is as `wanted`.
void Turns::setFull(OpBuilder &builder, bool wanted) {
  if (std::exchange(isFull, wanted) == wanted)
    return;
  if (wanted) {
    auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Mma);
    RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Mma);
  } else {
    auto wait = RingWaitOp::create(builder, loc, ring, Agent::Threads);
    RingReleaseOp::create(builder, loc, ring, wait.getSlot(), Agent::Threads);
  }
}

/// Makes the slot hold the value of `next`, which becomes a flag. Threads take
/// a turn if that value is a new one, or if something else needs the old one.
void Turns::passTo(OpOperand &next) {
  Operation *end = next.getOwner();
  Value value = next.get();
  if (held)
    sinkUpdate(next);
  OpBuilder builder(end);
  next.set(arith::ConstantIntOp::create(builder, loc, 1, 1));
  if (value == held && held.use_empty())
    return;

  builder.setInsertionPoint(held ? findFirstUser(held, end) : end);
  setFull(builder, true);
  auto wait = RingWaitOp::create(builder, loc, ring, Agent::Threads);
  Value buffer = wait.getBuffers()[0];
  if (held)
    held.replaceAllUsesWith(LoadTensorOp::create(builder, loc, type, buffer));
  builder.setInsertionPoint(end);
  if (value != held)
    StoreTensorOp::create(builder, loc, value, buffer);
  RingReleaseOp::create(builder, loc, ring, wait.getSlot(), Agent::Threads);
  isFull = false;
}

/// Returns the buffer that the chain's dots add to.
Value Turns::addChain(AccumulatorChain &chain) {
  passTo(*chain.init);
  OpBuilder builder(chain.init->getOwner());
  setFull(builder, false);
  auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Mma);
  chain.retype(builder.getI1Type());
  builder.setInsertionPointAfterValue(chain.result);
  RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Mma);
  held = chain.result;
  isFull = true;
  return acquire.getBuffers()[0];
}

void Turns::addLoop(Trip trip, DenseMap<Operation *, Value> &accumulators) {
  auto &[loop, carried, chains] = trip;
  bool threadsGoFirst =
      !carried.hasOneUse() || chains.front()->init->get() != carried;
  passTo(*loop.getTiedLoopInit(carried));
  OpBuilder builder(loop);
  setFull(builder, threadsGoFirst);

  held = carried;
  held.setType(builder.getI1Type());
  for (AccumulatorChain *chain : chains) {
    Value buffer = addChain(*chain);
    for (Operation *dot : chain->dots)
      accumulators[dot] = buffer;
  }
  passTo(*loop.getTiedLoopYieldedValue(carried));
  builder.setInsertionPoint(loop.getBody()->getTerminator());
  setFull(builder, threadsGoFirst);

  held = loop.getTiedLoopResult(carried);
  held.setType(builder.getI1Type());
}

void Turns::finish() {
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointAfterValue(held);
  setFull(builder, true);
  Value buffer = consumeSlot(builder, ring, Agent::Threads).getBuffers()[0];
  held.replaceAllUsesWith(LoadTensorOp::create(builder, loc, type, buffer));
}

void tilegpu::updateInPlace(const CarriedSum &sum,
                            DenseMap<Operation *, Value> &accumulators) {
  Type type = sum.front().carried.getType();
  RingOp ring =
      declareRing(sum.front().chains.front()->dots.front(),
                  getTensorBufferType(type), std::string("accumulator"));
  ring.setDepth(1);
  ring.setInPlace(true);
  emitRemark(ring.getLoc(), "threads update this dot's sum in tensor memory");
  Turns turns(ring, type);
  for (const Trip &trip : sum)
    turns.addLoop(trip, accumulators);
  turns.finish();
}
