//===- RoleNeeds.h - What each role runs ------------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_ROLENEEDS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_ROLENEEDS_H

#include "quartile/Analysis/Dependencies.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// The role that `op` is assigned to. An op with effects that names none
/// belongs to `main`; any other gives null, and runs wherever it is needed.
mlir::StringAttr getOwner(mlir::Operation *op, mlir::StringAttr main);

/// What `role` keeps of the sequential program within `root`: its own ops and
/// all that they need. A ring's wait is needed where its buffers are, and a
/// release goes with its wait.
Dependencies findNeeds(mlir::Operation *root, mlir::StringAttr role,
                       mlir::StringAttr main);

/// The roles of a sequential `kernel`. None after an error.
llvm::SmallVector<RoleAttr> requirePlannedRoles(mlir::func::FuncOp kernel);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_ROLENEEDS_H
