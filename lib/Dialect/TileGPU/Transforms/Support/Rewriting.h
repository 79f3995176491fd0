//===- Rewriting.h - Small steps that many passes take ----------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_REWRITING_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_REWRITING_H

#include "mlir/IR/Builders.h"

namespace quartile::tilegpu {

mlir::Value createI32(mlir::OpBuilder &builder, mlir::Location loc,
                      int64_t value);

/// Adds floats or integers.
mlir::Value createAdd(mlir::OpBuilder &builder, mlir::Location loc,
                      mlir::Value lhs, mlir::Value rhs);

/// `sum` plus `init`, unless that is a constant zero.
mlir::Value addInitialValue(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value init, mlir::Value sum);

/// The sum of a tile along `axis`.
mlir::Value createSum(mlir::ImplicitLocOpBuilder &builder, mlir::Value tile,
                      unsigned axis);

/// Erases the ops in `root` that are unused and have no side effects.
void eraseDeadOps(mlir::Operation *root);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_REWRITING_H
