//===- SplitRoles.cpp - One program for each role -------------------------===//
//
// Each role gets a copy of the whole kernel, from which all that its own ops
// do not need is removed. So a ring may end up with several consumers.
//
// Ensures: the kernel is its declarations, one `tilegpu.roles` and a return.
//
//===----------------------------------------------------------------------===//

#include "RoleNeeds.h"
#include "Support/Factors.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SPLITROLESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Erases what the role does not need. Loops and branches are left passing on
/// poison in place of such values.
static void prune(RoleOp role, StringAttr main) {
  Dependencies needs = findNeeds(role, role.getNameAttr(), main);
  SmallVector<Operation *> ops;
  role.getBody()->walk<WalkOrder::PreOrder>(
      [&](Operation *op) { ops.push_back(op); });
  for (Operation *op : llvm::reverse(ops)) {
    op->removeAttr(roleAttrName);
    if (!op->hasTrait<OpTrait::IsTerminator>() && !needs.contains(op)) {
      op->erase();
      continue;
    }
    OpBuilder atStart(role.getRegion());
    for (OpOperand &operand : op->getOpOperands())
      if (!needs.contains(operand.get()))
        operand.set(ub::PoisonOp::create(atStart, op->getLoc(),
                                         operand.get().getType()));
  }
}

namespace {
struct SplitRolesPass : tilegpu::impl::SplitRolesPassBase<SplitRolesPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    SplitRolesPassBase::getDependentDialects(registry);
    registry.insert<ub::UBDialect>();
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<RoleAttr> planned = requirePlannedRoles(kernel);
    if (planned.empty())
      return signalPassFailure();
    if (kernel.getNumResults() != 0) {
      kernel.emitError("a kernel cannot return values from its roles");
      return signalPassFailure();
    }
    kernel->removeAttr(rolesAttrName);

    Block &entry = kernel.front();
    SmallVector<Operation *> program = getProgram(entry);

    OpBuilder builder(entry.getTerminator());
    auto roles =
        RolesOp::create(builder, kernel.getLoc(), TypeRange(), ValueRange());
    Block *body = builder.createBlock(&roles.getRegion());
    for (RoleAttr plan : planned) {
      builder.setInsertionPointToEnd(body);
      auto role = RoleOp::create(builder, kernel.getLoc(),
                                 plan.getName().getValue(), plan.getWarps(),
                                 /*registers=*/nullptr, /*scratch=*/nullptr);
      builder.createBlock(&role.getRegion());
      IRMapping copies;
      for (Operation *op : program)
        builder.clone(*op, copies);
      prune(role, planned.front().getName());
    }
    for (Operation *op : llvm::reverse(program))
      op->erase();

    RewritePatternSet patterns(&getContext());
    scf::ForOp::getCanonicalizationPatterns(patterns, &getContext());
    scf::IfOp::getCanonicalizationPatterns(patterns, &getContext());
    scf::WhileOp::getCanonicalizationPatterns(patterns, &getContext());
    (void)applyPatternsGreedily(kernel, std::move(patterns));
  }
};
} // namespace
