//===- Replication.h - What any role can compute ----------------*- C++ -*-===//
//
// Roles share no registers, so a role that needs a value computes it again.
// That is impossible for what depends on a product of the tensor cores, on an
// op with side effects, or on memory that the kernel may change; roles run
// out of step, so a load could overtake a store. Such values are *bound* to
// the compute role, as is all that lies under control flow that they steer.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_ANALYSIS_REPLICATION_H
#define QUARTILE_DIALECT_TILEGPU_ANALYSIS_REPLICATION_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseSet.h"

namespace quartile::tilegpu {

class ReplicationAnalysis {
public:
  explicit ReplicationAnalysis(mlir::Operation *kernel);

  bool isBound(mlir::Value value) const { return values.contains(value); }
  /// Whether only the compute role can run `op`.
  bool isBound(mlir::Operation *op) const { return ops.contains(op); }

  /// Whether `op` must keep its place among the accesses to global memory.
  bool isOrdered(mlir::Operation *op) const { return ordered.contains(op); }

private:
  void bind(mlir::Operation *op);
  void bind(mlir::Value value);

  llvm::DenseSet<mlir::Value> values;
  llvm::DenseSet<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Operation *> ordered;
  llvm::SmallVector<mlir::Value> worklist;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_ANALYSIS_REPLICATION_H
