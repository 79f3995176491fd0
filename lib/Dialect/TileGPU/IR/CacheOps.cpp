//===- CacheOps.cpp - Hints to the L2 cache -------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

LogicalResult PrefetchOp::verify() {
  RankedTensorType pointers = getPtr().getType();
  if (!isa<tile::PointerType>(pointers.getElementType()) ||
      (getMask() && getMask().getType() != tile::getMaskType(pointers)))
    return emitOpError("needs a pointer, and any mask bit, for each element");
  if (getAxis() >= pointers.getRank())
    return emitOpError() << "has no axis " << getAxis();
  return success();
}
