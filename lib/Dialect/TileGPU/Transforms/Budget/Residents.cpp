//===- Residents.cpp - How many CTAs are to share an SM -------------------===//

#include "Residents.h"

#include "Accumulators.h"
#include "Registers.h"

#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Four warps for each of an SM's schedulers.
static constexpr unsigned wantedComputeWarps = 16;

unsigned tilegpu::chooseResidents(RolesOp roles, uint64_t sharedBytes,
                                  const Target &target) {
  int64_t registers = 0;
  unsigned computeWarps = 0;
  for (RoleOp role : findComputeRoles(roles)) {
    registers = std::max(registers, RegisterNeeds(role).alternating);
    computeWarps += role.getWarps();
  }
  // The schedules of a cluster count on an SM for each CTA.
  if (registers == 0 || getCluster(roles).getSize() > 1)
    return 1;
  unsigned threads =
      llvm::alignTo(roles.getNumWarps(), warpgroupWarps) * warpSize;
  auto fits = [&](unsigned count) {
    return count * computeWarps <= wantedComputeWarps &&
           count * threads <= target.threadsPerCta &&
           sharedBytes <= target.getSharedBytes(count) &&
           registers <= RegisterShares(roles, count, target).compute;
  };
  unsigned residents = 1;
  while (fits(residents + 1))
    ++residents;
  return residents;
}
