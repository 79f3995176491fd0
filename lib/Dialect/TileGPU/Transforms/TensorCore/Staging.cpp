//===- Staging.cpp - Factors into buffers ---------------------------------===//

#include "Staging.h"

#include "Support/Factors.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The op by which `buffer` is a part of another, or null.
static Operation *getPartOp(Value buffer) {
  Operation *op = buffer.getDefiningOp();
  return isa_and_present<BufferSliceOp, BufferAdvanceOp>(op) ? op : nullptr;
}

namespace {
/// A matrix, seen through any transposes.
struct Source {
  explicit Source(Value matrix) : value(matrix) {
    while (auto trans = value.getDefiningOp<tile::TransOp>()) {
      transposed ^= trans.getOrder()[0] == 1;
      value = trans.getSrc();
    }
  }

  unsigned getAxis(unsigned outerAxis) const { return outerAxis ^ transposed; }

  /// The buffer of a ring that the matrix was read from, or null.
  TypedValue<BufferType> getRingBuffer() const {
    auto load = value.getDefiningOp<LoadSharedOp>();
    if (!load)
      return nullptr;
    Operation *part = getPartOp(load.getBuffer());
    Value whole = part ? part->getOperand(0) : load.getBuffer();
    return whole.getDefiningOp<RingWaitOp>() ? load.getBuffer() : nullptr;
  }

  Value value;
  bool transposed = false;
};
} // namespace

void Stager::turnTo(Operation *dot) {
  if (!hasFallback(dot, Fallback::LateStaging))
    return;
  onlyReader = dot;
  factors.clear();
  tensorFactors.clear();
}

bool Stager::isInPlace(Value factor, unsigned kAxis, bool isPadded) const {
  Source source(factor);
  TypedValue<BufferType> buffer = source.getRingBuffer();
  if (!buffer || buffer.getType().isPadded() != isPadded)
    return false;
  BufferType type = buffer.getType();
  kAxis = source.getAxis(kAxis);
  int64_t extent = type.getShape()[1 - kAxis];
  std::optional<MatrixDescriptor> descriptor = MatrixDescriptor::match(
      type.getMap(), kAxis, std::min(extent, maxMmaColumns),
      type.getElementBits());
  if (!descriptor || !descriptor->transposed)
    return descriptor.has_value();
  return target.mma.canTranspose(type.getElementBits()) && extent >= 16;
}

std::optional<unsigned> Stager::findLoadedAxis(Value matrix) {
  SetVector<std::pair<Value, unsigned>> sources;
  sources.insert({matrix, false});
  for (unsigned i = 0; i < sources.size(); ++i) {
    Source source(sources[i].first);
    source.transposed ^= sources[i].second;
    Operation *op = source.value.getDefiningOp();
    if (auto load = dyn_cast_if_present<tile::LoadOp>(op)) {
      AxisInfo pointers = axes.lookup(load.getPtr());
      int64_t down = pointers.axes[0].contiguity,
              across = pointers.axes[1].contiguity;
      if (down != across)
        return source.getAxis(across > down);
    } else if (auto load = dyn_cast_if_present<tile::ViewLoadOp>(op)) {
      auto view = load.getView().getDefiningOp<tile::MakeViewOp>();
      for (unsigned axis : {1, 0})
        if (view && matchPattern(view.getStrides().take_back(2)[axis], m_One()))
          return source.getAxis(axis);
    } else if (op && op->hasTrait<OpTrait::Elementwise>()) {
      for (Value operand : op->getOperands())
        if (isa<TensorType>(operand.getType()))
          sources.insert({operand, source.transposed});
    }
  }
  return std::nullopt;
}

Value Stager::reuse(OpBuilder &builder, Value tile) {
  Source source(tile);
  Value buffer = source.getRingBuffer();
  Operation *part = getPartOp(buffer);
  auto whole = cast<OpResult>(part ? part->getOperand(0) : buffer);

  RingWaitOp &wait = mmaWaits[whole.getOwner()];
  if (!wait) {
    OpBuilder beside(whole.getOwner());
    wait = consumeSlot(beside, cast<RingWaitOp>(whole.getOwner()).getRing(),
                       Agent::Mma);
  }
  buffer = wait->getResult(whole.getResultNumber());
  if (part) {
    part = builder.clone(*part);
    part->setOperand(0, buffer);
    buffer = part->getResult(0);
  }
  return source.transposed ? transposeMatrix(builder, buffer) : buffer;
}

