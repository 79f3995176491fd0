//===- ViewOps.cpp - Memory access through strided views ------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile::tile;

static LogicalResult verifyAccess(Operation *op, ViewType view,
                                  ValueRange offsets, RankedTensorType tile) {
  if (offsets.size() != view.getRank())
    return op->emitError() << "a view of rank " << view.getRank() << " needs "
                           << view.getRank() << " offsets, not "
                           << offsets.size();
  if (tile.getRank() > view.getRank())
    return op->emitError() << "a " << formatShape(tile.getShape())
                           << " tile has more axes than its view, of rank "
                           << view.getRank();
  if (tile.getElementType() != view.getElementType())
    return op->emitError() << "the tile holds " << tile.getElementType()
                           << " but the view holds " << view.getElementType();
  return success();
}

void MakeViewOp::build(OpBuilder &builder, OperationState &state, Value base,
                       ValueRange shape, ValueRange strides,
                       ViewLayout layout) {
  Type element = cast<PointerType>(base.getType()).getPointeeType();
  build(builder, state, ViewType::get(shape.size(), element, layout), base,
        shape, strides);
}

LogicalResult MakeViewOp::verify() {
  unsigned rank = getType().getRank();
  if (getNumOperands() == 1 + 2 * rank)
    return success();
  return emitError() << "a view of rank " << rank << " needs " << rank
                     << " extents and as many strides";
}

void ViewLoadOp::build(OpBuilder &builder, OperationState &state, Value view,
                       ValueRange offsets, ArrayRef<int64_t> shape,
                       TypedAttr fill, bool confined) {
  Type element = cast<ViewType>(view.getType()).getElementType();
  build(builder, state, withShape(element, shape), view, offsets, fill,
        confined, /*unfilled_rows=*/false, /*used=*/nullptr, /*evict=*/nullptr);
}

APInt ViewLoadOp::getFillBits() {
  if (auto fill = dyn_cast_if_present<FloatAttr>(getFillAttr()))
    return fill.getValue().bitcastToAPInt();
  if (auto fill = dyn_cast_if_present<IntegerAttr>(getFillAttr()))
    return fill.getValue();
  return APInt::getZero(getElementBitWidth(getType()));
}

LogicalResult ViewLoadOp::verify() {
  if (getUsed() && failed(verifyUsedShape(*this, getUsedAttr())))
    return failure();
  TypedAttr fill = getFillAttr();
  if (fill && (!isa<FloatAttr, IntegerAttr>(fill) ||
               fill.getType() != getType().getElementType()))
    return emitError() << "the fill must be a number of type "
                       << getType().getElementType() << ", not " << fill;
  return verifyAccess(*this, getView().getType(), getOffsets(), getType());
}

LogicalResult ViewStoreOp::verify() {
  if (getView().getType().isPacked())
    return emitError("a packed view cannot be stored to");
  return verifyAccess(*this, getView().getType(), getOffsets(),
                      getValue().getType());
}

LogicalResult LoadScaledOp::verify() {
  if (getUsed() && failed(verifyUsedShape(*this, getUsedAttr())))
    return failure();
  RankedTensorType values = getValueTile().getType();
  RankedTensorType scales = getScaleTile().getType();
  if (failed(
          verifyAccess(*this, getValues().getType(), getOffsets(), values)) ||
      failed(verifyAccess(*this, getScales().getType(), getOffsets(), scales)))
    return failure();

  int64_t block = values.getShape().back() / scales.getShape().back();
  if (values.getShape().drop_back() != scales.getShape().drop_back() ||
      !getScaledFormat(values.getElementType(), scales.getElementType(), block))
    return emitError() << values << " with scales " << scales
                       << " is not a whole number of NVFP4 or MX blocks";

  APInt offset;
  if (matchPattern(getOffsets().back(), m_ConstantInt(&offset)) &&
      offset.srem(block) != 0)
    return emitError() << "the K offset " << offset.getSExtValue()
                       << " is not a multiple of the block size " << block;
  return success();
}
