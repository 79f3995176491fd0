//===- RingOps.cpp - Channels between agents ------------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace quartile::tilegpu;

/// Whether all that wait for `ring` are the threads of one role.
static bool hasOneReader(RingOp ring) {
  SmallVector<RoleOp> roles;
  for (Operation *user : ring->getUsers()) {
    if (auto wait = dyn_cast<RingWaitOp>(user)) {
      if (wait.getAgent() != Agent::Threads)
        return false;
      roles.push_back(getRole(wait));
    }
  }
  return llvm::all_equal(roles);
}

LogicalResult RingOp::verify() {
  size_t numBuffers = getType().getBuffers().size();
  if (getLabels().size() != numBuffers ||
      (getOffsets() && getOffsets()->size() != numBuffers))
    return emitOpError() << "needs one label and one offset for each of its "
                         << numBuffers << " buffers";
  ArrayRef<BufferType> buffers = getType().getBuffers();
  auto canOverlap = [&](BufferType type) {
    return !type.isShared() && getOverlap() < type.getPitch();
  };
  if (getOverlap() && (getDepth() != 2 || !llvm::all_of(buffers, canOverlap)))
    return emitOpError("can overlap only a part of two slots in tensor memory");
  auto isShared = [](BufferType type) { return type.isShared(); };
  if ((getAcrossCluster() || getReusesMemory()) &&
      !llvm::all_of(buffers, isShared))
    return emitOpError("can span a cluster or reuse memory only in shared "
                       "memory");
  if (getInPlace() && (getDepth() != 1 || llvm::any_of(buffers, isShared) ||
                       !hasOneReader(*this)))
    return emitOpError("can be 'in_place' only with one slot in tensor memory, "
                       "which the threads of one role wait for");
  if (getTransient() &&
      (getDepth() != 1 || !llvm::all_of(buffers, isShared) ||
       !llvm::all_equal(llvm::map_range((*this)->getUsers(), getRole))))
    return emitOpError("can be 'transient' only with one slot in shared "
                       "memory, which one role uses");
  int32_t last = 0;
  for (int32_t start : getOverlays())
    if (start <= std::exchange(last, start) || start >= std::ssize(buffers) ||
        getReusesMemory() || !llvm::all_of(buffers, isShared))
      return emitOpError("needs its own shared memory for overlays, and rising "
                         "positions among its buffers");
  return success();
}

bool RingOp::isReadByTma() {
  return llvm::any_of((*this)->getUsers(), [](Operation *user) {
    auto wait = dyn_cast<RingWaitOp>(user);
    return wait && wait.getAgent() == Agent::Tma;
  });
}

uint32_t RingOp::getOffsetInSlot(size_t index) {
  if (index == 0 ||
      llvm::is_contained(getOverlays(), static_cast<int32_t>(index)))
    return 0;
  ArrayRef<BufferType> buffers = getType().getBuffers();
  return llvm::alignTo(getOffsetInSlot(index - 1) +
                           buffers[index - 1].getPitch(),
                       std::min(buffers[index].getPitch(), patternBytes));
}

uint32_t RingOp::getPitch(size_t index) {
  ArrayRef<BufferType> buffers = getType().getBuffers();
  if (getOverlays().empty())
    return buffers[index].getPitch() - getOverlap();
  uint32_t end = 0;
  for (auto [each, buffer] : llvm::enumerate(buffers))
    end = std::max(end, getOffsetInSlot(each) + buffer.getPitch());
  return llvm::alignTo(end, patternBytes);
}

/// `CloseOp` is what hands on the slots that `op` opens.
template <typename CloseOp, typename OpT>
static LogicalResult verifySlot(OpT op) {
  if (!op.getRing().template getDefiningOp<RingOp>())
    return op.emitOpError("must name a 'tilegpu.ring' directly");
  if (!llvm::equal(op.getBuffers().getTypes(),
                   op.getRing().getType().getBuffers()))
    return op.emitOpError("must return the buffers of its ring");
  for (Operation *user : op.getSlot().getUsers()) {
    if (!isa<RingCommitOp, RingReleaseOp>(user))
      continue;
    auto close = dyn_cast<CloseOp>(user);
    if (!close || close->getOperand(0) != op.getRing() ||
        close.getAgent() != op.getAgent())
      return (op.emitOpError()
              << "must be closed by a '" << CloseOp::getOperationName()
              << "' of the same ring and agent")
                 .attachNote(user->getLoc())
             << "it is closed here";
  }
  return success();
}

LogicalResult RingAcquireOp::verify() {
  return verifySlot<RingCommitOp>(*this);
}

LogicalResult RingWaitOp::verify() {
  if (getAgent() == Agent::Copy)
    return emitOpError("cannot be by copy, which only fills rings");
  return verifySlot<RingReleaseOp>(*this);
}
