//===- Accumulators.h - The sums that threads hold --------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_ACCUMULATORS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_ACCUMULATORS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// The largest set of accumulators that the threads under `root` hold at one
/// time. One lives on in what is computed from it element by element. The
/// types leave out the columns that products skip.
llvm::SmallVector<mlir::RankedTensorType>
getLiveAccumulators(mlir::Operation *root);

/// The registers that each thread of `numWarps` warps needs for those.
int64_t
getAccumulatorRegisters(llvm::ArrayRef<mlir::RankedTensorType> accumulators,
                        unsigned numWarps);

/// The main role, and any other that holds accumulators.
llvm::SmallVector<RoleOp> findComputeRoles(RolesOp roles);

/// The products in `block` that its threads compute as they go, with no wait.
llvm::SmallVector<RegisterProductOpInterface>
findOwnProducts(mlir::Block *block);

/// Whether threads wait in `block` for a `wgmma` in order to work on its
/// result. The tensor core then idles, unless other warps have work for it.
bool waitsForProducts(mlir::Block *block);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_ACCUMULATORS_H
