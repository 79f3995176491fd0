//===- ExpandViews.cpp - Views as pointers and masks ----------------------===//
//
// A tile's address is a scalar base plus one offset for each axis, and its mask
// is one comparison for each axis. Those stay rows and columns until a last
// broadcast, so a thread computes each once, however many elements it holds.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

namespace quartile::tilegpu {
#define GEN_PASS_DEF_EXPANDVIEWSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

namespace {
/// Builds the pointers and the mask for one access. FP4 is addressed as bytes.
class Addressing {
public:
  Addressing(ImplicitLocOpBuilder &builder, MakeViewOp view, ValueRange offsets,
             ArrayRef<int64_t> tileShape);

  /// Masks off all but the corner `used` of the tile.
  void confine(ArrayRef<int64_t> used);

  Value pointers;
  Value mask;
  /// For packed FP4, `pointers` lead to the even values, which start at this
  /// bit of their bytes. Each odd one starts at the same bit of a later byte.
  Value firstBit;

private:
  void addressBytes();
  void addAxis(unsigned axis);
  Value getBlockedOffset(Value index, unsigned axis);
  Value getPackedOffset(Value index, unsigned axis);
  Value getSteps(unsigned axis);
  void advance(Value offset);
  void require(Value condition);

  Value constant(Type type, int64_t value);
  Value expand(Value value, ArrayRef<int64_t> to);
  Value times(Value index, Value stride);
  template <typename Op>
  Value apply(Value lhs, int64_t rhs) {
    return builder.createOrFold<Op>(lhs, constant(lhs.getType(), rhs));
  }

  ImplicitLocOpBuilder &builder;
  ViewType type;
  SmallVector<Value> offsets, extents, strides;
  SmallVector<int64_t> shape;
};
} // namespace

static bool isFP4(Type type) {
  return isa<Float4E2M1FNType>(getElementTypeOrSelf(type));
}

/// The least shape that both `lhs` and `rhs` broadcast to.
static SmallVector<int64_t> getCommonShape(Value lhs, Value rhs) {
  ArrayRef<int64_t> left = getShape(lhs.getType());
  ArrayRef<int64_t> right = getShape(rhs.getType());
  SmallVector<int64_t> common(left.empty() ? right : left);
  for (auto [extent, other] : llvm::zip(common, right))
    extent = std::max(extent, other);
  return common;
}

Addressing::Addressing(ImplicitLocOpBuilder &builder, MakeViewOp view,
                       ValueRange offsets, ArrayRef<int64_t> tileShape)
    : pointers(view.getBase()), builder(builder), type(view.getType()),
      offsets(offsets), extents(view.getShape()), strides(view.getStrides()),
      shape(tileShape) {
  if (isFP4(view.getType().getElementType()))
    addressBytes();
  unsigned rank = extents.size();
  for (unsigned axis = 0; axis < rank - (type.hasAtoms() ? 2 : 0); ++axis)
    advance(times(this->offsets[axis], strides[axis]));
  for (unsigned axis = 0; axis < rank; ++axis)
    addAxis(axis);
}

void Addressing::addressBytes() {
  Value address = PtrToIntOp::create(builder, builder.getI64Type(), pointers);
  pointers = IntToPtrOp::create(builder, PointerType::get(builder.getI8Type()),
                                address);
  for (Value &stride : llvm::drop_end(strides, type.isPacked() ? 0 : 1))
    stride = apply<arith::ShRSIOp>(stride, 1);
  offsets.back() = apply<arith::ShRSIOp>(offsets.back(), 1);
  extents.back() = apply<arith::ShRSIOp>(extents.back(), 1);
  shape.back() /= 2;
}

void Addressing::addAxis(unsigned axis) {
  Value index = offsets[axis];
  Value steps = getSteps(axis);
  ArrayRef<int64_t> along =
      steps ? getShape(steps.getType()) : llvm::ArrayRef<int64_t>();
  if (steps)
    index = builder.createOrFold<arith::AddIOp>(expand(index, along), steps);

  if (type.hasAtoms() && axis + 2 >= extents.size())
    advance(type.isBlocked() ? getBlockedOffset(index, axis)
                             : getPackedOffset(index, axis));
  else if (steps)
    advance(times(steps, strides[axis]));

  // A negative index, read as unsigned, is beyond every extent.
  Value extent = apply<arith::MaxSIOp>(extents[axis], 0);
  require(arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, index,
                                expand(extent, along)));
}

