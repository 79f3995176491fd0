//===- Dependencies.h - What some ops need ----------------------*- C++ -*-===//

#ifndef QUARTILE_ANALYSIS_DEPENDENCIES_H
#define QUARTILE_ANALYSIS_DEPENDENCIES_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseSet.h"

namespace quartile {

/// Whether `op` must run even if nothing uses its results. A loop or branch
/// runs only for what is in it.
bool runsForItsEffects(mlir::Operation *op);

/// Some ops within `root`, and the ops and values that they cannot do without.
/// Of what a loop or branch passes on, only the values that are needed count.
class Dependencies {
public:
  /// The results of ops that satisfy `isGiven` are taken as they are.
  explicit Dependencies(
      mlir::Operation *root,
      llvm::function_ref<bool(mlir::Operation *)> isGiven = {})
      : root(root), isGiven(isGiven) {}

  void add(mlir::Operation *op);

  bool contains(mlir::Operation *op) const { return ops.contains(op); }
  bool contains(mlir::Value value) const { return values.contains(value); }

private:
  void visit(mlir::Operation *op);
  void visit(mlir::Value value);

  mlir::Operation *root;
  llvm::function_ref<bool(mlir::Operation *)> isGiven;
  llvm::DenseSet<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> values;
  llvm::SmallVector<mlir::Value> worklist;
};

} // namespace quartile

#endif // QUARTILE_ANALYSIS_DEPENDENCIES_H
