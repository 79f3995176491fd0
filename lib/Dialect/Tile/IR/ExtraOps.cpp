//===- ExtraOps.cpp - Libraries and other grids ---------------------------===//

#include "quartile/Dialect/Tile/IR/ExtraOps.h"

using namespace mlir;
using namespace quartile::tile;

#define GET_OP_CLASSES
#include "quartile/Dialect/Tile/IR/ExtraOps.cpp.inc"

static LogicalResult verifyCall(Operation *op, StringRef symbol) {
  if (symbol.empty())
    return op->emitError("an external function needs a name");
  ArrayRef<int64_t> shape = getShape(op->getResult(0).getType());
  for (Type type :
       llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes())) {
    if (getShape(type) != shape)
      return op->emitError()
             << "an external function works on one shape, but got "
             << formatShape(getShape(type)) << " and " << formatShape(shape);
    auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
    if (element && element.getWidth() <= 8)
      return op->emitError("an external function cannot take or give floats "
                           "of 8 bits or less");
  }
  return success();
}

LogicalResult ExternElementwiseOp::verify() {
  if (getArgs().empty())
    return emitError("a function without arguments needs tile.extern_call");
  return verifyCall(*this, getSymbol());
}

LogicalResult ExternCallOp::verify() { return verifyCall(*this, getSymbol()); }
