//===- TmaCopy.cpp - A view load as TMA copies ----------------------------===//

#include "TmaCopy.h"

#include "Support/Factors.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/TileGPU/Analysis/HostValues.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr unsigned maxMapRank = 5;
static constexpr int64_t maxBoxExtent = 256;
static constexpr int64_t unitBits = 128;
static constexpr int64_t sectorBits = 256;
/// Slabs must start on a whole swizzle pattern, which has this many rows.
static constexpr int64_t patternRows = 8;
/// An atom is described as words, as a box cannot be 512 elements wide.
static constexpr int64_t atomWords = scaleAtomRows * scaleAtomColumns / 4;
/// Each alternative's map takes 128 of the 32764 bytes of a kernel's
/// parameters.
static constexpr unsigned maxAlternatives = 32;

/// The first of a view's operands that the launcher cannot compute, or null.
static Value findUnknown(ArrayRef<Value> operands) {
  auto unknown = llvm::find_if_not(
      operands, [](Value value) { return getHostExpr(value).has_value(); });
  return unknown == operands.end() ? nullptr : *unknown;
}

/// What `operands` are if `condition` has the value `holds`.
static SmallVector<Value> assume(ArrayRef<Value> operands, Value condition,
                                 bool holds) {
  return llvm::map_to_vector(operands, [&](Value value) -> Value {
    auto select = value.getDefiningOp<arith::SelectOp>();
    if (!select || select.getCondition() != condition)
      return value;
    return holds ? select.getTrueValue() : select.getFalseValue();
  });
}

/// Whether a view with these operands is known at launch, or is picked at run
/// time from views that are, as the entry of a list is. `count` counts those.
static bool isKnownAtLaunch(ArrayRef<Value> operands, unsigned &count) {
  Value unknown = findUnknown(operands);
  if (!unknown)
    return ++count <= maxAlternatives;
  auto select = unknown.getDefiningOp<arith::SelectOp>();
  return select &&
         isKnownAtLaunch(assume(operands, select.getCondition(), true),
                         count) &&
         isKnownAtLaunch(assume(operands, select.getCondition(), false), count);
}