Value Stager::stage(Value tile, const LinearLayout &layout) {
  Location loc = tile.getLoc();
  Block *block = tile.getParentBlock();
  RingOp ring = declareRing(block->getTerminator(),
                            BufferType::get(getElementTypeOrSelf(tile), layout),
                            getLabel(tile) + ", staged");
  ring->setLoc(loc);
  OpBuilder builder(tile.getContext());
  builder.setInsertionPointAfterValue(tile);
  if (onlyReader)
    builder.setInsertionPoint(onlyReader);
  else if (isa<BlockArgument>(tile) && block == ring->getBlock())
    builder = getDeclarationBuilder(ring);
  auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Threads);
  Value buffer = sliceBuffer(builder, acquire.getBuffers()[0], {0, 0},
                             tile::getShape(tile.getType()));
  if (cast<BufferType>(buffer.getType()).isShared())
    StoreSharedOp::create(builder, loc, tile, buffer);
  else
    StoreTensorOp::create(builder, loc, tile, buffer);
  RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Threads);
  return consumeSlot(builder, ring, Agent::Mma).getBuffers()[0];
}

/// Whether the whole is cheaper to stage, in one slot, than each of its slices.
static bool isSmallSliceOfK(tile::SliceOp slice, unsigned kAxis) {
  constexpr int64_t mostBits = int64_t{16} * 1024 * 8;
  RankedTensorType whole = slice.getSrc().getType();
  return whole.getDimSize(1 - kAxis) == slice.getType().getDimSize(1 - kAxis) &&
         whole.getNumElements() * whole.getElementTypeBitWidth() <= mostBits;
}

Value Stager::getFactor(Value factor, unsigned kAxis, bool isPadded) {
  if (auto span = factor.getDefiningOp<SpanOp>())
    factor = span.getSrc();
  Value &buffer = factors[{factor, kAxis, isPadded}];
  if (buffer)
    return buffer;
  if (isInPlace(factor, kAxis, isPadded)) {
    OpBuilder builder(factor.getContext());
    builder.setInsertionPointAfterValue(factor);
    return buffer = reuse(builder, factor);
  }
  Source source(factor);
  if (auto slice = source.value.getDefiningOp<tile::SliceOp>();
      slice && (slice.getSrc().getDefiningOp<SpanOp>() ||
                isSmallSliceOfK(slice, source.getAxis(kAxis)))) {
    Value whole = getFactor(slice.getSrc(), source.getAxis(kAxis), isPadded);
    OpBuilder builder(onlyReader ? onlyReader : slice);
    Value part = sliceBuffer(builder, whole, slice.getOffsets(),
                             slice.getType().getShape());
    // The look-up has moved the map's entries.
    return factors[{factor, kAxis, isPadded}] =
               source.transposed ? transposeMatrix(builder, part) : part;
  }
  // Keeping the order that the data has in global memory keeps stores wide.
  ArrayRef<int64_t> shape = tile::getShape(factor.getType());
  if (isPadded)
    return buffer = stage(factor, makePaddedLayout(shape, kAxis));
  unsigned bits = tile::getElementBitWidth(factor.getType());
  bool isFree = target.mma.canTranspose(bits) && shape[1 - kAxis] >= 16;
  unsigned innerAxis = kAxis;
  if (isFree && isDecodedAlong(factor, 1 - kAxis))
    innerAxis = 1 - kAxis;
  else if (isFree)
    innerAxis = findLoadedAxis(factor).value_or(kAxis);
  return buffer = stage(factor, makeSwizzledLayout(shape, innerAxis, bits));
}

Value tilegpu::getWholeLhs(Value lhs) {
  auto slice = lhs.getDefiningOp<tile::SliceOp>();
  bool hasAllRows = slice && slice.getSrc().getType().getDimSize(0) ==
                                 slice.getType().getDimSize(0);
  return hasAllRows ? slice.getSrc() : lhs;
}

BufferType tilegpu::getTensorBufferType(Type type) {
  return BufferType::get(getElementTypeOrSelf(type),
                         makeTensorAccumulatorLayout(tile::getShape(type)));
}

