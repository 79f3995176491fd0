//===- VerifyStages.cpp - Check what runs ahead ---------------------------===//
//
// A stage moves its ops past the rest of the trips in between. The operands go
// with them; this file checks the orders that operands do not show.
//
//===----------------------------------------------------------------------===//

#include "VerifyStages.h"

#include "Lookahead.h"
#include "Progress.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_VERIFYSTAGESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static unsigned getDistance(Operation *op) {
  StageOp stage = getStage(op);
  return stage ? stage.getAhead() : 0;
}

/// Whether `first` runs before `second` does for the same trip. Both are in the
/// body of one loop.
static bool runsBefore(Operation *first, Operation *second) {
  if (getDistance(first) != getDistance(second))
    return getDistance(first) > getDistance(second);
  return getStage(first) == getStage(second)
             ? first->isBeforeInBlock(second)
             : getStage(first)->isBeforeInBlock(getStage(second));
}

/// Whether two ops keep their order, within a trip and from one to the next.
static bool staysInTurn(Operation *first, Operation *second) {
  return getDistance(first) == getDistance(second) &&
         runsBefore(first, second) == first->isBeforeInBlock(second);
}

static LogicalResult refuse(Operation *op, const Twine &reason) {
  return emitError(op->getLoc())
         << "the stages of this loop are invalid: this '" << op->getName()
         << "' " << reason;
}

static LogicalResult verifyMovable(Operation *op,
                                   const ReplicationAnalysis &replication) {
  if (replication.isOrdered(op))
    return refuse(op, "reads memory that may change before its trip");
  if (isPure(op) || isa<tile::LoadOp>(op) ||
      (isa<TileGPUDialect>(op->getDialect()) && !writesGlobalMemory(op)))
    return success();
  return refuse(op, "has effects that cannot run ahead");
}

/// A slot is handed on after all its uses, and slots are opened in turn.
static LogicalResult verifySlot(Operation *open) {
  Block *body = open->getBlock();
  auto getStep = [&](Operation *op) {
    return body->findAncestorOpInBlock(*op);
  };
  for (Operation *user : open->getResult(0).getUsers()) {
    if (isa<RingAcquireOp>(open) && getStage(getStep(user)) != getStage(open))
      return refuse(user, "must be in the stage that acquires its slot");
    if (!isa<RingCommitOp, RingReleaseOp>(user))
      continue;
    for (Operation *access :
         findBufferAccesses(open->getResults().drop_front()))
      if (getStep(access) != getStep(user) &&
          !runsBefore(getStep(access), getStep(user)))
        return refuse(access, "would use a slot that has been handed on");
  }
  for (Operation *other : open->getOperand(0).getUsers())
    if (other->getName() == open->getName() && getStep(other) &&
        getStep(other) != open && !staysInTurn(open, getStep(other)))
      return refuse(open, "would take the slots of its ring out of turn");
  return success();
}

/// The buffer that `buffer` is a part of.
static Value getWhole(Value buffer) {
  while (isa_and_present<BufferSliceOp, BufferAdvanceOp, BufferTransOp>(
      buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  return buffer;
}

/// A buffer from outside the loop serves all trips. If the loop writes it, its
/// users must all be ops of the tensor core that keep their order.
static LogicalResult verifySharedByTrips(Operation *op, Value buffer) {
  Block *body = op->getBlock();
  SmallVector<Operation *> accesses = findBufferAccesses(buffer);
  llvm::erase_if(accesses, [&](Operation *access) {
    return !body->findAncestorOpInBlock(*access);
  });
  auto writes = [&](Operation *access) {
    return llvm::any_of(access->getOperands(), [&](Value operand) {
      return getWhole(operand) == buffer &&
             hasEffect<MemoryEffects::Write>(access, operand);
    });
  };
  auto keepsOrder = [&](Operation *access) {
    return isa<IssuedOpInterface>(access) && access->getBlock() == body &&
           (access == op || staysInTurn(op, access));
  };
  if (llvm::none_of(accesses, writes) || llvm::all_of(accesses, keepsOrder))
    return success();
  return refuse(op, "would overtake a use of its buffer by an earlier trip");
}

/// The stages may only put whole products between a `wgmma` and its wait.
static LogicalResult verifyProducts(scf::ForOp loop) {
  for (RegisterProductOpInterface product :
       loop.getOps<RegisterProductOpInterface>()) {
    if (!product.needsWait())
      continue;
    // The wait for a product covers one that it adds to.
    auto next =
        product->hasOneUse()
            ? dyn_cast<RegisterProductOpInterface>(*product->user_begin())
            : nullptr;
    if (next && next->getParentOp() == loop &&
        next.getLhs() != product->getResult(0) &&
        getStage(next) == getStage(product))
      continue;
    auto wait = product->hasOneUse()
                    ? dyn_cast<ProductWaitOpInterface>(*product->user_begin())
                    : nullptr;
    if (!wait || wait->getParentOp() != loop || wait.getPending() != 0 ||
        getDistance(wait) != getDistance(product))
      return refuse(product,
                    "needs a wait with nothing pending that is as far ahead");
  }
  return success();
}

static LogicalResult verifyLoop(scf::ForOp loop,
                                const ReplicationAnalysis &replication) {
  if (!getRole(loop))
    return emitError(loop.getLoc(), "only a loop in a role can have stages");
  for (Operation &op : *loop.getBody()) {
    if (isa<RingAcquireOp, RingWaitOp>(op) && failed(verifySlot(&op)))
      return failure();
    if (!getStage(&op))
      continue;
    if (failed(verifyMovable(&op, replication)))
      return failure();
    for (Value operand : op.getOperands())
      if (isa<BufferType>(operand.getType()) && !isPure(&op) &&
          (isa<BlockArgument>(getWhole(operand)) ||
           loop.isDefinedOutsideOfLoop(getWhole(operand))) &&
          failed(verifySharedByTrips(&op, getWhole(operand))))
        return failure();
  }
  bool movesProducts = llvm::any_of(*loop.getBody(), [](Operation &op) {
    return isa<RegisterProductOpInterface, ProductWaitOpInterface>(op) &&
           getStage(&op);
  });
  for (Lookahead &lookahead : Lookahead::getAll(loop))
    if (failed(lookahead.check()) ||
        ((movesProducts || lookahead.needsPeeling()) &&
         failed(verifyProducts(loop))))
      return failure();
  return verifyProgress(loop);
}

bool tilegpu::keepIfValid(ArrayRef<StageOp> stages,
                          const ReplicationAnalysis &replication) {
  auto loop = cast<scf::ForOp>(stages.front()->getParentOp());
  ScopedDiagnosticHandler silence(loop.getContext(), [](Diagnostic &) {});
  if (succeeded(verifyLoop(loop, replication)))
    return true;
  for (Operation &op : *loop.getBody())
    if (llvm::is_contained(stages, getStage(&op)))
      op.removeDiscardableAttr(stageAttrName);
  for (StageOp stage : stages)
    stage.erase();
  return false;
}

namespace {
struct VerifyStagesPass
    : tilegpu::impl::VerifyStagesPassBase<VerifyStagesPass> {
  void runOnOperation() override {
    WalkResult walk = getOperation().walk([&](scf::ForOp loop) -> WalkResult {
      if (loop.getOps<StageOp>().empty())
        return success();
      return verifyLoop(loop, getAnalysis<ReplicationAnalysis>());
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
