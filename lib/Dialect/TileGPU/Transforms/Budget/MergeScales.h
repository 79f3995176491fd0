//===- MergeScales.h - Scales that take turns -------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_MERGESCALES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_MERGESCALES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quartile::tilegpu {

/// Gives scales in tensor memory one buffer, if they have the same type and
/// role and their live ranges do not meet. A copy may then have to wait for the
/// MMA before it, so this is for kernels that would not fit otherwise.
void mergeScales(mlir::func::FuncOp kernel);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_MERGESCALES_H