void Addressing::confine(ArrayRef<int64_t> used) {
  for (auto [axis, count] : llvm::enumerate(used)) {
    if (count >= shape[axis])
      continue;
    Value steps = getSteps(extents.size() - shape.size() + axis);
    require(arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, steps,
                                  constant(steps.getType(), count)));
  }
}

Value Addressing::getBlockedOffset(Value index, unsigned axis) {
  bool isRow = axis + 2 == extents.size();
  int64_t atom = isRow ? scaleAtomRows : scaleAtomColumns;
  Value within = apply<arith::AndIOp>(index, atom - 1);
  if (isRow) {
    Value line = apply<arith::MulIOp>(apply<arith::AndIOp>(within, 31), 16);
    Value quarter = apply<arith::MulIOp>(apply<arith::ShRUIOp>(within, 5), 4);
    within = arith::AddIOp::create(builder, line, quarter);
  }
  Value start =
      times(apply<arith::ShRSIOp>(index, llvm::Log2_64(atom)), strides[axis]);
  return arith::AddIOp::create(
      builder, start, arith::ExtSIOp::create(builder, start.getType(), within));
}

Value Addressing::getPackedOffset(Value index, unsigned axis) {
  unsigned bits = getElementBitWidth(type.getElementType());
  unsigned side = axis + 2 - extents.size();
  LinearLayout atom = makePackedLayout(getPackedAtomShape(bits), bits);
  // Along a row of FP4, the index counts pairs.
  int64_t unit = side == 1 ? 8 / bits : 1, count = atom.getShape()[side] / unit;
  Value bit = constant(index.getType(), 0);
  for (int64_t step = 1; step < count; step *= 2) {
    int64_t place =
        (*atom.find(atom.getElement(side, step * unit)))[Dim::Offset];
    Value isSet = apply<arith::AndIOp>(
        apply<arith::ShRUIOp>(index, llvm::Log2_64(step)), 1);
    bit = builder.createOrFold<arith::AddIOp>(
        bit, apply<arith::MulIOp>(isSet, place * bits));
  }
  if (unit > 1)
    firstBit = apply<arith::AndIOp>(bit, 7);
  Value start =
      times(apply<arith::ShRSIOp>(index, llvm::Log2_64(count)), strides[axis]);
  Value within = apply<arith::ShRUIOp>(bit, 3);
  return arith::AddIOp::create(
      builder, start, arith::ExtSIOp::create(builder, start.getType(), within));
}

/// 0, 1, 2... along the tile's axis for the view's `axis`. Null for a batch.
Value Addressing::getSteps(unsigned axis) {
  unsigned numBatchAxes = extents.size() - shape.size();
  if (axis < numBatchAxes)
    return {};
  axis -= numBatchAxes;
  SmallVector<int64_t> along(shape.size(), 1);
  along[axis] = shape[axis];
  Value steps = ArangeOp::create(builder, 0, shape[axis]);
  return builder.createOrFold<ReshapeOp>(steps, along);
}

void Addressing::advance(Value offset) {
  SmallVector<int64_t> common = getCommonShape(pointers, offset);
  pointers = expand(pointers, common);
  pointers = builder.createOrFold<AddPtrOp>(pointers.getType(), pointers,
                                            expand(offset, common));
}

void Addressing::require(Value condition) {
  if (!mask) {
    mask = condition;
    return;
  }
  SmallVector<int64_t> common = getCommonShape(mask, condition);
  mask = expand(mask, common);
  mask = arith::AndIOp::create(builder, mask, expand(condition, common));
}

Value Addressing::constant(Type type, int64_t value) {
  TypedAttr attr = builder.getIntegerAttr(getElementTypeOrSelf(type), value);
  if (auto tile = dyn_cast<ShapedType>(type))
    attr = DenseElementsAttr::get(tile, attr);
  return arith::ConstantOp::create(builder, attr);
}

Value Addressing::expand(Value value, ArrayRef<int64_t> to) {
  ArrayRef<int64_t> from = getShape(value.getType());
  if (from == to)
    return value;
  if (from.empty())
    return builder.createOrFold<SplatOp>(value, to);
  return BroadcastOp::create(builder, value, to);
}

Value Addressing::times(Value index, Value stride) {
  Type wide = withElementType(index.getType(), builder.getI64Type());
  index = builder.createOrFold<arith::ExtSIOp>(wide, index);
  return builder.createOrFold<arith::MulIOp>(index,
                                             expand(stride, getShape(wide)));
}

