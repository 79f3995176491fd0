//===- ExtraOps.h - Libraries and other grids -------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILE_IR_EXTRAOPS_H
#define QUARTILE_DIALECT_TILE_IR_EXTRAOPS_H

#include "quartile/Dialect/Tile/IR/Tile.h"

#define GET_OP_CLASSES
#include "quartile/Dialect/Tile/IR/ExtraOps.h.inc"

#endif // QUARTILE_DIALECT_TILE_IR_EXTRAOPS_H
