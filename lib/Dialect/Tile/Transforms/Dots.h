//===- Dots.h - What all kinds of dot have in common ------------*- C++ -*-===//

#ifndef QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_DOTS_H
#define QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_DOTS_H

#include "mlir/IR/Operation.h"

namespace quartile::tile {

/// The accumulator of `op` if it is any kind of dot, else null.
mlir::OpOperand *getAccumulator(mlir::Operation *op);

/// The dot in `block` that gives `value`, if it starts from zero and has no
/// second use: such a dot is free to accumulate onto something else.
mlir::Operation *matchBareProduct(mlir::Value value, mlir::Block *block);

/// Whether `tile` is a factor of a dot, after only moves and conversions.
bool feedsDot(mlir::Value tile);

} // namespace quartile::tile

#endif // QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_DOTS_H
