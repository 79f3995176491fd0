//===- DropDeadState.cpp - Remove what raising leaves behind --------------===//
//
// A pointer that a loop advances keeps itself alive after its load is gone, and
// so does a sum that is never read. Loads that share an index each state the
// same launch conditions.
//
//===----------------------------------------------------------------------===//

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Analysis/Dependencies.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace quartile::tile {
#define GEN_PASS_DEF_DROPDEADSTATEPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

/// Passes poison on in place of dead values, whose ops then have no use.
static void cutOffDeadValues(func::FuncOp kernel) {
  Dependencies live(kernel);
  kernel.getBody().walk([&](Operation *op) {
    if (isa<func::ReturnOp>(op) || runsForItsEffects(op))
      live.add(op);
  });
  OpBuilder builder(kernel.getBody());
  kernel.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (!getOutgoingValues(use).empty() && !live.contains(use.get()))
        use.set(
            ub::PoisonOp::create(builder, op->getLoc(), use.get().getType()));
  });
}

namespace {
struct DropDeadState : tile::impl::DropDeadStatePassBase<DropDeadState> {
  void runOnOperation() override {
    cutOffDeadValues(getOperation());
    RewritePatternSet patterns(&getContext());
    scf::ForOp::getCanonicalizationPatterns(patterns, &getContext());
    scf::IfOp::getCanonicalizationPatterns(patterns, &getContext());
    scf::WhileOp::getCanonicalizationPatterns(patterns, &getContext());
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
