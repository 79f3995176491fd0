//===- TileOps.td - All ops of the tile dialect ------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILE_IR_TILEOPS_TD
#define QUARTILE_DIALECT_TILE_IR_TILEOPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "quartile/Dialect/Tile/IR/TileAttrs.td"
include "quartile/Dialect/Tile/IR/TileTypes.td"

include "quartile/Dialect/Tile/IR/DotOps.td"
include "quartile/Dialect/Tile/IR/IndexOps.td"
include "quartile/Dialect/Tile/IR/PointerOps.td"
include "quartile/Dialect/Tile/IR/ProgramOps.td"
include "quartile/Dialect/Tile/IR/ReduceOps.td"
include "quartile/Dialect/Tile/IR/ShapeOps.td"
include "quartile/Dialect/Tile/IR/ViewOps.td"

#endif // QUARTILE_DIALECT_TILE_IR_TILEOPS_TD
