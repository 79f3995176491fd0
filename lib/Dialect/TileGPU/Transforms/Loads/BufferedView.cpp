//===- BufferedView.cpp - The buffer of a view load -----------------------===//

#include "BufferedView.h"
#include "Support/Factors.h"
#include "Support/Rewriting.h"

#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The fewest columns of packed FP4 that fill whole bytes.
static constexpr int64_t packedByteSpan = 32;

llvm::Error BufferedView::planGranules(int64_t unitBits, AxisAnalysis &axes) {
  unsigned bits = load.getType().getElementTypeBitWidth();
  if (isPacked()) {
    if (load.getConfined())
      return llvm::createStringError("it would read whole atoms");
    if (bits == 4 && load.getType().getDimSize(1) < packedByteSpan)
      return llvm::createStringError("it has only one value of each byte");
    granule = getPackedAtomShape(bits);
  } else if (isBlocked()) {
    granule = {scaleAtomRows, scaleAtomColumns};
  } else {
    granule[innerAxis] = unitBits / bits;
    // A copy would round them up, and so read what the program does not.
    if (load.getConfined() &&
        getUsedExtent(load, innerAxis) < granule[innerAxis])
      return llvm::createStringError("its rows are shorter than " +
                                     Twine(unitBits / 8) + " bytes");
  }

  ValueRange extents = getView().getShape();
  size_t rows = extents.size() - 2;
  needsMask.assign(extents.size(), !load.getFillBits().isZero());
  // The padding in a last atom is copied too, and may hold anything.
  for (unsigned axis : {0, 1})
    if (isBlocked() &&
        axes.getDivisibility(extents[rows + axis]) % granule[axis] != 0)
      needsMask[rows + axis] = true;
  if (load.getUnfilledRows())
    needsMask[rows] = false;
  return llvm::Error::success();
}

llvm::Error BufferedView::planBuffer(int64_t leastRows, AxisAnalysis &axes) {
  SmallVector<int64_t> shape(load.getType().getShape());
  for (unsigned axis : {0, 1}) {
    int64_t alignment = axis == 0 && isAdvanced
                            ? granule[axis] / 2
                            : std::min(shape[axis], granule[axis]);
    if (axes.getDivisibility(getOffset(axis)) % alignment != 0)
      return llvm::createStringError("its offset along axis " + Twine(axis) +
                                     " is not known to be a multiple of " +
                                     Twine(alignment));
    shape[axis] = std::max(shape[axis], granule[axis]);
  }
  if (!hasAtoms())
    shape[1 - innerAxis] = std::max(shape[1 - innerAxis], leastRows);

  unsigned bits = load.getType().getElementTypeBitWidth();
  bufferType =
      BufferType::get(load.getType().getElementType(),
                      isBlocked()  ? makeScaleAtomLayout(shape)
                      : isPacked() ? makePackedLayout(shape, bits)
                      : isPadded ? makePaddedLayout(shape, innerAxis)
                                 : makeSwizzledLayout(shape, innerAxis, bits));
  return llvm::Error::success();
}

Value BufferedView::getStart(OpBuilder &builder, unsigned axis) {
  if (!startsWithin(axis))
    return getOffset(axis);
  return arith::AndIOp::create(
      builder, load.getLoc(), getOffset(axis),
      createI32(builder, load.getLoc(), -granule[axis]));
}

Value BufferedView::read(OpBuilder &builder, Value buffer,
                         ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape) {
  Location loc = load.getLoc();
  if (isPacked() && bufferType.getElementBits() == 4 &&
      shape[1] < packedByteSpan) {
    Value bytes =
        read(builder, buffer, {offsets[0], offsets[1] & -packedByteSpan},
             {shape[0], packedByteSpan});
    return takeWindow(builder, bytes,
                      {1, offsets[1] % packedByteSpan, shape[1]});
  }
  auto getIndex = [&](Value base, unsigned axis) {
    return builder.createOrFold<arith::AddIOp>(
        loc, base, createI32(builder, loc, offsets[axis]));
  };
  SmallVector<Value> within;
  for (unsigned axis : {0, 1}) {
    Value start = createI32(builder, loc, 0);
    if (startsWithin(axis))
      start = arith::AndIOp::create(builder, loc, getOffset(axis),
                                    createI32(builder, loc, granule[axis] - 1));
    within.push_back(getIndex(start, axis));
  }
  auto type = RankedTensorType::get(shape, bufferType.getElementType());
  Value result = LoadSharedOp::create(
      builder, loc, type,
      isAdvanced
          ? BufferAdvanceOp::create(builder, loc, buffer, within[0])
          : builder.createOrFold<BufferSliceOp>(loc, buffer, within, shape));

  unsigned batchAxes = needsMask.size() - 2;
  for (auto [axis, offset, length] :
       llvm::enumerate(load.getOffsets(), getView().getShape())) {
    if (!needsMask[axis])
      continue;
    // An extent may be negative, unless the launcher makes a tensor map of it.
    Value extent = length;
    if (agent != Agent::Tma)
      extent = arith::MaxSIOp::create(builder, loc, length,
                                      createI32(builder, loc, 0));
    Value inside =
        axis < batchAxes
            ? createBoundsMask(builder, loc, offset, extent, std::nullopt,
                               shape)
            : createBoundsMask(builder, loc, getIndex(offset, axis - batchAxes),
                               extent, axis - batchAxes, shape);
    APInt bits = load.getFillBits();
    auto number = dyn_cast<FloatType>(type.getElementType());
    DenseElementsAttr fill =
        number ? DenseElementsAttr::get(
                     type, APFloat(number.getFloatSemantics(), bits))
               : DenseElementsAttr::get(type, bits);
    result =
        arith::SelectOp::create(builder, loc, inside, result,
                                arith::ConstantOp::create(builder, loc, fill));
  }
  return result;
}
