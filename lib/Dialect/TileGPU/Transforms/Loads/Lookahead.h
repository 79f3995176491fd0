//===- Lookahead.h - Operands of a later trip -------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_LOOKAHEAD_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_LOOKAHEAD_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace quartile::tilegpu {

/// A second copy of what some ops of a loop need, which can run trips ahead of
/// the loop.
class Lookahead {
public:
  /// Where the copy is: whether the loop makes that trip, its counter, and the
  /// carried values that the ops need.
  using Trip = llvm::SmallVector<mlir::Value>;

  /// Nothing unless the operands of `ops`, which lie in the body of `loop`, are
  /// safe to compute for any trip at any time.
  static std::optional<Lookahead> get(mlir::scf::ForOp loop,
                                      llvm::ArrayRef<mlir::Operation *> ops);

  static mlir::Value isMade(mlir::ValueRange trip) { return trip.front(); }

  Trip createFirst(mlir::OpBuilder &builder);

  /// Computes the operands for `trip` into `copies`, and returns the next trip.
  Trip advance(mlir::OpBuilder &builder, mlir::ValueRange trip,
               mlir::IRMapping &copies);

private:
  mlir::scf::ForOp loop;
  llvm::SmallVector<mlir::BlockArgument> carried;
  llvm::SmallVector<mlir::Operation *> sources;
};

/// Replaces `loop` by one that also carries `inits`. `update` is given their
/// values on a trip, while `loop` is still whole, and returns the next ones.
void carry(mlir::scf::ForOp loop, mlir::ValueRange inits,
           llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::ValueRange)>
               update);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_LOOKAHEAD_H
