//===- RingOps.cpp - Channels between agents ------------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace quartile::tilegpu;

LogicalResult RingOp::verify() {
  size_t numBuffers = getType().getBuffers().size();
  if (getLabels().size() != numBuffers ||
      (getOffsets() && getOffsets()->size() != numBuffers))
    return emitOpError() << "needs one label and one offset for each of its "
                         << numBuffers << " buffers";
  return success();
}

template <typename OpT>
static LogicalResult verifySlotBuffers(OpT op) {
  if (!op.getRing().template getDefiningOp<RingOp>())
    return op.emitOpError("must name a 'tilegpu.ring' directly");
  if (!llvm::equal(op.getBuffers().getTypes(),
                   op.getRing().getType().getBuffers()))
    return op.emitOpError("must return the buffers of its ring");
  return success();
}

LogicalResult RingAcquireOp::verify() { return verifySlotBuffers(*this); }

LogicalResult RingWaitOp::verify() {
  if (getAgent() == Agent::Tma || getAgent() == Agent::Copy)
    return emitOpError() << "cannot be by " << stringifyEnum(getAgent())
                         << ", which only fills rings";
  return verifySlotBuffers(*this);
}
