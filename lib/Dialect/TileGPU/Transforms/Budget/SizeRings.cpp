//===- SizeRings.cpp - How many slots each ring gets ----------------------===//
//
// Expects: tiles have layouts, which decide how much scratch memory is needed.
//
//===----------------------------------------------------------------------===//

#include "MergeScales.h"
#include "Residents.h"
#include "Resources.h"

#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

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
/// What an SM should hold of light kernels. It has registers for that many
/// warps, however many each takes.
static constexpr unsigned leastLightWarps = 8, leastLightCtas = 4;

namespace {
/// The depths that suit one ring.
struct Depths {
  RingOp ring;
  /// With this many, the producer is a slot ahead of a whole trip.
  unsigned enough = 1;
  /// As many as the user asks for, or as let both sides work at once.
  unsigned wanted = 1;
  /// More would not help.
  unsigned most = 1;
  /// Whether it gets only the memory that the rings of loops leave.
  bool isLast = false;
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

static Depths getDepths(RingOp ring, unsigned numStages) {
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
    return {ring, 1, 2, uses < deepest ? uses : std::max(2u, fillsInATrip)};
  // What serves a whole inner loop need only be there for the next one.
  auto surroundsFills = [](Operation *loop) {
    return loop
        ->walk([&](RingAcquireOp inner) {
          Operation *own = inner->getParentOfType<LoopLikeOpInterface>();
          return WalkResult(success(!own || own == loop));
        })
        .wasInterrupted();
  };
  if (producer == Agent::Tma && !fills.empty() &&
      llvm::all_of(llvm::make_first_range(fills), surroundsFills))
    return {ring, 1, 2 * fillsInATrip, 2 * fillsInATrip};
  if (producer == Agent::Tma && fills.empty() &&
      surroundsFills(ring->getParentOp()))
    return {ring, 1, 1, std::min(uses, getUsefulDepth(producer)), true};
  bool isPrivate = llvm::all_equal(llvm::map_range(ring->getUsers(), getRole));
  // Threads that stage a factor for their own products never get further ahead.
  if (producer == Agent::Threads && isPrivate)
    return {ring, 1, 2, 2};
  bool isStage = producer == Agent::Tma || producer == Agent::Copy;
  unsigned wanted =
      std::min(uses, std::max(2u, isStage ? numStages * fillsInATrip : 0));
  // Threads that copy for themselves cannot refill a slot as soon as it is
  // free.
  if (producer == Agent::Copy && isPrivate)
    wanted = std::min<unsigned>(
        uses, (numStages ? numStages : cost::leastSlots) * fillsInATrip);
  unsigned enough = isStage ? std::min(uses, fillsInATrip + 1) : 1;
  return {ring, producer == Agent::Copy && isPrivate ? wanted : enough, wanted,
          std::min(uses, std::max(wanted, getUsefulDepth(producer)))};
}

/// The shared memory that the kernel takes if each ring has just enough slots.
static uint64_t getEnoughBytes(MemoryNeeds needs, ArrayRef<Depths> rings) {
  for (Depths each : rings)
    each.ring.setDepth(each.enough);
  needs.update();
  for (Depths each : rings)
    each.ring.setDepth(1);
  return needs.shared.getSize();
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

    bool isLight = hasFallback(kernel, Fallback::Light);
    SmallVector<Depths> rings;
    for (RingOp ring : kernel.getOps<RingOp>()) {
      if (ring.getDepth())
        continue;
      rings.push_back(hasFallback(kernel, Fallback::SingleSlots)
                          ? Depths{ring}
                          : getDepths(ring, numStages));
      ring.setDepth(1);
      // The memory of more slots would serve further small CTAs better.
      if (!target->hasRoles &&
          (isLight || roles.getNumWarps() < warpgroupWarps))
        rings.back().most = rings.back().wanted;
    }

    if (MemoryNeeds(kernel).tensor.getSize() > target->tensorMemoryColumns)
      mergeScales(kernel);

    MemoryNeeds needs(kernel);
    unsigned residents =
        chooseResidents(roles, getEnoughBytes(needs, rings), *target);
    if (residents > 1) {
      roles.setResidents(residents);
      // Residents hide each other's start and end, as persistence would.
      kernel.walk([](AdvisePersistenceOp advice) { advice.erase(); });
    }

    // Past two slots, more CTAs on the SM hide latency better than more slots.
    unsigned crowd = roles.getResidents();
    if (isLight)
      crowd = std::max(
          {crowd, leastLightCtas, leastLightWarps / roles.getNumWarps()});
    auto deepen = [&](RingOp ring, unsigned depth) {
      ring.setDepth(depth + 1);
      needs.update();
      if (needs.shared.getSize() >
              target->getSharedBytes(depth < 2 ? roles.getResidents()
                                               : crowd) ||
          needs.tensor.getSize() > target->tensorMemoryColumns)
        ring.setDepth(depth);
    };
    for (bool isLast : {false, true})
      for (unsigned Depths::*limit :
           {&Depths::enough, &Depths::wanted, &Depths::most})
        for (unsigned depth = 1; depth < deepest; ++depth)
          for (Depths &each : rings)
            if (each.isLast == isLast && each.ring.getDepth() == depth &&
                depth < each.*limit)
              deepen(each.ring, depth);
  }
};
} // namespace
