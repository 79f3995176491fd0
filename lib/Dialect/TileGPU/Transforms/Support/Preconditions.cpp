//===- Preconditions.cpp - What passes expect of edited IR ----------------===//

#include "Preconditions.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Target/Descriptors.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

LogicalResult tilegpu::checkPadded(func::FuncOp kernel) {
  WalkResult walk = kernel.walk([](Operation *op) -> WalkResult {
    if (llvm::any_of(op->getResultTypes(), tile::needsPadding))
      return op->emitOpError(
          "gives a tile that is not padded to powers of two");
    return success();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult tilegpu::checkSequential(func::FuncOp kernel) {
  if (failed(checkPadded(kernel)))
    return failure();
  if (!kernel.getBody().hasOneBlock())
    return kernel.emitError("a kernel must have a body of one block");
  WalkResult walk =
      kernel.getBody().walk<WalkOrder::PreOrder>([](Operation *op) {
        if (op->getNumRegions() == 0 || isa<scf::ForOp, scf::IfOp, scf::WhileOp,
                                            tile::ReduceOp, tile::ScanOp>(op))
          return WalkResult::advance();
        op->emitOpError("cannot be part of a kernel that is yet to be split "
                        "into roles");
        return WalkResult::interrupt();
      });
  return failure(walk.wasInterrupted());
}

static LogicalResult checkFits(Operation *dot, const Target &target) {
  DotOperands operands(dot);
  Type lhs = operands.factors[0]->get().getType();
  Type rhs = operands.factors[1]->get().getType();
  auto [narrow, bits] = std::minmax(
      {tile::getElementBitWidth(lhs), tile::getElementBitWidth(rhs)});
  bool isInteger = getElementTypeOrSelf(lhs).isInteger();
  if ((narrow != bits && !target.mma.hasBlockScales) ||
      (bits == 8 && !(isInteger ? target.mma.hasInt8 : target.mma.hasFp8)) ||
      (bits == 64 && !target.mma.hasFloat64) ||
      (operands.scales[0] && !target.mma.hasBlockScales))
    return dot->emitOpError() << "must be decoded for " << target.name;
  int64_t leastDepth = mmaDepthBits / bits;
  if (tile::getShape(lhs)[0] < target.mma.leastRows ||
      tile::getShape(rhs)[1] < target.mma.leastColumns ||
      tile::getShape(lhs)[1] < leastDepth)
    return dot->emitOpError()
           << "must be padded to M, N and K of at least "
           << target.mma.leastRows << ", " << target.mma.leastColumns << " and "
           << leastDepth;
  return success();
}

LogicalResult tilegpu::checkDotsFit(func::FuncOp kernel, const Target &target) {
  WalkResult walk = kernel.walk([&](Operation *op) -> WalkResult {
    return isDot(op) ? checkFits(op, target) : success();
  });
  return failure(walk.wasInterrupted());
}
