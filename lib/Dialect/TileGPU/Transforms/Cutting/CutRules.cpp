//===- CutRules.cpp - How each op is computed in parts --------------------===//

#include "CutRules.h"

#include "Support/Factors.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;
using namespace quartile::tilegpu;

static ArrayRef<int64_t> shapeOf(Value value) {
  return isa<TensorType>(value.getType()) ? getShape(value.getType())
                                          : ArrayRef<int64_t>();
}

ArrayRef<int64_t> tilegpu::getCutShape(Operation *op) {
  if (op->getNumResults() != 0)
    return shapeOf(op->getResult(0));
  for (Value operand : op->getOperands())
    if (!shapeOf(operand).empty())
      return shapeOf(operand);
  return {};
}

RankedTensorType tilegpu::divideType(Type tile, unsigned axis, int64_t parts) {
  SmallVector<int64_t> shape(getShape(tile));
  shape[axis] /= parts;
  return cast<RankedTensorType>(withShape(tile, shape));
}

static bool keepsAxis(Operation *op, unsigned axis) {
  return TypeSwitch<Operation *, bool>(op)
      .Case([](arith::ConstantOp constant) {
        return isa<SplatElementsAttr>(constant.getValue());
      })
      .Case<ScanOp, GatherOp>(
          [&](auto along) { return along.getAxis() != axis; })
      .Case([&](JoinOp) { return axis + 1 < getCutShape(op).size(); })
      .Case([&](SliceOp slice) {
        return shapeOf(slice.getSrc())[axis] == getCutShape(op)[axis];
      })
      .Case([](InlineAsmOp assembly) { return assembly.getPack() == 1; })
      .Case([](LoadOp load) { return !load.getIsVolatile(); })
      .Case([&](ViewLoadOp load) {
        return !load.getConfined() ||
               getUsedExtent(load, axis) == getCutShape(op)[axis];
      })
      .Case<ArangeOp, SplatOp, BroadcastOp, SplitOp, PackOp, UnpackOp, HintOp,
            ApplyScaleOp, ViewStoreOp, StoreOp, AtomicRMWOp, AssertOp,
            StoreSharedOp>([](auto) { return true; })
      .Default(op->hasTrait<OpTrait::Elementwise>());
}

static std::optional<OperandAxes> relateAxes(Operation *op, unsigned axis) {
  OperandAxes axes(op->getNumOperands());
  if (isDot(op)) {
    DotOperands operands(op);
    for (OpOperand *use :
         {operands.factors[axis], operands.scales[axis], operands.acc})
      if (use)
        axes[use->getOperandNumber()] = axis;
    return axes;
  }

  std::optional<unsigned> source;
  if (auto trans = dyn_cast<TransOp>(op))
    source = trans.getOrder()[axis];
  else if (auto reshape = dyn_cast<ReshapeOp>(op))
    source = findSourceAxis(reshape, axis);
  else if (auto reduce = dyn_cast<ReduceOp>(op))
    source = axis + (axis >= reduce.getAxis());
  else if (keepsAxis(op, axis))
    source = axis;
  if (!source)
    return std::nullopt;
  for (auto [operand, along] : llvm::zip(op->getOperands(), axes))
    if (!shapeOf(operand).empty() &&
        !(isa<BroadcastOp>(op) && shapeOf(operand)[axis] == 1))
      along = source;
  return axes;
}

/// Two FP4 values share a byte, and a part must not split one.
static bool isDivisible(Value value, unsigned axis, int64_t parts) {
  bool isFp4 = isa<Float4E2M1FNType>(getElementTypeOrSelf(value));
  return shapeOf(value)[axis] % (isFp4 ? 2 * parts : parts) == 0;
}

std::optional<OperandAxes> tilegpu::getOperandAxes(Operation *op, unsigned axis,
                                                   int64_t parts) {
  if (axis >= getCutShape(op).size() ||
      (op->getNumResults() && !isDivisible(op->getResult(0), axis, parts)))
    return std::nullopt;
  std::optional<OperandAxes> axes = relateAxes(op, axis);
  if (!axes)
    return std::nullopt;
  for (auto [operand, along] : llvm::zip(op->getOperands(), *axes))
    if (along && !isDivisible(operand, *along, parts))
      return std::nullopt;
  return axes;
}

std::optional<unsigned> tilegpu::findCutAxis(OpOperand &use, unsigned axis,
                                             int64_t parts) {
  Operation *user = use.getOwner();
  for (unsigned own : llvm::seq<unsigned>(getCutShape(user).size()))
    if (std::optional<OperandAxes> axes = getOperandAxes(user, own, parts))
      if ((*axes)[use.getOperandNumber()] == axis)
        return own;
  return std::nullopt;
}

Operation *tilegpu::copyForPart(OpBuilder &builder, Operation *op,
                                ValueRange operands, const Part &part) {
  Location loc = op->getLoc();
  Operation *copy = op->clone();
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    result.setType(divideType(result.getType(), part.axis, part.count));
  ArrayRef<int64_t> shape = getCutShape(copy);
  auto getStart = [&]() -> Value {
    return arith::MulIOp::create(builder, loc, part.index,
                                 createI32(builder, loc, shape[part.axis]));
  };
  auto moveView = [&](MutableOperandRange offsets) {
    OpOperand &offset = offsets[offsets.size() - shape.size() + part.axis];
    offset.set(
        builder.createOrFold<arith::AddIOp>(loc, offset.get(), getStart()));
  };

  TypeSwitch<Operation *>(copy)
      .Case([](arith::ConstantOp constant) {
        constant.setValueAttr(
            cast<DenseElementsAttr>(constant.getValue())
                .resizeSplat(cast<ShapedType>(constant.getType())));
      })
      .Case([&](ViewLoadOp load) {
        moveView(load.getOffsetsMutable());
        if (!load.getUsed())
          return;
        SmallVector<int64_t> extents(load.getUsedAttr().asArrayRef());
        extents[part.axis] = shape[part.axis];
        load.setUsed(ArrayRef(extents));
      })
      .Case([&](ViewStoreOp store) { moveView(store.getOffsetsMutable()); })
      .Case([&](StoreSharedOp store) {
        SmallVector<Value> offsets(shape.size(), createI32(builder, loc, 0));
        offsets[part.axis] = getStart();
        store.getBufferMutable().set(BufferSliceOp::create(
            builder, loc, store.getBuffer(), offsets, shape));
      })
      .Case([&](HintOp hint) {
        // A part may start in the middle of a run.
        if (std::optional<ArrayRef<int32_t>> whole = hint.getDivisibility()) {
          SmallVector<int32_t> divisors(*whole);
          divisors[part.axis] = std::gcd<int32_t, int32_t>(
              divisors[part.axis], static_cast<int32_t>(shape[part.axis]));
          hint.setDivisibility(divisors);
        }
      });
  builder.insert(copy);
  if (auto indices = dyn_cast<ArangeOp>(copy))
    return arith::AddIOp::create(
        builder, loc, indices,
        SplatOp::create(builder, loc, getStart(), shape));
  return copy;
}
