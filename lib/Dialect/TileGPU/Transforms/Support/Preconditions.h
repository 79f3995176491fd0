//===- Preconditions.h - What passes expect of edited IR --------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_PRECONDITIONS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_PRECONDITIONS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// Reports an error unless the extents of all tiles are powers of two.
mlir::LogicalResult checkPadded(mlir::func::FuncOp kernel);

/// Reports an error unless `kernel` is padded and still one program, without
/// roles, whose control flow is all `scf.for`, `scf.if` and `scf.while`.
mlir::LogicalResult checkSequential(mlir::func::FuncOp kernel);

/// Reports an error unless the tensor cores take every dot as it is.
mlir::LogicalResult checkDotsFit(mlir::func::FuncOp kernel,
                                 const Target &target);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_PRECONDITIONS_H
