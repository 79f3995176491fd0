//===- ControlFlow.cpp - Values across regions ----------------------------===//

#include "quartile/Analysis/ControlFlow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;

// Loops and branches are matched by hand because `RegionBranchOpInterface`
// leaves out the edges that constant bounds rule out, and a rewrite must keep
// those well-formed too.

RegionBranchOpInterface quartile::getDefiningBranch(Value value) {
  Operation *op = value.getDefiningOp();
  return dyn_cast<RegionBranchOpInterface>(
      op ? op : value.getParentBlock()->getParentOp());
}

RegionBranchOpInterface quartile::getUsingBranch(OpOperand &use) {
  Operation *op = use.getOwner();
  return dyn_cast<RegionBranchOpInterface>(
      op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op);
}

SmallVector<Value> quartile::getOutgoingValues(OpOperand &use) {
  Operation *branch = getUsingBranch(use);
  unsigned number = use.getOperandNumber();
  if (auto loop = dyn_cast_if_present<scf::ForOp>(branch)) {
    unsigned controls =
        use.getOwner() == loop ? loop.getNumControlOperands() : 0;
    if (number < controls)
      return {};
    return {loop.getRegionIterArg(number - controls),
            loop.getResult(number - controls)};
  }
  if (auto loop = dyn_cast_if_present<scf::WhileOp>(branch)) {
    if (!isa<scf::ConditionOp>(use.getOwner()))
      return {loop.getBeforeArguments()[number]};
    if (number == 0)
      return {};
    return {loop.getAfterArguments()[number - 1], loop.getResult(number - 1)};
  }
  if (branch && use.getOwner() != branch)
    return {branch->getResult(number)};
  return {};
}

/// The operands of a branch and of its regions' terminators.
static SmallVector<OpOperand *> getBoundaryOperands(Operation *branch) {
  SmallVector<OpOperand *> operands(
      llvm::make_pointer_range(branch->getOpOperands()));
  for (Region &region : branch->getRegions())
    for (Block &block : region)
      llvm::append_range(operands, llvm::make_pointer_range(
                                       block.getTerminator()->getOpOperands()));
  return operands;
}

SmallVector<OpOperand *> quartile::getIncomingOperands(Value value) {
  Operation *branch = getDefiningBranch(value);
  if (!branch)
    return {};
  return llvm::filter_to_vector<6>(
      getBoundaryOperands(branch), [&](OpOperand *use) {
        return llvm::is_contained(getOutgoingValues(*use), value);
      });
}

SmallVector<OpOperand *> quartile::getControlOperands(Operation *op) {
  if (!isa<RegionBranchOpInterface>(op))
    return {};
  return llvm::filter_to_vector<6>(getBoundaryOperands(op), [](OpOperand *use) {
    return getOutgoingValues(*use).empty();
  });
}

SetVector<Value> quartile::findSources(ValueRange values) {
  SetVector<Value> sources(values.begin(), values.end());
  for (unsigned i = 0; i < sources.size(); ++i) {
    Value value = sources[i];
    if (Operation *branch = getDefiningBranch(value)) {
      for (OpOperand *use : getIncomingOperands(value))
        sources.insert(use->get());
      for (OpOperand *use : getControlOperands(branch))
        sources.insert(use->get());
    } else if (Operation *op = value.getDefiningOp()) {
      op->walk([&](Operation *nested) {
        sources.insert_range(nested->getOperands());
      });
    }
  }
  return sources;
}
