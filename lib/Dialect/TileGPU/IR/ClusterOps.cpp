//===- ClusterOps.cpp - Programs on clusters ------------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

LogicalResult ClusterAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  unsigned parts, unsigned splits, bool pair,
                                  bool swapped) {
  if (!llvm::isPowerOf2_32(parts) || splits == 0 || splits > maxSize / parts)
    return emitError()
           << "a cluster has 1, 2, 4 or 8 parts, at least one split, "
              "and at most "
           << maxSize << " CTAs";
  if ((pair && parts == 1) || (swapped && !pair))
    return emitError() << "only two parts make a pair, and only a pair swaps";
  return success();
}

ClusterAttr tilegpu::getCluster(Operation *op) {
  for (Operation *parent = op; parent; parent = parent->getParentOp())
    if (auto cluster = parent->getAttrOfType<ClusterAttr>(clusterAttrName))
      return cluster;
  return ClusterAttr::get(op->getContext(), /*parts=*/1, /*splits=*/1,
                          /*pair=*/false, /*swapped=*/false);
}

LogicalResult JoinPairOp::verify() {
  ArrayRef<int64_t> half = getSrc().getType().getShape();
  if (!getCluster(*this).getPair() ||
      getType().getShape() != ArrayRef({half[0], 2 * half[1]}))
    return emitOpError("needs a pair of CTAs, and must double the columns");
  return success();
}

LogicalResult SumSplitsOp::verify() {
  unsigned shares = getCluster(*this).getShares();
  auto isShare = [&](Type tile, Type share) {
    SmallVector<int64_t> shape(cast<ShapedType>(share).getShape());
    shape[getAxis()] *= shares;
    return cast<ShapedType>(tile).getShape() == ArrayRef(shape);
  };
  if (getTiles().empty() ||
      !llvm::equal(getTiles().getTypes(), getResultTypes(), isShare))
    return emitOpError() << "must give one of " << shares
                         << " shares of each tile";
  return success();
}

LogicalResult LoadRemoteOp::verify() {
  BufferType buffer = getBuffer().getType();
  if (buffer.getShape() != getType().getShape() ||
      !buffer.getElementType().isF32())
    return emitOpError("cannot change the shape or element type");
  if (unsigned splits = getCluster(*this).getSplits(); getFlip() >= splits)
    return emitOpError() << "reads beyond the " << splits << " splits";
  return success();
}