/// The bytes of a tile of packed FP4, in their natural order.
static Value loadPairs(ImplicitLocOpBuilder &builder, const Addressing &even,
                       function_ref<Value(Value)> load) {
  Type bytes = getPointeeTileType(even.pointers.getType());
  ArrayRef<int64_t> shape = getShape(bytes);
  auto splat = [&](int64_t value, unsigned bits) -> Value {
    return SplatOp::create(
        builder, arith::ConstantIntOp::create(builder, value, bits), shape);
  };
  Value shift = arith::TruncIOp::create(
      builder, bytes, builder.createOrFold<BroadcastOp>(even.firstBit, shape));
  auto loadNibbles = [&](Value pointers) -> Value {
    return arith::AndIOp::create(
        builder, arith::ShRUIOp::create(builder, load(pointers), shift),
        splat(0xF, 8));
  };
  int64_t distance =
      makePackedLayout(getPackedAtomShape(4), 4).locate(Dim::Offset, {0, 1}) /
      2;
  Value low = loadNibbles(even.pointers);
  Value high = loadNibbles(AddPtrOp::create(
      builder, even.pointers.getType(), even.pointers, splat(distance, 32)));
  return arith::OrIOp::create(
      builder, low, arith::ShLIOp::create(builder, high, splat(4, 8)));
}

static void expandLoad(ImplicitLocOpBuilder &builder, ViewLoadOp op,
                       Addressing &addressing) {
  if (DenseI64ArrayAttr used = op.getUsedAttr(); used && op.getConfined()) {
    SmallVector<int64_t> corner(used.asArrayRef());
    corner.back() /= isFP4(op.getType()) ? 2 : 1;
    addressing.confine(corner);
  }
  auto type =
      cast<ShapedType>(getPointeeTileType(addressing.pointers.getType()));
  Value other;
  if (APInt fill = op.getFillBits(); !fill.isZero())
    other = arith::ConstantOp::create(
        builder, isFP4(op.getType())
                     ? DenseElementsAttr::get(type, APInt::getSplat(8, fill))
                     : DenseElementsAttr::get(type, Attribute(*op.getFill())));
  auto load = [&](Value pointers) -> Value {
    return LoadOp::create(builder, pointers, addressing.mask, other,
                          CacheModifier::None,
                          op.getEvict().value_or(EvictionPolicy::Normal));
  };
  Value tile = addressing.firstBit ? loadPairs(builder, addressing, load)
                                   : load(addressing.pointers);
  if (isFP4(op.getType()))
    tile = UnpackOp::create(builder, tile);
  op.replaceAllUsesWith(tile);
}

static void expandStore(ImplicitLocOpBuilder &builder, ViewStoreOp op,
                        Addressing &addressing) {
  Value tile = op.getValue();
  if (isFP4(tile.getType()))
    tile = builder.createOrFold<PackOp>(tile);
  StoreOp::create(builder, addressing.pointers, tile, addressing.mask);
}

template <typename Op>
static LogicalResult
expand(Op op, RankedTensorType tile, const tilegpu::AxisAnalysis &axes,
       void (*finish)(ImplicitLocOpBuilder &, Op, Addressing &)) {
  auto view = op.getView().template getDefiningOp<MakeViewOp>();
  if (!view)
    return op.emitError("a view cannot be chosen by a branch or a loop");
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (isFP4(tile)) {
    if (tile.getShape().back() < 2 || view.getType().isBlocked() ||
        !(view.getType().isPacked() ||
          matchPattern(view.getStrides().back(), m_One())))
      return op.emitError("FP4 values move in pairs, so the last axis needs a "
                          "stride of 1 and a tile of at least 2");
    if (Value offset = op.getOffsets().back();
        axes.getDivisibility(offset) < 2) {
      Value isOdd =
          arith::TruncIOp::create(builder, builder.getI1Type(), offset);
      Value isEven = arith::XOrIOp::create(
          builder, isOdd, arith::ConstantIntOp::create(builder, 1, 1));
      AssertOp::create(builder, isEven, "an FP4 tile starts within a byte");
    }
  }
  Addressing addressing(builder, view, op.getOffsets(), tile.getShape());
  finish(builder, op, addressing);
  op.erase();
  return success();
}

namespace {
struct ExpandViewsPass : tilegpu::impl::ExpandViewsPassBase<ExpandViewsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    tilegpu::AxisAnalysis axes(function);
    WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
      if (auto load = dyn_cast<ViewLoadOp>(op))
        return expand(load, load.getType(), axes, expandLoad);
      if (auto store = dyn_cast<ViewStoreOp>(op))
        return expand(store, store.getValue().getType(), axes, expandStore);
      return success();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    function.walk([](MakeViewOp view) {
      if (view.use_empty())
        view.erase();
    });
  }
};
} // namespace
