//===- Progress.h - Whether stages can deadlock -----------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_PROGRESS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_PROGRESS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// Whether only the role of `loop` uses `ring`, which is empty when the loop
/// starts and is used alike on every trip.
bool hasRingToItself(mlir::scf::ForOp loop, RingOp ring);

/// The ops on `rings` that `loop` runs in that many trips, in their order.
/// Those that `alwaysRun` do so for trips past the last one too.
llvm::SmallVector<mlir::Operation *>
listSteps(mlir::scf::ForOp loop, const llvm::SetVector<RingOp> &rings,
          unsigned trips,
          llvm::function_ref<bool(mlir::Operation *)> alwaysRun = {});

/// Reports an error if the stages of `loop` could make roles wait for each
/// other, or a role for itself, for ever.
mlir::LogicalResult verifyProgress(mlir::scf::ForOp loop);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_PROGRESS_H