Value Stager::getTensorLhs(Value lhs) {
  Value whole = getWholeLhs(lhs);
  Value &buffer = tensorFactors[whole];
  if (!buffer) {
    emitRemark(whole.getLoc())
        << "'" << getLabel(whole) << "' is a factor in tensor memory";
    buffer = stage(whole, getTensorBufferType(whole.getType()).getMap());
  }
  if (whole == lhs)
    return buffer;
  auto slice = lhs.getDefiningOp<tile::SliceOp>();
  OpBuilder builder(onlyReader ? onlyReader : slice);
  return sliceBuffer(builder, buffer, slice.getOffsets(),
                     slice.getType().getShape());
}

/// The whole atoms that hold scales of `rows` by `blocks`.
static SmallVector<int64_t> padToAtoms(int64_t rows, int64_t blocks) {
  return {std::max(rows, scaleAtomRows), std::max(blocks, scaleAtomColumns)};
}

int64_t Stager::countScaleColumns(Value scales, unsigned side) {
  // Atoms in a ring are copied whole, even if the dot takes only a part.
  Source source(scales);
  TypedValue<BufferType> buffer = source.getRingBuffer();
  ArrayRef<int64_t> shape = buffer ? buffer.getType().getMap().getShape()
                                   : tile::getShape(source.value.getType());
  unsigned rowAxis = source.getAxis(side);
  return BufferType::get(getElementTypeOrSelf(scales),
                         makeTensorScaleLayout(
                             padToAtoms(shape[rowAxis], shape[1 - rowAxis])))
      .getPitch();
}

/// Whether the MMA can read the scales of one side straight from the atoms that
/// they were read from. It can start half-way into an atom of B's.
static bool areUsableAtoms(Value scales, unsigned side) {
  Source source(scales);
  TypedValue<BufferType> buffer = source.getRingBuffer();
  if (!buffer || source.transposed)
    return false;
  BufferType type = buffer.getType();
  int64_t leastRows = side == 0 ? scaleAtomRows : scaleAtomRows / 2;
  return type.getShape()[0] >= leastRows &&
         type.getShape()[1] >= scaleAtomColumns &&
         type.getMap() == makeScaleAtomLayout(type.getMap().getShape());
}

Value Stager::getScales(Operation *dot, Value scales, unsigned side) {
  Value &result = copies[{dot->getBlock(), scales, side}];
  if (result)
    return result;
  OpBuilder builder(dot);
  if (side == 1)
    scales = transposeMatrix(builder, scales);
  ArrayRef<int64_t> shape = tile::getShape(scales.getType());

  Value atoms, skippedRows;
  SmallVector<Value> offsets(2, createI32(builder, dot->getLoc(), 0));
  if (areUsableAtoms(scales, side)) {
    atoms = reuse(builder, scales);
    if (auto slice = atoms.getDefiningOp<BufferSliceOp>()) {
      atoms = slice.getSrc();
      offsets = slice.getOffsets();
    } else if (auto advance = atoms.getDefiningOp<BufferAdvanceOp>()) {
      atoms = advance.getSrc();
      skippedRows = advance.getRows();
    }
  } else {
    emitRemark(dot->getLoc())
        << "threads rearrange the scales of '" << getLabel(scales)
        << "': only atoms of blocked scales with no padding along K go "
           "straight to "
           "tensor memory";
    atoms = stage(scales, makeScaleAtomLayout(padToAtoms(shape[0], shape[1])));
  }

  auto type = cast<BufferType>(atoms.getType());
  OpBuilder declarations = getDeclarationBuilder(dot);
  Value copy =
      AllocOp::create(declarations, dot->getLoc(),
                      BufferType::get(type.getElementType(),
                                      makeTensorScaleLayout(type.getShape())),
                      getLabel(scales), /*offset=*/nullptr);
  CopyScalesOp::create(builder, dot->getLoc(), atoms, copy);
  if (skippedRows)
    copy = BufferAdvanceOp::create(builder, dot->getLoc(), copy, skippedRows);
  return result = builder.createOrFold<BufferSliceOp>(dot->getLoc(), copy,
                                                      offsets, shape);
}
