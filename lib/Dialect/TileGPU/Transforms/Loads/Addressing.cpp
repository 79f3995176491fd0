//===- Addressing.cpp - A tile of a view as pointers and a mask -----------===//

#include "Addressing.h"

#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;
using quartile::tilegpu::Addressing;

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
                       ValueRange offsets, ArrayRef<int64_t> tileShape,
                       LoopLikeOpInterface loop)
    : pointers(view.getBase()), builder(builder), type(view.getType()),
      offsets(offsets), extents(view.getShape()), strides(view.getStrides()),
      shape(tileShape) {
  if (isFP4(view.getType().getElementType()))
    addressBytes();
  unsigned rank = extents.size();
  auto addOffsets = [&](bool changes) {
    for (unsigned axis = 0; axis < rank - (type.hasAtoms() ? 2 : 0); ++axis)
      if (changes == (loop && !loop.isDefinedOutsideOfLoop(offsets[axis])))
        advance(times(this->offsets[axis], strides[axis]));
  };
  addOffsets(/*changes=*/false);
  for (unsigned axis = 0; axis < rank; ++axis)
    addAxis(axis);
  addOffsets(/*changes=*/true);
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

SmallVector<Value> Addressing::getByteStrides() {
  int64_t bytes =
      llvm::divideCeil(getElementBitWidth(type.getElementType()), 8);
  return llvm::map_to_vector(
      ArrayRef(strides).take_back(shape.size()),
      [&](Value stride) { return apply<arith::MulIOp>(stride, bytes); });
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
