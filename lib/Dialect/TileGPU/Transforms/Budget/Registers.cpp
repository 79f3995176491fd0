//===- Registers.cpp - Each role's share of the registers -----------------===//

#include "Registers.h"

#include "Accumulators.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Addresses and operands seldom need more.
static constexpr int64_t ampleWorkingRegisters = 72;
/// A role of less than a warpgroup only issues instructions.
static constexpr unsigned leastIssuerRegisters = 24;
static constexpr unsigned leastHelperRegisters = 40;
static constexpr unsigned ampleHelperRegisters = 112;

static int64_t getWorkingRegisters(RoleOp compute) {
  int64_t working = ampleWorkingRegisters;
  // One wgmma reads its left factor while the next one's is computed. Without
  // room for both, `ptxas` waits after every instruction.
  compute.walk([&](WgmmaOp wgmma) {
    if (const LinearLayout *layout = getLayout(wgmma.getLhs().getType())) {
      int64_t words = layout->getSize(Dim::Register) *
                      tile::getElementBitWidth(wgmma.getLhs().getType()) / 32;
      working = std::max(working, 2 * words + leastWorkingRegisters);
    }
  });
  // `ptxas` hoists an address for each element out of a loop over pieces.
  compute.walk([&](LoadTensorOp load) {
    if (load->getParentOp()->hasAttr(independentAttrName))
      working = std::max(
          working,
          ampleWorkingRegisters +
              2 * getAccumulatorRegisters(load.getType(), compute.getWarps()));
  });
  return working;
}

static int64_t getAmpleRegisters(RoleOp compute) {
  return getAccumulatorRegisters(getLiveAccumulators(compute),
                                 compute.getWarps()) +
         getWorkingRegisters(compute);
}

RegisterShares::RegisterShares(RolesOp roles, unsigned residents,
                               const Target &target) {
  RoleOp first = *roles.getOps<RoleOp>().begin();
  unsigned allGroups = llvm::divideCeil(roles.getNumWarps(), warpgroupWarps);
  unsigned even = target.getRegistersPerThread(allGroups * warpgroupWarps *
                                               warpSize * residents);
  compute = helper = issuer = even;
  unsigned computeGroups = first.getWarps() / warpgroupWarps;
  if (computeGroups == 0)
    return;
  unsigned helperGroups = 0;
  for (RoleOp role : roles.getOps<RoleOp>())
    helperGroups += role == first ? 0 : role.getWarps() / warpgroupWarps;
  unsigned issuerGroups = allGroups - computeGroups - helperGroups;
  unsigned pool = even * allGroups;
  unsigned leastIssuer = helperGroups || residents > 1 ? leastIssuerRegisters
                                                       : leastHelperRegisters;

  unsigned share = std::min((pool - leastIssuer * issuerGroups -
                             leastHelperRegisters * helperGroups) /
                                computeGroups,
                            target.registersPerThread);
  int64_t ample = getAmpleRegisters(first);
  int64_t spare = int64_t{pool} - leastHelperRegisters * issuerGroups -
                  ampleHelperRegisters * helperGroups;
  if (helperGroups)
    share = std::min<int64_t>(share, std::max(ample, spare / computeGroups));
  share = llvm::alignDown(share, 8);
  if (share <= even || (ample <= even && residents == 1))
    return;

  pool -= share * computeGroups;
  auto shareOut = [](unsigned registers, unsigned groups, unsigned most) {
    return llvm::alignDown(std::min(most, registers / std::max(groups, 1u)), 8);
  };
  compute = share;
  helper = shareOut(pool - leastIssuer * issuerGroups, helperGroups,
                    std::min(even, ampleHelperRegisters));
  issuer = shareOut(pool - helper * helperGroups, issuerGroups, even);
  isEven = false;
}

void RegisterShares::apply(RolesOp roles) const {
  if (isEven)
    return;
  for (RoleOp role : roles.getOps<RoleOp>())
    role.setRegisters(!role->getPrevNode()               ? compute
                      : role.getWarps() < warpgroupWarps ? issuer
                                                         : helper);
}

int64_t tilegpu::countSpareRegisters(RoleOp compute, const Target &target) {
  return RegisterShares(compute.getParentOp(), 1, target).compute -
         getAmpleRegisters(compute);
}