/// Whether only MMAs read `scales`, as those of a right factor, and leave out
/// at least half an atom's rows.
static bool hasSpareRows(tile::ViewLoadOp scales) {
  auto isNarrow = [&](OpOperand &use) {
    auto dot = dyn_cast<tile::DotScaledOp>(use.getOwner());
    auto columns =
        dot ? dot->getAttrOfType<IntegerAttr>(columnsAttrName) : nullptr;
    return columns && &use == &dot.getRhsScalesMutable() &&
           columns.getInt() + scaleAtomRows / 2 <=
               scales.getType().getDimSize(0);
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
  if (load->getParentOfType<func::FuncOp>()->hasAttr(tile::kNoTMAAttr))
    return llvm::createStringError(
        "an argument is empty or has a shape that TMA cannot address");
  if (const Target *target = getTarget(load); !target || !target->hasTma)
    return llvm::createStringError("the target has no TMA");
  if (load.getType().getRank() != 2)
    return llvm::createStringError("it is not a matrix");
  TmaCopy copy(load);
  auto view = copy.view = load.getView().getDefiningOp<tile::MakeViewOp>();
  unsigned alternatives = 0;
  if (!view || !isKnownAtLaunch(copy.getOperands(), alternatives))
    return llvm::createStringError(
        alternatives > maxAlternatives
            ? "it is picked from too many views"
            : "its address, shape or strides are not known at launch");
  unsigned rank = view.getShape().size();
  if (rank + copy.isBlocked() > maxMapRank)
    return llvm::createStringError("it has too many axes");

  Type element = load.getType().getElementType();
  unsigned bits = tile::getElementBitWidth(element);
  int64_t unit = unitBits / bits;
  auto divides = [&](int64_t factor, Value value) {
    return axes.getDivisibility(value) % factor == 0;
  };
  SmallVector<Value> strides = view.getStrides();
  if (copy.isBlocked()) {
    copy.granule = {scaleAtomRows, scaleAtomColumns};
  } else {
    copy.innerAxis = matchPattern(strides.back(), m_One()) ? 1 : 0;
    Value *inner = &strides[rank - 2 + copy.innerAxis];
    if (!matchPattern(*inner, m_One()))
      return llvm::createStringError("neither axis of the tile is contiguous");
    strides.erase(inner);
    copy.granule[copy.innerAxis] = unit;
    // TMA would round them up, and so read what the program does not.
    if (load.isConfined() && getUsedExtent(load, copy.innerAxis) < unit)
      return llvm::createStringError("its rows are shorter than 16 bytes");
  }
  if (!divides(unitBits / 8, view.getBase()))
    return llvm::createStringError("its address is not a multiple of 16");
  if (!llvm::all_of(strides,
                    [&](Value stride) { return divides(unit, stride); }))
    return llvm::createStringError("a stride is not a multiple of 16 bytes");
  if (bits < 8 &&
      !divides(8 / bits, view.getShape()[rank - 2 + copy.innerAxis]))
    return llvm::createStringError("its rows may end inside a byte");

  SmallVector<int64_t> shape(load.getType().getShape());
  copy.needsMask.assign(rank, !load.getFillBits().isZero());
  // The padding in a last atom is inside the map, and may hold anything.
  for (unsigned axis : {0, 1})
    if (copy.isBlocked() &&
        !divides(copy.granule[axis], view.getShape()[rank - 2 + axis]))
      copy.needsMask[rank - 2 + axis] = true;
  if (load->hasAttr(rowsMaskedLaterAttrName))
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

  if (copy.isBlocked()) {
    copy.bufferType = BufferType::get(element, makeScaleAtomLayout(shape));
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

void TmaCopy::planMulticast() {
  auto isPart = [](Value source) {
    auto id = source.getDefiningOp<CtaIdOp>();
    return id && id.getAxis() == ClusterAxis::Part;
  };
  if (getCluster(load).getParts() == 1 ||
      llvm::any_of(findSources(load->getOperands()), isPart))
    return;
  ArrayRef<int64_t> shape = bufferType.getShape();
  if (load.isConfined() && shape != ArrayRef(getFilledShape()))
    return;
  // Each half must be one piece of memory, and start on a whole pattern.
  unsigned outerAxis = 1 - innerAxis;
  if (shape[outerAxis] >= 2 * (isBlocked() ? scaleAtomRows : patternRows))
    multicastAxis = outerAxis;
  else if (isBlocked() && shape[1] >= 2 * scaleAtomColumns)
    multicastAxis = 1;
}

SmallVector<int64_t> TmaCopy::getFilledShape() {
  SmallVector<int64_t> shape(bufferType.getShape());
  unsigned outerAxis = 1 - innerAxis;
  if (multicastAxis)
    shape[*multicastAxis] /= 2;
  else if (load.isConfined())
    for (unsigned axis : {0, 1})
      shape[axis] = std::max(getUsedExtent(load, axis), granule[axis]);
  else if (!isBlocked() && load->hasAttr(tile::kUsedAttr))
    shape[outerAxis] =
        llvm::alignTo(getUsedExtent(load, outerAxis), patternRows);
  return shape;
}

SmallVector<int64_t> TmaCopy::getBoxShape() {
  SmallVector<int64_t> box = getFilledShape();
  if (isBlocked())
    return box;
  unsigned bits = bufferType.getElementBits();
  box[innerAxis] = getSwizzleWidth(box[innerAxis], bits) * 8 / bits;
  box[1 - innerAxis] = std::gcd(box[1 - innerAxis], maxBoxExtent);
  return box;
}

/// The operand of `.L2::cache_hint` for `load`, or null.
static Value getPolicy(OpBuilder &builder, tile::ViewLoadOp load,
                       bool hasShortRows) {
  auto evict = load->getAttrOfType<tile::EvictionPolicyAttr>(tile::kEvictAttr);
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

SmallVector<Value> TmaCopy::toMapAxes(OpBuilder &builder, ValueRange values,
                                      bool roundUp) {
  Location loc = load.getLoc();
  auto divide = [&](Value value, int64_t divisor) {
    // The host has no shifts, and an offset may be negative.
    if (!roundUp)
      return builder.createOrFold<arith::ShRSIOp>(
          loc, value, createI32(builder, loc, llvm::Log2_64(divisor)));
    value = builder.createOrFold<arith::AddIOp>(
        loc, value, createI32(builder, loc, divisor - 1));
    return builder.createOrFold<arith::DivSIOp>(
        loc, value, createI32(builder, loc, divisor));
  };
  SmallVector<Value> result = values.drop_back(2);
  values = values.take_back(2);
  if (isBlocked()) {
    result.push_back(divide(values[0], scaleAtomRows));
    result.push_back(divide(values[1], scaleAtomColumns));
    result.push_back(createI32(builder, loc, roundUp ? atomWords : 0));
    return result;
  }
  result.push_back(values[1 - innerAxis]);
  result.push_back(
      divide(values[innerAxis], std::max(1u, 8 / bufferType.getElementBits())));
  return result;
}

/// Computes `value` again at the builder's position, from the arguments.
static Value recompute(OpBuilder &builder, Value value, IRMapping &copies) {
  Operation *op = value.getDefiningOp();
  if (op && !copies.contains(value)) {
    for (Value operand : op->getOperands())
      recompute(builder, operand, copies);
    builder.clone(*op, copies);
  }
  return copies.lookupOrDefault(value);
}

Value TmaCopy::declareMap(ArrayRef<Value> operands) {
  OpBuilder builder = getDeclarationBuilder(load);
  Location loc = load.getLoc();
  IRMapping copies;
  auto hoist = [&](Value value) { return recompute(builder, value, copies); };
  unsigned bits = bufferType.getElementBits();
  unsigned rank = view.getShape().size();

  SmallVector<Value> strides;
  for (auto [axis, stride] : llvm::enumerate(operands.take_back(rank))) {
    if (!isBlocked() && axis == rank - 2 + innerAxis)
      continue;
    Value factor = arith::ConstantIntOp::create(
        builder, loc, bits < 8 ? 8 / bits : bits / 8, 64);
    strides.push_back(
        bits < 8
            ? builder.createOrFold<arith::DivSIOp>(loc, hoist(stride), factor)
            : builder.createOrFold<arith::MulIOp>(loc, hoist(stride), factor));
  }
  SmallVector<Value> extents =
      toMapAxes(builder, llvm::map_to_vector(operands.slice(1, rank), hoist),
                /*roundUp=*/true);

  SmallVector<int64_t> shape = getBoxShape();
  SmallVector<int32_t> box(rank - 2, 1);
  unsigned elementBytes = 4, swizzle = 0;
  if (isBlocked()) {
    llvm::append_values(box, shape[0] / scaleAtomRows,
                        shape[1] / scaleAtomColumns, atomWords);
  } else {
    unsigned width = getSwizzleWidth(shape[innerAxis], bits);
    elementBytes = llvm::divideCeil(bits, 8);
    swizzle = width > unitBits / 8 ? width : 0;
    llvm::append_values(box, shape[1 - innerAxis], width / elementBytes);
  }
  return TensorMapOp::create(builder, loc, hoist(operands.front()), extents,
                             strides, box, elementBytes, swizzle);
}

Value TmaCopy::pickMap(OpBuilder &builder, ArrayRef<Value> operands) {
  Value unknown = findUnknown(operands);
  if (!unknown)
    return declareMap(operands);
  Value condition = unknown.getDefiningOp<arith::SelectOp>().getCondition();
  Value ifTrue = pickMap(builder, assume(operands, condition, true));
  Value ifFalse = pickMap(builder, assume(operands, condition, false));
  return arith::SelectOp::create(builder, load.getLoc(), condition, ifTrue,
                                 ifFalse);
}

void TmaCopy::fill(OpBuilder &builder, Value buffer, Value slot) {
  Location loc = load.getLoc();
  Value map = pickMap(builder, getOperands());
  SmallVector<int64_t> shape = getFilledShape(), box = getBoxShape();
  int64_t rowBits = shape[innerAxis] * bufferType.getElementBits();
  Value policy =
      getPolicy(builder, load, !isBlocked() && rowBits <= sectorBits);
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
  for (int64_t row = 0; row < shape[0]; row += box[0]) {
    for (int64_t column = 0; column < shape[1]; column += box[1]) {
      SmallVector<Value> place = {getPlace(0, row), getPlace(1, column)};
      SmallVector<Value> start = load.getOffsets().drop_back(2);
      start.append({getStart(0, place[0]), getStart(1, place[1])});
      SmallVector<Value> coordinates =
          toMapAxes(builder, start, /*roundUp=*/false);
      TmaLoadOp::create(
          builder, loc, map, coordinates,
          builder.createOrFold<BufferSliceOp>(loc, buffer, place, box), slot,
          policy, multicastAxis.has_value());
    }
  }
}

Value TmaCopy::read(OpBuilder &builder, Value buffer, ArrayRef<int64_t> offsets,
                    ArrayRef<int64_t> shape) {
  Location loc = load.getLoc();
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
