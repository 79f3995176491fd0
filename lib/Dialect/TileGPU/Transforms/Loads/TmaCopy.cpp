//===- TmaCopy.cpp - A view load as TMA copies ----------------------------===//

#include "TmaCopy.h"

#include "Support/Factors.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr int64_t sectorBits = 256;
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

/// Whether all that uses `matrix` multiplies it by wider elements. `kAxis` is
/// where it must have K.
static bool onlyMeetsFp8(Value matrix, unsigned kAxis) {
  return llvm::all_of(matrix.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto trans = dyn_cast<tile::TransOp>(user))
      return onlyMeetsFp8(trans, trans.getOrder()[kAxis]);
    if (auto join = dyn_cast<JoinPairOp>(user))
      return onlyMeetsFp8(join, kAxis);
    return isa<tile::DotScaledOp>(user) &&
           &use == DotOperands(user).factors[1 - kAxis] &&
           meetsWiderFactor(user, 1 - kAxis);
  });
}

llvm::Expected<TmaCopy> TmaCopy::plan(tile::ViewLoadOp load,
                                      AxisAnalysis &axes) {
  llvm::Expected<MappedView> view = MappedView::get(load, load.getType(), axes);
  if (!view)
    return view.takeError();
  TmaCopy copy(load, *view);
  if (llvm::Error error = copy.planGranules(tmaUnitBits, axes))
    return error;
  // Only in tensor memory can an MMA start within an atom.
  copy.isAdvanced =
      copy.isBlocked() && getTarget(load)->tensorMemoryColumns > 0 &&
      load.getType().getDimSize(0) >= scaleAtomRows &&
      axes.getDivisibility(copy.getOffset(0)) % scaleAtomRows != 0 &&
      !llvm::is_contained(copy.needsMask, true) && hasSpareRows(load);
  ArrayRef<int64_t> shape = load.getType().getShape();
  copy.isPadded = getTarget(load)->mma.padsFp4 &&
                  onlyMeetsFp8(load, /*kAxis=*/1) &&
                  getUsedExtent(load, 1) == shape[1] &&
                  copy.view.pad(shape, load.getOffsets(), axes);
  if (llvm::Error error = copy.planBuffer(patternRows, axes))
    return error;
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
  auto dependsOn = [sources =
                        findSources(load->getOperands())](ClusterAxis axis) {
    return llvm::any_of(sources, [&](Value source) {
      auto id = source.getDefiningOp<CtaIdOp>();
      return id && id.getAxis() == axis;
    });
  };
  bool isByHalf = dependsOn(ClusterAxis::Half);
  int64_t count = getCluster(load).getParts() >> isByHalf;
  if (count < 2 || !getTarget(load)->hasMulticast ||
      dependsOn(ClusterAxis::Part) || dependsOn(ClusterAxis::Pair))
    return;
  ArrayRef<int64_t> shape = bufferType.getShape();
  if (load.getConfined() && shape != ArrayRef(getFilledShape()))
    return;
  // Each piece must be one run of memory, and start on a whole pattern.
  unsigned outerAxis = 1 - innerAxis;
  int64_t outer =
      std::clamp<int64_t>(shape[outerAxis] / getLeastRows(), 1, count);
  if (outer < count &&
      !(isBlocked() && shape[1] >= count / outer * scaleAtomColumns))
    return;
  pieces[outerAxis] = outer;
  pieces[innerAxis] = count / outer;
  sharers = isByHalf ? ClusterAxis::Pair : ClusterAxis::Part;
}

SmallVector<int64_t> TmaCopy::getFilledShape() {
  SmallVector<int64_t> shape(bufferType.getShape());
  unsigned outerAxis = 1 - innerAxis;
  if (sharers)
    shape = {shape[0] / pieces[0], shape[1] / pieces[1]};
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
    if (pieces[axis] == 1)
      return place;
    Value piece = CtaIdOp::create(builder, loc, *sharers);
    if (pieces[1 - axis] > 1 && axis == 0)
      piece = arith::DivUIOp::create(builder, loc, piece,
                                     createI32(builder, loc, pieces[1]));
    else if (pieces[1 - axis] > 1)
      piece = arith::RemUIOp::create(builder, loc, piece,
                                     createI32(builder, loc, pieces[1]));
    Value start = arith::MulIOp::create(builder, loc, piece,
                                        createI32(builder, loc, shape[axis]));
    return builder.createOrFold<arith::AddIOp>(loc, start, place);
  };
  auto getCoordinate = [&](unsigned axis, Value place) {
    return builder.createOrFold<arith::AddIOp>(loc, getStart(builder, axis),
                                               place);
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
      start.append({getCoordinate(0, place[0]), getCoordinate(1, place[1])});
      SmallVector<Value> coordinates = view.getCoordinates(builder, start);
      TmaLoadOp::create(
          builder, loc, map, coordinates,
          builder.createOrFold<BufferSliceOp>(loc, buffer, place, slice), slot,
          policy, sharers.has_value(), bytes,
          /*by_half=*/sharers == ClusterAxis::Pair);
    }
  }
}
