//===- RoleNeeds.h - What each role runs ------------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_ROLENEEDS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_ROLENEEDS_H

#include "quartile/Analysis/Dependencies.h"

namespace quartile::tilegpu {

/// What `role` keeps of the sequential program within `root`: its own ops and
/// all that they need. A ring's wait is needed where its buffers are, and a
/// release goes with its wait.
Dependencies findNeeds(mlir::Operation *root, llvm::StringRef role);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_ROLENEEDS_H
