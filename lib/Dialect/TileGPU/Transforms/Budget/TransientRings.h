//===- TransientRings.h - Rings that lie over each other --------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_TRANSIENTRINGS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_TRANSIENTRINGS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// Whether the kernel that is, or holds, `op` makes rings transient.
bool hasTransientRings(mlir::Operation *op);

/// Whether `ring`, with the depth that it has now, will be transient.
bool canBeTransient(RingOp ring);

/// Places for the buffers of some rings, within one piece of shared memory.
struct Arena {
  /// Buffers share bytes unless their rings are in use at the same time.
  explicit Arena(llvm::ArrayRef<RingOp> rings);

  struct Place {
    RingOp ring;
    size_t index;
    uint64_t size;
    uint64_t offset = 0;
  };

  llvm::SmallVector<Place, 0> places;
  uint64_t size = 0;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_TRANSIENTRINGS_H
