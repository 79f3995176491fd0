//===- Forecast.cpp - Shared memory, before tiles have layouts ------------===//

#include "Forecast.h"

#include "Resources.h"

#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

int64_t tilegpu::forecastStagingRoom(func::FuncOp kernel, const Target &target,
                                     int64_t groups) {

  int64_t room = (target.sharedBytes - maxScratchBytes) / cost::leastSlots;
  kernel.walk([&](Operation *op) {
    if (!isa<tile::LoadOp, tile::ViewLoadOp>(op))
      return;
    Type type = op->getResult(0).getType();
    room -= llvm::product_of(tile::getShape(type)) *
            tile::getElementBitWidth(type) / 8;
  });
  return std::min(cost::mostStagingSlotBytes, room / groups);
}

bool tilegpu::hasRoomForSlots(func::FuncOp kernel, const Target &target,
                              unsigned slots) {
  return slots * MemoryNeeds(kernel).shared.getSize() + maxScratchBytes <=
         target.sharedBytes;
}

bool tilegpu::hasRoomForRings(func::FuncOp kernel, const Target &target,
                              ArrayRef<BufferType> buffers) {
  // Where warps read their own factors, no other role computes one.
  uint64_t rolesWithScratch = target.mma.needsFactorsInRegisters ? 2 : 4;
  uint64_t least = MemoryNeeds(kernel).shared.getSize(), secondSlots = 0;
  for (BufferType buffer : buffers)
    least += buffer.getPitch() + slotBarrierBytes;
  auto isInLoop = [](Operation *op) {
    return static_cast<bool>(op->getParentOfType<LoopLikeOpInterface>());
  };
  for (RingOp ring : kernel.getOps<RingOp>())
    if (!ring.getDepth() && llvm::any_of(ring->getUsers(), isInLoop))
      for (BufferType type : ring.getType().getBuffers())
        secondSlots += type.isShared() ? type.getPitch() : 0;
  uint64_t scratch = rolesWithScratch * maxScratchBytes;
  return least + std::max(secondSlots, scratch) <= target.sharedBytes;
}
