//===- Residents.cpp - How many CTAs are to share an SM -------------------===//

#include "Residents.h"

#include "Accumulators.h"
#include "Registers.h"
#include "Resources.h"

#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Four warps for each of an SM's schedulers.
static constexpr unsigned wantedComputeWarps = 16;

static unsigned countThreads(RolesOp roles) {
  return llvm::alignTo(roles.getNumWarps(), warpgroupWarps) * warpSize;
}

/// As many of the `wanted` CTAs as have room for their rings and accumulators.
static unsigned grantResidents(RolesOp roles, unsigned wanted,
                               uint64_t sharedBytes, const Target &target) {
  int64_t sums = 0;
  for (RoleOp role : findComputeRoles(roles))
    sums = std::max(sums, getAccumulatorRegisters(getLiveAccumulators(role),
                                                  role.getWarps()));
  auto fits = [&](unsigned count) {
    return count * countThreads(roles) <= target.threadsPerCta &&
           sharedBytes <= target.getSharedBytes(count) &&
           sums + leastWorkingRegisters <=
               RegisterShares(roles, count, target).compute;
  };
  // A CTA would wait for the tensor memory that its neighbour holds.
  bool isAlone = !MemoryNeeds(roles->getParentOfType<func::FuncOp>())
                      .tensor.reservations.empty();
  unsigned residents = 1;
  while (!isAlone && residents < wanted && fits(residents + 1))
    ++residents;
  if (residents < wanted)
    emitRemark(roles.getLoc())
        << "an SM has room for " << residents << " of the " << wanted
        << " residents that were asked for";
  return residents;
}

unsigned tilegpu::chooseResidents(RolesOp roles, uint64_t sharedBytes,
                                  const Target &target) {
  if (auto wanted = roles->getParentOp()->getAttrOfType<IntegerAttr>(
          tile::kResidentsAttr))
    return grantResidents(roles, wanted.getInt(), sharedBytes, target);

  int64_t registers = 0;
  unsigned computeWarps = 0;
  for (RoleOp role : findComputeRoles(roles)) {
    registers = std::max(registers, RegisterNeeds(role).alternating);
    computeWarps += role.getWarps();
  }
  // The schedules of a cluster count on an SM for each CTA.
  if (registers == 0 || getCluster(roles).getSize() > 1)
    return 1;
  auto fits = [&](unsigned count) {
    return count * computeWarps <= wantedComputeWarps &&
           count * countThreads(roles) <= target.threadsPerCta &&
           sharedBytes <= target.getSharedBytes(count) &&
           registers <= RegisterShares(roles, count, target).compute;
  };
  unsigned residents = 1;
  while (fits(residents + 1))
    ++residents;
  return residents;
}

unsigned tilegpu::adviseResidents(RolesOp roles, const Target &target) {
  auto kernel = roles->getParentOfType<func::FuncOp>();
  SmallVector<RoleOp> computing = findComputeRoles(roles);
  SmallVector<RankedTensorType> sums = getLiveAccumulators(computing.front());
  auto stages = [&](RoleOp role) {
    return role.getWarps() > 1 && !llvm::is_contained(computing, role);
  };
  WalkResult decodes = roles.walk([](RegisterProductOpInterface product) {
    return WalkResult(success(isa<TensorType>(product.getLhs().getType())));
  });
  if (kernel->hasAttr(tile::kResidentsAttr) ||
      kernel->hasAttr(tile::kNumWarpsAttr) || roles.getResidents() > 1 ||
      getCluster(roles).getSize() > 1 || sums.empty() ||
      target.tensorMemoryColumns || decodes.wasInterrupted() ||
      llvm::any_of(roles.getOps<RoleOp>(), stages))
    return 1;

  uint64_t bytes = 0;
  for (RingOp ring : kernel.getOps<RingOp>())
    for (BufferType buffer : ring.getType().getBuffers())
      if (ring.getDepth() > 1)
        bytes += cost::leastSlots * buffer.getPitch();
  ArrayRef<int64_t> shape = sums.front().getShape();
  unsigned most = cost::countDecoderSets(target.mma, {shape[0], shape[1]},
                                         std::ssize(sums));
  while (most > 1 && bytes > target.getSharedBytes(most))
    --most;
  return most;
}
