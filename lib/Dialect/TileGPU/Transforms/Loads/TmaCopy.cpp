//===- TmaCopy.cpp - A view load as TMA copies ----------------------------===//

#include "TmaCopy.h"

#include "Support/Factors.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr int64_t sectorBits = 256;
/// The fewest columns of packed FP4 that fill whole bytes.
static constexpr int64_t packedByteSpan = 32;

/// Whether only MMAs read `scales`, as those of a right factor, and leave out
/// at least half an atom's rows.
static bool hasSpareRows(tile::ViewLoadOp scales) {
  auto isNarrow = [&](OpOperand &use) {
    auto dot = dyn_cast<tile::DotScaledOp>(use.getOwner());
    int64_t columns = dot ? dot.getUsedColumns() : 0;
    return columns && &use == &dot.getRhsScalesMutable() &&
           columns + scaleAtomRows / 2 <= scales.getType().getDimSize(0);
  };
  return scales.getType().getDimSize(1) >= scaleAtomColumns &&
         llvm::all_of(scales->getUsers(), [&](Operation *user) {
           auto trans = dyn_cast<tile::TransOp>(user);
           return trans && trans.getOrder()[0] == 1 &&
                  llvm::all_of(trans->getUses(), isNarrow);
         });
}

llvm::Expected<TmaCopy> TmaCopy::plan(tile::ViewLoadOp load,
                                      AxisAnalysis &axes) {
  llvm::Expected<MappedView> view = MappedView::get(load, load.getType(), axes);
  if (!view)
    return view.takeError();
  TmaCopy copy(load, *view);
  unsigned rank = view->getShape().size();
  Type element = load.getType().getElementType();
  unsigned bits = tile::getElementBitWidth(element);
  auto divides = [&](int64_t factor, Value value) {
    return axes.getDivisibility(value) % factor == 0;
  };
  if (view->hasAtoms()) {
    if (copy.isPacked() && load.getConfined())
      return llvm::createStringError("it would read whole atoms");
    if (copy.isPacked() && bits == 4 &&
        load.getType().getDimSize(1) < packedByteSpan)
      return llvm::createStringError("it has only one value of each byte");
    copy.granule = view->getAtomShape();
  } else {
    int64_t unit = copy.granule[copy.innerAxis] = tmaUnitBits / bits;
    // TMA would round them up, and so read what the program does not.
    if (load.getConfined() && getUsedExtent(load, copy.innerAxis) < unit)
      return llvm::createStringError("its rows are shorter than 16 bytes");
  }

  SmallVector<int64_t> shape(load.getType().getShape());
  copy.needsMask.assign(rank, !load.getFillBits().isZero());
  // The padding in a last atom is inside the map, and may hold anything.
  for (unsigned axis : {0, 1})
    if (copy.isBlocked() &&
        !divides(copy.granule[axis], view->getShape()[rank - 2 + axis]))
      copy.needsMask[rank - 2 + axis] = true;
  if (load.getUnfilledRows())
    copy.needsMask[rank - 2] = false;
  copy.isAdvanced = copy.isBlocked() && shape[0] >= scaleAtomRows &&
                    !divides(scaleAtomRows, copy.getOffset(0)) &&
                    !llvm::is_contained(copy.needsMask, true) &&
                    hasSpareRows(load);
  for (unsigned axis : {0, 1}) {
    int64_t granule = copy.granule[axis];
    int64_t alignment = axis == 0 && copy.isAdvanced
                            ? granule / 2
                            : std::min(shape[axis], granule);
    if (!divides(alignment, copy.getOffset(axis)))
      return llvm::createStringError("its offset along axis " + Twine(axis) +
                                     " is not known to be a multiple of " +
                                     Twine(alignment));
    shape[axis] = std::max(shape[axis], granule);
  }

  if (view->hasAtoms()) {
    copy.bufferType = BufferType::get(
        element, copy.isBlocked() ? makeScaleAtomLayout(shape)
                                  : makePackedLayout(shape, bits));
    copy.planMulticast();
    return copy;
  }
  int64_t &rows = shape[1 - copy.innerAxis];
  rows = std::max(rows, patternRows);
  copy.bufferType =
      BufferType::get(element, makeSwizzledLayout(shape, copy.innerAxis, bits));
  copy.planMulticast();
  return copy;
}

int64_t TmaCopy::getLeastRows() {
  // A box starts at a multiple of 128 bytes, and an atom may have only 64.
  if (isPacked())
    return 2 * granule[0];
  return isBlocked() ? scaleAtomRows : patternRows;
}

