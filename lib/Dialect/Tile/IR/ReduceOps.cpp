//===- ReduceOps.cpp - Reductions and scans -------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile::tile;

static LogicalResult verifySources(std::optional<Location> loc, TypeRange srcs,
                                   int64_t axis) {
  if (srcs.empty())
    return emitOptionalError(loc, "there is no tile to combine");
  ArrayRef<int64_t> shape = getShape(srcs.front());
  for (Type src : srcs)
    if (getShape(src) != shape)
      return emitOptionalError(
          loc, "tiles that are combined together differ in shape: ",
          formatShape(shape), " and ", formatShape(getShape(src)));
  if (axis < 0 || axis >= std::ssize(shape))
    return emitOptionalError(loc, formatShape(shape), " has no axis ", axis);
  return success();
}

static LogicalResult verifyCombiner(Operation *op, Block &combiner) {
  SmallVector<Type> elements;
  for (Type src : op->getOperandTypes())
    elements.push_back(getElementTypeOrSelf(src));
  SmallVector<Type> bothSides(elements);
  bothSides.append(elements);
  if (!llvm::equal(combiner.getArgumentTypes(), bothSides))
    return op->emitError() << "the combiner must take (" << bothSides
                           << "), not (" << combiner.getArgumentTypes() << ")";

  auto yield = dyn_cast<YieldOp>(combiner.back());
  if (!yield)
    return op->emitError("the combiner must end in tile.yield");
  if (!llvm::equal(yield.getOperandTypes(), elements))
    return op->emitError() << "the combiner must give (" << elements
                           << "), not (" << yield.getOperandTypes() << ")";

  // Threads run a combiner on their own, and an unspecified number of times.
  WalkResult walk = combiner.walk([](Operation *nested) {
    if (isMemoryEffectFree(nested) &&
        llvm::none_of(nested->getOperandTypes(), isTile) &&
        llvm::none_of(nested->getResultTypes(), isTile))
      return WalkResult::advance();
    nested->emitError("a combiner can only compute on scalars");
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult ReduceOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  int64_t axis = adaptor.getAxisAttr().getInt();
  if (failed(verifySources(loc, adaptor.getSrcs(), axis)))
    return failure();
  for (Value src : adaptor.getSrcs()) {
    SmallVector<int64_t> shape(getShape(src.getType()));
    shape.erase(shape.begin() + axis);
    types.push_back(withShape(src.getType(), shape));
  }
  return success();
}

LogicalResult ReduceOp::verifyRegions() {
  return verifyCombiner(*this, *getBody());
}

LogicalResult ScanOp::inferReturnTypes(MLIRContext *,
                                       std::optional<Location> loc,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  llvm::append_range(types, adaptor.getSrcs().getTypes());
  return verifySources(loc, types, adaptor.getAxisAttr().getInt());
}

LogicalResult ScanOp::verifyRegions() {
  return verifyCombiner(*this, *getBody());
}
