//===- SizeRings.cpp - How many slots each ring gets ----------------------===//
//
// Expects: tiles have layouts, which decide how much scratch memory is needed.
//
//===----------------------------------------------------------------------===//

#include "MergeScales.h"
#include "Residents.h"
#include "Resources.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SIZERINGSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr unsigned deepest = 32;

namespace {
/// The depths that suit one ring.
struct Depths {
  RingOp ring;
  /// Fewer could deadlock.
  unsigned least = 1;
  /// With this many, the producer is a slot ahead of a whole trip.
  unsigned enough = 1;
  /// As many as the user asks for, or as let both sides work at once.
  unsigned wanted = 1;
  /// More would not help.
  unsigned most = 1;
};
} // namespace

/// How many slots it takes to hide the time that `agent` needs to fill one.
static unsigned getUsefulDepth(Agent agent) {
  switch (agent) {
  case Agent::Tma:
  case Agent::Copy:
    return 8;
  case Agent::Threads:
    return 4;
  case Agent::Mma:
    return 2;
  }
  llvm_unreachable("unknown agent");
}

/// Whether a wgmma holds its slot while it waits for the next.
static bool overlapsWgmma(func::FuncOp kernel) {
  auto isPlain = [](WgmmaWaitOp wait) {
    return WalkResult(success(wait.getPending() == 0));
  };
  return kernel.walk(isPlain).wasInterrupted();
}

static Depths getDepths(RingOp ring, unsigned least, unsigned numStages) {
  unsigned uses = 0, fillsInATrip = 1;
  DenseMap<Operation *, unsigned> fills;
  Agent producer = Agent::Threads;
  for (Operation *user : ring->getUsers()) {
    auto acquire = dyn_cast<RingAcquireOp>(user);
    if (!acquire)
      continue;
    producer = acquire.getAgent();
    Operation *loop = acquire->getParentOfType<LoopLikeOpInterface>();
    uses += loop ? deepest : 1;
    if (loop)
      fillsInATrip = std::max(fillsInATrip, ++fills[loop]);
  }
  if (uses <= 1)
    return {ring};
  // With room for the pieces of one tile, threads need not wait for TMA.
  if (ring.isReadByTma())
    return {ring, least, least, 2,
            uses < deepest ? uses : std::max(2u, fillsInATrip)};
  // Threads that stage a factor for their own `wgmma` never get further ahead.
  if (producer == Agent::Threads &&
      llvm::all_equal(llvm::map_range(ring->getUsers(), getRole)))
    return {ring, least, least, 2, 2};
  bool isStage = producer == Agent::Tma || producer == Agent::Copy;
  unsigned wanted =
      std::min(uses, std::max(2u, isStage ? numStages * fillsInATrip : 0));
  return {ring, least, isStage ? std::min(uses, fillsInATrip + 1) : least,
          wanted, std::min(uses, std::max(wanted, getUsefulDepth(producer)))};
}

/// The shared memory that the kernel takes if each ring has just enough slots.
static uint64_t getEnoughBytes(RolesOp roles, ArrayRef<Depths> rings) {
  uint64_t bytes = MemoryNeeds(roles).shared.getSize();
  for (Depths each : rings) {
    uint64_t slotBytes = slotBarrierBytes;
    for (BufferType buffer : each.ring.getType().getBuffers())
      slotBytes += buffer.isShared() ? buffer.getPitch() : 0;
    bytes += slotBytes * (each.enough - each.least);
  }
  return bytes;
}

namespace {
struct SizeRingsPass : tilegpu::impl::SizeRingsPassBase<SizeRingsPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    RolesOp roles = getRoles(kernel);
    if (!target || !roles)
      return signalPassFailure();
    // The kernel may ask for stages, and so may its loops.
    unsigned numStages = 0;
    kernel.walk([&](Operation *op) {
      if (auto stages = op->getAttrOfType<IntegerAttr>(tile::kNumStagesAttr))
        numStages = std::max<unsigned>(
            numStages, stages.getValue().getLimitedValue(deepest));
    });

    unsigned least = overlapsWgmma(kernel) ? 2 : 1;
    SmallVector<Depths> rings;
    for (RingOp ring : kernel.getOps<RingOp>()) {
      if (ring.getDepth())
        continue;
      rings.push_back(getDepths(ring, least, numStages));
      ring.setDepth(rings.back().least);
    }

    if (MemoryNeeds(roles).tensor.getSize() > target->tensorMemoryColumns)
      mergeScales(kernel);

    unsigned residents =
        chooseResidents(roles, getEnoughBytes(roles, rings), *target);
    if (residents > 1) {
      roles.setResidents(residents);
      // Residents hide each other's start and end, as persistence would.
      kernel->removeAttr(advisePersistentAttrName);
    }

    MemoryNeeds needs(roles);
    uint64_t bytes = needs.shared.getSize(), columns = needs.tensor.getSize();
    auto deepen = [&](RingOp ring) {
      uint64_t moreBytes = bytes + slotBarrierBytes, moreColumns = columns;
      uint64_t overhang = needs.overhang;
      for (BufferType buffer : ring.getType().getBuffers()) {
        uint64_t size = buffer.getPitch();
        uint64_t free = buffer.isShared() && size >= patternBytes
                            ? std::min(size, overhang)
                            : 0;
        overhang -= free;
        (buffer.isShared() ? moreBytes : moreColumns) += size - free;
      }
      if (moreBytes > target->getSharedBytes(roles.getResidents()) ||
          moreColumns > target->tensorMemoryColumns)
        return;
      std::tie(bytes, columns) = std::pair(moreBytes, moreColumns);
      needs.overhang = overhang;
      ring.setDepth(ring.getDepth().value_or(0) + 1);
    };
    for (unsigned Depths::*limit :
         {&Depths::enough, &Depths::wanted, &Depths::most})
      for (unsigned depth = 1; depth < deepest; ++depth)
        for (Depths &each : rings)
          if (each.ring.getDepth() == depth && depth < each.*limit)
            deepen(each.ring);
  }
};
} // namespace