void TmaCopy::planMulticast() {
  auto isPart = [](Value source) {
    auto id = source.getDefiningOp<CtaIdOp>();
    return id && id.getAxis() == ClusterAxis::Part;
  };
  if (getCluster(load).getParts() == 1 ||
      llvm::any_of(findSources(load->getOperands()), isPart))
    return;
  ArrayRef<int64_t> shape = bufferType.getShape();
  if (load.getConfined() && shape != ArrayRef(getFilledShape()))
    return;
  // Each half must be one piece of memory, and start on a whole pattern.
  unsigned outerAxis = 1 - innerAxis;
  if (shape[outerAxis] >= 2 * getLeastRows())
    multicastAxis = outerAxis;
  else if (isBlocked() && shape[1] >= 2 * scaleAtomColumns)
    multicastAxis = 1;
}

SmallVector<int64_t> TmaCopy::getFilledShape() {
  SmallVector<int64_t> shape(bufferType.getShape());
  unsigned outerAxis = 1 - innerAxis;
  if (multicastAxis)
    shape[*multicastAxis] /= 2;
  else if (load.getConfined())
    for (unsigned axis : {0, 1})
      shape[axis] = std::max(getUsedExtent(load, axis), granule[axis]);
  else if (!isBlocked() && load.getUsed())
    shape[outerAxis] =
        llvm::alignTo(getUsedExtent(load, outerAxis), granule[outerAxis]);
  return shape;
}

/// The operand of `.L2::cache_hint` for `load`, or null.
static Value getPolicy(OpBuilder &builder, tile::ViewLoadOp load,
                       bool hasShortRows) {
  tile::EvictionPolicyAttr evict = load.getEvictAttr();
  if (!evict)
    return {};
  // A short row shares its line with the next steps, which must still find it.
  CachePolicy policy =
      hasShortRows ? CachePolicy::Normal : CachePolicy::EvictFirst;
  if (evict.getValue() == tile::EvictionPolicy::Normal)
    policy = CachePolicy::Normal;
  else if (evict.getValue() == tile::EvictionPolicy::Last)
    policy = CachePolicy::EvictLast;
  return arith::ConstantIntOp::create(builder, load.getLoc(),
                                      static_cast<int64_t>(policy), 64);
}

void TmaCopy::fill(OpBuilder &builder, Value buffer, Value slot) {
  Location loc = load.getLoc();
  SmallVector<int64_t> shape = getFilledShape(), box = view.getBoxShape(shape);
  Value map = view.createMap(builder, box);
  int64_t rowBits = shape[innerAxis] * bufferType.getElementBits();
  Value policy =
      getPolicy(builder, load, !view.hasAtoms() && rowBits <= sectorBits);
  auto getPlace = [&](unsigned axis, int64_t within) {
    Value place = createI32(builder, loc, within);
    if (multicastAxis != axis)
      return place;
    Value half = arith::MulIOp::create(
        builder, loc, CtaIdOp::create(builder, loc, ClusterAxis::Part),
        createI32(builder, loc, shape[axis]));
    return builder.createOrFold<arith::AddIOp>(loc, half, place);
  };
  auto getStart = [&](unsigned axis, Value place) {
    Value start = getOffset(axis);
    if (startsWithin(axis))
      start = arith::AndIOp::create(builder, loc, start,
                                    createI32(builder, loc, -granule[axis]));
    return builder.createOrFold<arith::AddIOp>(loc, start, place);
  };
  // The rows of a padded tile leave the end of their slice unfilled.
  auto slice = llvm::map_to_vector(box, [](int64_t extent) -> int64_t {
    return llvm::PowerOf2Ceil(extent);
  });
  IntegerAttr bytes;
  if (slice != box)
    bytes = builder.getI32IntegerAttr(llvm::product_of(box) *
                                      bufferType.getElementBits() / 8);
  for (int64_t row = 0; row < shape[0]; row += box[0]) {
    for (int64_t column = 0; column < shape[1]; column += box[1]) {
      SmallVector<Value> place = {getPlace(0, row), getPlace(1, column)};
      SmallVector<Value> start = load.getOffsets().drop_back(2);
      start.append({getStart(0, place[0]), getStart(1, place[1])});
      SmallVector<Value> coordinates = view.getCoordinates(builder, start);
      TmaLoadOp::create(
          builder, loc, map, coordinates,
          builder.createOrFold<BufferSliceOp>(loc, buffer, place, slice), slot,
          policy, multicastAxis.has_value(), bytes);
    }
  }
}

Value TmaCopy::read(OpBuilder &builder, Value buffer, ArrayRef<int64_t> offsets,
                    ArrayRef<int64_t> shape) {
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
  for (auto [axis, offset, extent] :
       llvm::enumerate(load.getOffsets(), view.getShape())) {
    if (!needsMask[axis])
      continue;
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
