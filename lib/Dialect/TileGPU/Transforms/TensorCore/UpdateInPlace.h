//===- UpdateInPlace.h - A sum that stays in tensor memory ------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_UPDATEINPLACE_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_UPDATEINPLACE_H

#include "Placement.h"

namespace quartile::tilegpu {

/// Moves `sum` to an `in_place` ring, and leaves flags that are true where it
/// was. Adds to `accumulators` the buffer that each of its dots must add to.
void updateInPlace(
    const CarriedSum &sum,
    llvm::DenseMap<mlir::Operation *, mlir::Value> &accumulators);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_UPDATEINPLACE_H
