//===- BufferOps.cpp - Buffers and registers ------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

template <typename From, typename To>
static LogicalResult verifySameTile(Operation *op, From from, To to) {
  if (from.getShape() == to.getShape() &&
      from.getElementType() == to.getElementType())
    return success();
  return op->emitOpError()
         << "cannot change the shape or element type, but has " << from
         << " and " << to;
}

LogicalResult ConvertLayoutOp::verify() {
  if (!getLayout(getSrc().getType()) || !getLayout(getType()))
    return emitOpError("needs a layout on both sides");
  return verifySameTile(*this, getSrc().getType(), getType());
}

void BufferSliceOp::build(OpBuilder &builder, OperationState &state, Value src,
                          ValueRange offsets, ArrayRef<int64_t> shape) {
  auto whole = cast<BufferType>(src.getType());
  build(builder, state,
        builder.getType<BufferType>(shape, whole.getElementType(),
                                    whole.getLayout()),
        src, offsets);
}

OpFoldResult BufferSliceOp::fold(FoldAdaptor) {
  return getSrc().getType() == getType() ? getSrc() : Value();
}

LogicalResult BufferSliceOp::verify() {
  BufferType whole = getSrc().getType(), part = getType();
  if (whole.getLayout() != part.getLayout() ||
      whole.getElementType() != part.getElementType() ||
      !llvm::equal(part.getShape(), whole.getShape(), std::less_equal<>()))
    return emitOpError() << "result " << part << " is no part of " << whole;
  if (getOffsets().size() != whole.getShape().size())
    return emitOpError() << "needs " << whole.getShape().size()
                         << " offsets, but has " << getOffsets().size();
  return success();
}

static BufferType transpose(BufferType type) {
  MLIRContext *context = type.getContext();
  return BufferType::get(
      context, {type.getShape()[1], type.getShape()[0]}, type.getElementType(),
      LayoutAttr::get(context, type.getMap().transpose({1, 0})));
}

void BufferTransOp::build(OpBuilder &builder, OperationState &state,
                          Value src) {
  build(builder, state, transpose(cast<BufferType>(src.getType())), src);
}

OpFoldResult BufferTransOp::fold(FoldAdaptor) {
  auto inner = getSrc().getDefiningOp<BufferTransOp>();
  return inner ? inner.getSrc() : Value();
}

LogicalResult BufferTransOp::verify() {
  BufferType src = getSrc().getType();
  if (src.getShape().size() != 2 || transpose(src) != getType())
    return emitOpError() << "result " << getType()
                         << " is not the transpose of " << src;
  return success();
}

LogicalResult LoadSharedOp::verify() {
  return verifySameTile(*this, getBuffer().getType(), getType());
}

LogicalResult StoreSharedOp::verify() {
  return verifySameTile(*this, getValue().getType(), getBuffer().getType());
}

LogicalResult CopyAsyncOp::verify() {
  RankedTensorType pointers = getPtr().getType();
  BufferType buffer = getBuffer().getType();
  auto pointer = dyn_cast<tile::PointerType>(pointers.getElementType());
  SmallVector<int64_t> shape(pointers.getShape());
  Type element = pointer ? pointer.getPointeeType() : Type();
  uint64_t width = getWidth();
  if (getMask() && getMask().getType() != tile::getMaskType(pointers))
    return emitOpError("needs a bit of its mask for each pointer");
  if (!getStrides().empty() && getStrides().size() != shape.size())
    return emitOpError("needs a stride for each axis, or none");
  if (shape.size() == 3 && buffer.getShape().size() == 2) {
    if (!element || !element.isInteger(8) ||
        pointers.getNumElements() != buffer.getFootprint() || getAxis() != 2 ||
        width != 16 || shape[2] < 16)
      return emitOpError("must move all bytes of a buffer's atoms, 16 at once");
    return success();
  }
  if (element && element.isInteger(8) && buffer.getElementBits() == 4 &&
      getAxis() < shape.size()) {
    element = buffer.getElementType();
    shape[getAxis()] *= 2;
    width *= 2;
  }
  if (element != buffer.getElementType() ||
      ArrayRef(shape) != buffer.getMap().getShape())
    return emitOpError("needs a pointer for each element of a whole buffer");
  if (getAxis() >= pointers.getRank() ||
      !llvm::is_contained({32u, 64u, 128u}, width * buffer.getElementBits()) ||
      width > buffer.getMap().getContiguity(Dim::Offset, getAxis()))
    return emitOpError(
        "must move 4, 8 or 16 bytes that are contiguous in the buffer");
  return success();
}

static bool hasRowInEachLane(BufferType buffer) {
  return buffer.getShape()[0] >= tensorMemoryLanes &&
         buffer.getMap() ==
             makeTensorAccumulatorLayout(buffer.getMap().getShape());
}

LogicalResult LoadTensorOp::verify() {
  BufferType buffer = getBuffer().getType();
  if (failed(verifySameTile(*this, buffer, getType())))
    return failure();
  if (!hasRowInEachLane(buffer))
    return emitOpError("reads only accumulators of 128 rows or more");
  return success();
}

LinearLayout LoadTensorOp::getResultLayout() {
  return makeTensorLoadLayout(getType().getShape(), getRole(*this).getWarps());
}

static LogicalResult verifyTensorWrite(Operation *op, RankedTensorType tile,
                                       TypedValue<BufferType> written) {
  BufferType buffer = written.getType();
  if (failed(verifySameTile(op, tile, buffer)))
    return failure();
  if (!hasRowInEachLane(buffer) || buffer.getShape()[1] < 8)
    return op->emitOpError("writes only 128 rows or more of at least 8 "
                           "columns, with a row in each lane");
  if (getCluster(op).getPair() && buffer.getElementBits() == 32)
    return op->emitOpError("cannot write the sums of a pair");
  Value whole = written;
  while (auto slice = whole.getDefiningOp<BufferSliceOp>())
    whole = slice.getSrc();
  auto wait = whole.getDefiningOp<RingWaitOp>();
  auto ring = wait ? wait.getRing().getDefiningOp<RingOp>() : nullptr;
  if (ring && !ring.getInPlace())
    return op->emitOpError(
        "can write a full slot only if its ring is 'in_place'");
  return success();
}

LogicalResult StoreTensorOp::verify() {
  return verifyTensorWrite(*this, getValue().getType(), getBuffer());
}

LinearLayout StoreTensorOp::getOperandLayout(unsigned) {
  return makeTensorLoadLayout(getValue().getType().getShape(),
                              getRole(*this).getWarps());
}

LinearLayout StoreTensorOp::getResultLayout() {
  llvm_unreachable("the op has no result");
}

LogicalResult RescaleTensorOp::verify() {
  return verifyTensorWrite(*this, getFactors().getType(), getBuffer());
}

LinearLayout RescaleTensorOp::getOperandLayout(unsigned) {
  return makeTensorLoadLayout(getFactors().getType().getShape(),
                              getRole(*this).getWarps());
}

LinearLayout RescaleTensorOp::getResultLayout() {
  llvm_unreachable("the op has no result");
}
