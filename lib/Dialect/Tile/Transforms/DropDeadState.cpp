//===- DropDeadState.cpp - Remove what raising leaves behind --------------===//
//
// A pointer that a loop advances keeps itself alive after its load is gone, and
// loads that share an index each state the same launch conditions.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace quartile::tile {
#define GEN_PASS_DEF_DROPDEADSTATEPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

/// Whether `carried` is only used to compute its own next value.
static bool onlyFeedsItself(scf::ForOp loop, BlockArgument carried) {
  llvm::SetVector<Value> reached;
  reached.insert(carried);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      if (&use == loop.getTiedLoopYieldedValue(carried))
        continue;
      if (!wouldOpBeTriviallyDead(user) || user->getNumRegions() != 0)
        return false;
      reached.insert_range(user->getResults());
    }
  }
  return true;
}

/// Stops a dead value from changing; the loop's own patterns then remove it.
static LogicalResult freezeDeadValue(scf::ForOp loop,
                                     PatternRewriter &rewriter) {
  for (BlockArgument carried : loop.getRegionIterArgs()) {
    OpOperand *next = loop.getTiedLoopYieldedValue(carried);
    if (carried.use_empty() || next->get() == carried ||
        !loop.getTiedLoopResult(carried).use_empty() ||
        !onlyFeedsItself(loop, carried))
      continue;
    rewriter.modifyOpInPlace(next->getOwner(), [&] { next->set(carried); });
    return success();
  }
  return failure();
}

namespace {
struct DropDeadState : tile::impl::DropDeadStatePassBase<DropDeadState> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(freezeDeadValue);
    scf::ForOp::getCanonicalizationPatterns(patterns, &getContext());
    // What is left if the driver gives up early is dead, but correct.
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));

    llvm::DenseSet<Value> required;
    getOperation().walk([&](RequireNonNegativeOp op) {
      if (!required.insert(op.getValue()).second)
        op.erase();
    });
  }
};
} // namespace
