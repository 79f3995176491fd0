//===- TmaOps.cpp - The copy engine ---------------------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace quartile::tilegpu;

static constexpr size_t maxRank = 5;

LogicalResult TensorMapOp::verify() {
  size_t rank = getExtents().size();
  if (rank == 0 || rank > maxRank || getBox().size() != rank ||
      getStrides().size() != rank - 1)
    return emitOpError()
           << "needs 1 to " << maxRank
           << " extents, as many box extents and one stride fewer";
  if (!llvm::is_contained({1u, 2u, 4u, 8u}, getElementBytes()) ||
      !llvm::is_contained({0u, 32u, 64u, 128u}, getSwizzle()))
    return emitOpError("needs elements of 1, 2, 4 or 8 bytes and a swizzle of "
                       "0, 32, 64 or 128");
  if (llvm::any_of(getBox(),
                   [](int32_t extent) { return extent < 1 || extent > 256; }))
    return emitOpError() << "box [" << getBox()
                         << "] has an extent outside 1 to 256";
  unsigned width = getBox().back() * getElementBytes();
  if (width % 16 || (getSwizzle() && width != getSwizzle()))
    return emitOpError()
           << "box is " << width
           << " bytes wide, but must be a multiple of 16 and match any swizzle";
  if (getPadded() && (getElementBytes() != 1 || getSwizzle() != 128))
    return emitOpError("is padded, so it needs 1 byte and a swizzle of 128");
  return success();
}

static int64_t countBytes(BufferType buffer) {
  return llvm::product_of(buffer.getShape()) * buffer.getElementBits() / 8;
}

unsigned TmaLoadOp::countReceivers() {
  return getMulticast() ? getCluster(*this).getParts() >> getByHalf() : 1;
}

uint32_t TmaLoadOp::getReceivedBytes() {
  return getBytes().value_or(countBytes(getBuffer().getType())) *
         countReceivers();
}

static LogicalResult verifyCoordinates(Operation *op, Value map, size_t rank) {
  auto declared = map.getDefiningOp<TensorMapOp>();
  if (rank == 0 || rank > maxRank ||
      (declared && declared.getExtents().size() != rank))
    return op->emitOpError()
           << "needs a coordinate for each axis of its map, but has " << rank;
  return success();
}

LogicalResult TmaPrefetchOp::verify() {
  return verifyCoordinates(*this, getMap(), getCoordinates().size());
}

template <typename CopyOp>
static LogicalResult verifyBox(CopyOp op, StringRef direction, int64_t bytes) {
  Value operand = op.getMap();
  if (failed(verifyCoordinates(op, operand, op.getCoordinates().size())))
    return failure();
  auto map = operand.getDefiningOp<TensorMapOp>();
  if (!map)
    return success();
  if (map.getPadded() != op.getBuffer().getType().isPadded())
    return op.emitOpError("needs a padded map exactly if its buffer is padded");
  int64_t boxBytes =
      llvm::product_of(map.getBox(), int64_t{map.getElementBytes()}) >>
      map.getPadded();
  if (boxBytes != bytes)
    return op.emitOpError() << "copies a box of " << boxBytes << " bytes "
                            << direction << " a buffer of " << bytes;
  return success();
}

LogicalResult TmaLoadOp::verify() {
  auto acquire = getSlot().getDefiningOp<RingAcquireOp>();
  if (!acquire || acquire.getAgent() != Agent::Tma)
    return emitOpError("needs a slot that was acquired by tma");
  if (acquire->getBlock() != (*this)->getBlock())
    return emitOpError("must be in the block that acquires its slot");
  if ((getMulticast() || getByHalf()) && countReceivers() < 2)
    return emitOpError("can multicast only to two parts or more");
  int64_t room = countBytes(getBuffer().getType());
  if (getBytes() > room)
    return emitOpError() << "fills more than the " << room
                         << " bytes of its buffer";
  return verifyBox(*this, "into", getBytes().value_or(room));
}

LogicalResult TmaStoreOp::verify() {
  auto wait = getSlot().getDefiningOp<RingWaitOp>();
  if (!wait || wait.getAgent() != Agent::Tma)
    return emitOpError("needs a slot that was waited for by tma");
  auto isReleased = [&](Operation *user) {
    return isa<RingReleaseOp>(user) && user->getBlock() == wait->getBlock() &&
           user->isBeforeInBlock(*this);
  };
  if (wait->getBlock() != (*this)->getBlock() ||
      llvm::any_of(getSlot().getUsers(), isReleased))
    return emitOpError("must be in the block that waits for its slot, before "
                       "the release");
  if (getBuffer().getType().isPadded())
    return emitOpError("cannot store padded FP4");
  return verifyBox(*this, "from", countBytes(getBuffer().getType()));
}
