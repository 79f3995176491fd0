//===- ShapeOps.cpp - Making and rearranging tiles ------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile::tile;

/// Folds a rearrangement of a constant that is the same everywhere.
static OpFoldResult foldUniform(Attribute src, RankedTensorType type) {
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(src))
    return splat.resizeSplat(type);
  return {};
}

/// Folds an op that changes nothing, or that composes with a producer of its
/// own kind. Tiles with layouts are left alone: a pass chose each of those.
template <typename Op>
static OpFoldResult foldChain(Op op, Attribute src) {
  if (op.getSrc().getType() == op.getType())
    return op.getSrc();
  auto producer = op.getSrc().template getDefiningOp<Op>();
  if (!producer || op.getType().getEncoding())
    return foldUniform(src, op.getType());
  op.getSrcMutable().assign(producer.getSrc());
  return op.getResult();
}

/// Folds an op whose operand comes from its inverse.
template <typename Inverse, typename Op>
static OpFoldResult foldInverse(Op op) {
  auto producer = op.getSrc().template getDefiningOp<Inverse>();
  if (producer && producer.getSrc().getType() == op.getType())
    return producer.getSrc();
  return {};
}

void ArangeOp::build(OpBuilder &builder, OperationState &state, int32_t start,
                     int64_t size) {
  build(builder, state, RankedTensorType::get({size}, builder.getI32Type()),
        builder.getI32IntegerAttr(start));
}

LogicalResult ArangeOp::verify() {
  if (getType().getRank() != 1)
    return emitError() << "arange gives one axis, not "
                       << formatShape(getType().getShape());
  int64_t last = getStartAttr().getInt() + getType().getDimSize(0) - 1;
  if (!llvm::isInt<32>(last))
    return emitError() << "arange reaches " << last << ", beyond 32 bits";
  return success();
}

void SplatOp::build(OpBuilder &builder, OperationState &state, Value src,
                    ArrayRef<int64_t> shape) {
  build(builder, state, withShape(src.getType(), shape), src);
}

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  if (!isa_and_present<IntegerAttr, FloatAttr>(adaptor.getSrc()))
    return {};
  return DenseElementsAttr::get(getType(), adaptor.getSrc());
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = getSrc().getType().getShape();
  ArrayRef<int64_t> to = getType().getShape();
  if (llvm::equal(from, to,
                  [](int64_t a, int64_t b) { return a == b || a == 1; }))
    return success();
  return emitError() << "cannot broadcast " << formatShape(from) << " to "
                     << formatShape(to);
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  return foldChain(*this, adaptor.getSrc());
}

LogicalResult ReshapeOp::verify() {
  RankedTensorType from = getSrc().getType();
  if (from.getNumElements() == getType().getNumElements())
    return success();
  return emitError() << "cannot reshape " << formatShape(from.getShape())
                     << " (" << from.getNumElements() << " elements) to "
                     << formatShape(getType().getShape()) << " ("
                     << getType().getNumElements() << " elements)";
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  return foldChain(*this, adaptor.getSrc());
}

LogicalResult TransOp::inferReturnTypes(MLIRContext *,
                                        std::optional<Location> loc,
                                        Adaptor adaptor,
                                        SmallVectorImpl<Type> &types) {
  Type src = adaptor.getSrc().getType();
  ArrayRef<int32_t> order = adaptor.getOrder();
  auto rank = static_cast<int32_t>(getShape(src).size());
  SmallVector<int32_t> sorted(order);
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq(rank)))
    return emitOptionalError(loc, "(", order,
                             ") is not a permutation of the axes of ",
                             formatShape(getShape(src)));
  SmallVector<int64_t> shape;
  for (int32_t axis : order)
    shape.push_back(getShape(src)[axis]);
  types.push_back(withShape(src, shape));
  return success();
}

OpFoldResult TransOp::fold(FoldAdaptor adaptor) {
  if (llvm::is_sorted(getOrder()) && getSrc().getType() == getType())
    return getSrc();
  auto producer = getSrc().getDefiningOp<TransOp>();
  if (!producer || getType().getEncoding())
    return foldUniform(adaptor.getSrc(), getType());
  SmallVector<int32_t> order;
  for (int32_t axis : getOrder())
    order.push_back(producer.getOrder()[axis]);
  setOrder(order);
  getSrcMutable().assign(producer.getSrc());
  return getResult();
}

LogicalResult JoinOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  Type half = adaptor.getLhs().getType();
  SmallVector<int64_t> shape(getShape(half));
  shape.push_back(2);
  types.push_back(withShape(half, shape));
  return success();
}

LogicalResult SplitOp::inferReturnTypes(MLIRContext *,
                                        std::optional<Location> loc,
                                        Adaptor adaptor,
                                        SmallVectorImpl<Type> &types) {
  Type src = adaptor.getSrc().getType();
  ArrayRef<int64_t> shape = getShape(src);
  if (shape.size() < 2 || shape.back() != 2)
    return emitOptionalError(loc, "cannot split ", formatShape(shape),
                             ": it needs a last axis of 2 after another axis");
  types.assign(2, withShape(src, shape.drop_back()));
  return success();
}

LogicalResult SplitOp::fold(FoldAdaptor,
                            SmallVectorImpl<OpFoldResult> &results) {
  auto join = getSrc().getDefiningOp<JoinOp>();
  if (!join || join.getLhs().getType() != getLhs().getType())
    return failure();
  results.assign({join.getLhs(), join.getRhs()});
  return success();
}

LogicalResult SliceOp::verify() {
  ArrayRef<int64_t> whole = getSrc().getType().getShape();
  ArrayRef<int64_t> part = getType().getShape();
  ArrayRef<int64_t> offsets = getOffsets();
  bool fits = part.size() == whole.size() && offsets.size() == whole.size();
  for (auto [offset, size, extent] : llvm::zip(offsets, part, whole))
    fits &= offset >= 0 && offset % size == 0 && offset <= extent - size;
  if (fits)
    return success();
  return emitError() << formatShape(part) << " at (" << offsets
                     << ") is not an aligned part of " << formatShape(whole);
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (getSrc().getType() == getType())
    return getSrc();
  return foldUniform(adaptor.getSrc(), getType());
}

LogicalResult UnpackOp::inferReturnTypes(MLIRContext *context,
                                         std::optional<Location>,
                                         Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  SmallVector<int64_t> shape(getShape(adaptor.getSrc().getType()));
  if (!shape.empty())
    shape.back() *= 2;
  types.push_back(withShape(Float4E2M1FNType::get(context), shape));
  return success();
}

OpFoldResult UnpackOp::fold(FoldAdaptor) { return foldInverse<PackOp>(*this); }

LogicalResult PackOp::inferReturnTypes(MLIRContext *context,
                                       std::optional<Location> loc,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  SmallVector<int64_t> shape(getShape(adaptor.getSrc().getType()));
  if (shape.empty() || shape.back() < 2)
    return emitOptionalError(loc, "cannot pack ", formatShape(shape),
                             ": its last axis holds no pair of values");
  shape.back() /= 2;
  types.push_back(withShape(IntegerType::get(context, 8), shape));
  return success();
}

OpFoldResult PackOp::fold(FoldAdaptor) { return foldInverse<UnpackOp>(*this); }
