//===- Residents.cpp - How many CTAs are to share an SM -------------------===//

#include "Residents.h"

#include "Accumulators.h"
#include "Registers.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Four warps for each of an SM's schedulers.
static constexpr unsigned wantedComputeWarps = 16;

/// What a trip needs beside its accumulators: a factor and a few rows, and far
/// more if it also has addresses and copies of tiles.
static int64_t getWorkingRegisters(scf::ForOp loop) {
  WalkResult movesTiles = loop.walk([](Operation *op) {
    return WalkResult(
        failure(isa<tile::LoadOp, tile::StoreOp, tile::AtomicRMWOp>(op) ||
                (isa<ConvertLayoutOp>(op) && getScratchBytes(op))));
  });
  return movesTiles.wasInterrupted() ? 96 : 40;
}

unsigned tilegpu::chooseResidents(RolesOp roles, uint64_t sharedBytes,
                                  const Target &target) {
  RoleOp compute = *roles.getOps<RoleOp>().begin();
  int64_t registers = 0;
  compute.walk([&](scf::ForOp loop) {
    if (waitsForProducts(loop.getBody()))
      registers = std::max(registers, getWorkingRegisters(loop));
  });
  // The schedules of a cluster count on an SM for each CTA.
  if (registers == 0 || getCluster(roles).getSize() > 1)
    return 1;
  registers +=
      getAccumulatorRegisters(getLiveAccumulators(compute), compute.getWarps());

  unsigned threads =
      llvm::alignTo(roles.getNumWarps(), warpgroupWarps) * warpSize;
  auto fits = [&](unsigned count) {
    return count * compute.getWarps() <= wantedComputeWarps &&
           count * threads <= target.threadsPerCta &&
           sharedBytes <= target.getSharedBytes(count) &&
           registers <= RegisterShares(roles, count, target).compute;
  };
  unsigned residents = 1;
  while (fits(residents + 1))
    ++residents;
  return residents;
}
