//===- GridOps.cpp - Programs that share CTAs -----------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static LogicalResult verifyAnswer(Operation *op, Value buffer) {
  if (!isa_and_present<RingAcquireOp, RingWaitOp>(buffer.getDefiningOp()) ||
      cast<BufferType>(buffer.getType()).getFootprint() !=
          TakeClusterOp::answerBytes)
    return op->emitOpError() << "needs a ring's buffer of "
                             << TakeClusterOp::answerBytes << " bytes";
  return success();
}

LogicalResult TakeClusterOp::verify() {
  auto acquire = getSlot().getDefiningOp<RingAcquireOp>();
  if (!acquire || acquire.getAgent() != Agent::Tma ||
      acquire->getBlock() != (*this)->getBlock())
    return emitOpError("needs a slot that its block has acquired by tma");
  return verifyAnswer(*this, getBuffer());
}

LogicalResult TakenClusterOp::verify() {
  return verifyAnswer(*this, getBuffer());
}

uint32_t RelaySumOp::getPieceBytes() {
  const LinearLayout &layout = *getLayout(getType());
  return flagBytes + sizeof(float) * layout.getSize(Dim::Register) * warpSize *
                         layout.getSize(Dim::Warp);
}
