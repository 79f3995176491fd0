//===- Residents.cpp - How many CTAs are to share an SM -------------------===//

#include "Residents.h"

#include "Accumulators.h"
#include "Registers.h"
#include "Resources.h"
#include "Support/Rings.h"

#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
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
  // Many of the smallest CTAs fit without being held to a share.
  if (computeWarps < warpgroupWarps ||
      (hasFallback(roles, Fallback::Light) && !target.hasRoles))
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

/// Whether `loop` has two products, which take no longer than an exponential
/// of each element between them.
static bool isLimitedByItsWork(scf::ForOp loop) {
  constexpr int64_t widestSums = 64;
  SmallVector<RegisterProductOpInterface> products(
      loop.getOps<RegisterProductOpInterface>());
  return products.size() == 2 && waitsForProducts(loop.getBody()) &&
         tile::getShape(products[1]->getResult(0).getType())[1] <= widestSums;
}

bool tilegpu::fitsTwiceWithoutRoles(func::FuncOp kernel, const Target &target) {
  if (kernel->hasAttr(tile::kResidentsAttr) || isPersistent(kernel) ||
      getCluster(kernel).getSize() > 1)
    return false;
  // Only a loop of two products on TMA's tiles needs so few other registers.
  bool hasLoop = false;
  WalkResult walk = kernel.walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      hasLoop = true;
      return WalkResult(success(isLimitedByItsWork(loop)));
    }
    auto acquire = dyn_cast<RingAcquireOp>(op);
    bool isAccess =
        isa<tile::LoadOp, tile::ViewLoadOp>(op) || writesGlobalMemory(op);
    return WalkResult(
        failure((acquire && acquire.getAgent() != Agent::Tma) ||
                (isAccess && op->getParentOfType<LoopLikeOpInterface>())));
  });
  if (!hasLoop || walk.wasInterrupted())
    return false;

  unsigned warps = chooseComputeWarps(kernel);
  int64_t sums = getAccumulatorRegisters(getLiveAccumulators(kernel), warps);
  int64_t even = target.getRegistersPerThread(2 * warps * warpSize);
  // The rings of loops that follow one another are merged later.
  DenseMap<Block *, uint64_t> bytes;
  kernel.walk([&](RingAcquireOp acquire) {
    bool isInLoop = isa<scf::ForOp>(acquire->getParentOp());
    for (Value buffer : acquire.getBuffers())
      bytes[isInLoop ? acquire->getBlock() : nullptr] +=
          cast<BufferType>(buffer.getType()).getPitch() * (isInLoop ? 2 : 1);
  });
  uint64_t once = std::exchange(bytes[nullptr], 0);
  return 2 * warps == wantedComputeWarps &&
         sums + leastWorkingRegisters <= even && 2 * sums > even &&
         once + *llvm::max_element(llvm::make_second_range(bytes)) <
             target.getSharedBytes(2);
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
