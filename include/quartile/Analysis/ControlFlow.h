//===- ControlFlow.h - Values across regions --------------------*- C++ -*-===//

#ifndef QUARTILE_ANALYSIS_CONTROLFLOW_H
#define QUARTILE_ANALYSIS_CONTROLFLOW_H

#include "mlir/Interfaces/ControlFlowInterfaces.h"

namespace quartile {

/// The loop or branch whose regions define `value`, or whose result it is.
mlir::RegionBranchOpInterface getDefiningBranch(mlir::Value value);

/// The operands that a loop or branch passes on to become `value`.
llvm::SmallVector<mlir::OpOperand *> getIncomingOperands(mlir::Value value);

/// The loop or branch that `use` enters or is a terminator's operand in.
mlir::RegionBranchOpInterface getUsingBranch(mlir::OpOperand &use);

/// The arguments and results that `use` is passed on to become.
llvm::SmallVector<mlir::Value> getOutgoingValues(mlir::OpOperand &use);

/// The operands that decide where control goes: bounds and conditions.
llvm::SmallVector<mlir::OpOperand *> getControlOperands(mlir::Operation *op);

/// `values` and all that they depend on, loop bounds and conditions included.
llvm::SetVector<mlir::Value> findSources(mlir::ValueRange values);

/// Whether `root`, or any op in it, is one of `Ops`.
template <typename... Ops>
bool contains(mlir::Operation *root) {
  return root
      ->walk([](mlir::Operation *op) {
        return mlir::WalkResult(mlir::failure(llvm::isa<Ops...>(op)));
      })
      .wasInterrupted();
}

} // namespace quartile

#endif // QUARTILE_ANALYSIS_CONTROLFLOW_H
