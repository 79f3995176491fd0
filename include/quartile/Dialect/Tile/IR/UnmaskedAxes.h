//===- UnmaskedAxes.h - Where a view may exceed its array -------*- C++ -*-===//
//
// A view that is derived from pointers takes an extent from their mask. Along
// an axis without one, the extent only bounds where programs might read, and
// may lie past the end of the array. Its loads must not grow along that axis.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILE_IR_UNMASKEDAXES_H
#define QUARTILE_DIALECT_TILE_IR_UNMASKEDAXES_H

#include "quartile/Dialect/Tile/IR/Tile.h"

namespace quartile::tile {

/// On a view load: for each axis of the view, whether it had no mask.
inline constexpr llvm::StringLiteral kUnmaskedAttr = "tile.unmasked";

/// Whether `load` may read more along `axis` of its tile than it does.
inline bool canGrow(ViewLoadOp load, unsigned axis) {
  auto unmasked = load->getAttrOfType<mlir::DenseBoolArrayAttr>(kUnmaskedAttr);
  return !unmasked ||
         !unmasked.asArrayRef().take_back(load.getType().getRank())[axis];
}

} // namespace quartile::tile

#endif // QUARTILE_DIALECT_TILE_IR_UNMASKEDAXES_H
