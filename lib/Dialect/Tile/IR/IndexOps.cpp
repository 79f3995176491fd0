//===- IndexOps.cpp - Tiles whose elements are indices --------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile::tile;

LogicalResult GatherOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  Type src = adaptor.getSrc().getType();
  ArrayRef<int64_t> shape = getShape(adaptor.getIndices().getType());
  SmallVector<int64_t> picked(getShape(src));
  int64_t axis = adaptor.getAxisAttr().getInt();
  if (axis < 0 || axis >= std::ssize(picked))
    return emitOptionalError(loc, formatShape(picked), " has no axis ", axis);
  if (shape.size() == picked.size())
    picked[axis] = shape[axis];
  if (!llvm::equal(picked, shape))
    return emitOptionalError(loc, "indices of shape ", formatShape(shape),
                             " cannot gather from ", formatShape(getShape(src)),
                             ": only axis ", axis, " may differ");
  if (isa<Float4E2M1FNType>(getElementTypeOrSelf(src)))
    return emitOptionalError(loc, "cannot gather FP4 values; convert them");
  types.push_back(withShape(src, shape));
  return success();
}

LogicalResult HistogramOp::verify() {
  if (getSrc().getType().getRank() == 1 && getType().getRank() == 1)
    return success();
  return emitError() << "a histogram and its input have one axis, not "
                     << formatShape(getType().getShape()) << " and "
                     << formatShape(getSrc().getType().getShape());
}
