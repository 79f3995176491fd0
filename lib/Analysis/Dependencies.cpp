//===- Dependencies.cpp - What some ops need ------------------------------===//

#include "quartile/Analysis/Dependencies.h"

#include "quartile/Analysis/ControlFlow.h"

#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace quartile;

bool quartile::runsForItsEffects(Operation *op) {
  return !op->hasTrait<OpTrait::IsTerminator>() &&
         !isa<RegionBranchOpInterface>(op) && !wouldOpBeTriviallyDead(op);
}

void Dependencies::add(Operation *op) {
  visit(op);
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    visit(value.getDefiningOp() ? value.getDefiningOp()
                                : value.getParentBlock()->getParentOp());
    for (OpOperand *incoming : getIncomingOperands(value))
      visit(incoming->get());
  }
}

void Dependencies::visit(Value value) {
  if (values.insert(value).second)
    worklist.push_back(value);
}

void Dependencies::visit(Operation *op) {
  if (!root->isProperAncestor(op) || (isGiven && isGiven(op)) ||
      !ops.insert(op).second)
    return;
  visit(op->getParentOp());
  if (isa<RegionBranchOpInterface>(op)) {
    for (OpOperand *control : getControlOperands(op))
      visit(control->get());
    return;
  }
  for (Value operand : op->getOperands())
    visit(operand);
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      visit(&nested);
}
