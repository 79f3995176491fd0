//===- MergeRings.h - One ring for those that take turns --------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_MERGERINGS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_MERGERINGS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include <set>

namespace quartile::tilegpu {

/// For each ring, the agents of each role that will wait for it.
using Consumers =
    llvm::DenseMap<mlir::Value, std::set<std::pair<llvm::StringRef, Agent>>>;

/// Replaces rings whose live ranges do not meet by one, whose slots they use in
/// turn. `kernel` is one sequential program.
void mergeRings(mlir::func::FuncOp kernel, const Consumers &consumers,
                const Target &target);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_ROLES_MERGERINGS_H
