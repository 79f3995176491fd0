//===- Registers.cpp - Each role's share of the registers -----------------===//

#include "Registers.h"

#include "Accumulators.h"
#include "Support/Factors.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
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

int64_t tilegpu::countRegisters(Value result) {
  int64_t elements = getThreadLayout(result.getType(), result.getDefiningOp())
                         .getSize(Dim::Register);
  return llvm::divideCeilSigned(
      elements * tile::getElementBitWidth(result.getType()), 32);
}

bool tilegpu::fitsBesideAProduct(int64_t sums, const Target &target) {
  return 2 * sums < target.registersPerCta;
}

unsigned tilegpu::getLeastComputeWarps(Operation *op) {
  // Registers are traded among whole warpgroups.
  const Target *target = getTarget(op);
  return target && !target->hasRoles ? 1 : warpgroupWarps;
}

unsigned tilegpu::chooseComputeWarps(func::FuncOp kernel) {
  // Factors take registers too, unless the tensor core reads them itself.
  const Target *target = getTarget(kernel);
  int64_t mostAccumulatorRegisters =
      target && target->mma.needsFactorsInRegisters ? 128 : 192;

  auto requested = kernel->getAttrOfType<IntegerAttr>(tile::kNumWarpsAttr);
  SmallVector<RankedTensorType> accumulators = getLiveAccumulators(kernel);
  if (accumulators.empty())
    return requested ? requested.getInt() : warpgroupWarps;

  // Two warpgroups let one work while the other waits.
  bool isTall = accumulators.front().getDimSize(0) >= 128;
  unsigned warps = requested ? requested.getInt() : warpgroupWarps << isTall;
  warps = std::clamp(warps, getLeastComputeWarps(kernel), mostComputeWarps);
  while (warps < mostComputeWarps &&
         getAccumulatorRegisters(accumulators, warps) >
             mostAccumulatorRegisters)
    warps *= 2;
  if (requested && warps != requested.getInt())
    emitRemark(kernel.getLoc()) << "the dots run on " << warps << " warps, as "
                                << requested.getInt() << " do not suit them";
  return warps;
}

static int64_t getWorkingRegisters(RoleOp compute) {
  int64_t working = ampleWorkingRegisters;
  // One wgmma reads its left factor while the next one's is computed. Without
  // room for both, `ptxas` waits after every instruction.
  compute.walk([&](RegisterProductOpInterface product) {
    if (const LinearLayout *layout = getLayout(product.getLhs().getType())) {
      int64_t words = layout->getSize(Dim::Register) *
                      tile::getElementBitWidth(product.getLhs().getType()) / 32;
      working = std::max(working, 2 * words + leastWorkingRegisters);
    }
  });
  // `ptxas` hoists an address for each element out of a loop over pieces.
  compute.walk([&](LoadTensorOp load) {
    if (getTrips(load->getParentOp()))
      working = std::max(
          working,
          ampleWorkingRegisters +
              2 * getAccumulatorRegisters(load.getType(), compute.getWarps()));
  });
  return working;
}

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

/// What the factors of two steps take, of which one is read while the other is
/// multiplied. Of longer steps, `ptxas` keeps only a part at a time.
static int64_t countFactorRegisters(scf::ForOp loop) {
  constexpr int64_t mostRegisters = 64;
  int64_t most = 0;
  for (RegisterProductOpInterface product : findOwnProducts(loop.getBody())) {
    int64_t words = 0;
    for (OpOperand &operand : product->getOpOperands())
      if (const LinearLayout *layout = getLayout(operand.get().getType());
          layout && &operand != &product.getAccMutable())
        words += layout->getSize(Dim::Register) *
                 tile::getElementBitWidth(operand.get().getType()) / 32;
    most = std::max(most, std::min(2 * words, mostRegisters));
  }
  return most;
}

RegisterNeeds::RegisterNeeds(RoleOp compute) {
  int64_t sums =
      getAccumulatorRegisters(getLiveAccumulators(compute), compute.getWarps());
  ample = sums + getWorkingRegisters(compute);
  compute.walk([&](scf::ForOp loop) {
    int64_t factors = countFactorRegisters(loop);
    if (!factors && !waitsForProducts(loop.getBody()))
      return;
    alternating =
        std::max(alternating, sums + factors + getWorkingRegisters(loop));
    if (factors)
      ample = std::max(ample, alternating);
  });
}

/// Whether a role of less than a warpgroup scans a table that would take a
/// third of the registers of one that only issues instructions.
static bool scansLongTable(RoleOp role) {
  if (role.getWarps() >= warpgroupWarps)
    return false;
  WalkResult walk = role.walk([](tile::ScanOp scan) {
    return WalkResult(
        success(3 * countRegisters(scan->getResult(0)) < leastIssuerRegisters));
  });
  return walk.wasInterrupted();
}

RegisterShares::RegisterShares(RolesOp roles, unsigned residents,
                               const Target &target) {
  unsigned allGroups = llvm::divideCeil(roles.getNumWarps(), warpgroupWarps);
  unsigned even = target.getRegistersPerThread(allGroups * warpgroupWarps *
                                               warpSize * residents);
  compute = helper = issuer = even;
  if (!target.hasRoles)
    return;
  unsigned computeGroups = 0, helperGroups = 0;
  int64_t ample = 0;
  for (RoleOp role : roles.getOps<RoleOp>())
    helperGroups += role.getWarps() / warpgroupWarps;
  for (RoleOp role : findComputeRoles(roles)) {
    if (role.getWarps() < warpgroupWarps)
      return;
    computeGroups += role.getWarps() / warpgroupWarps;
    ample = std::max(ample, RegisterNeeds(role).ample);
  }
  helperGroups -= computeGroups;
  unsigned issuerGroups = allGroups - computeGroups - helperGroups;
  unsigned pool = even * allGroups;
  unsigned leastIssuer = helperGroups || residents > 1 ? leastIssuerRegisters
                                                       : leastHelperRegisters;

  // A role that decodes into tensor memory holds a long run of each row.
  unsigned leastHelper = leastHelperRegisters;
  roles.walk([&](StoreTensorOp store) {
    if (!isDecoded(store.getValue()))
      return;
    int64_t decoded = countRegisters(store.getValue()) + leastWorkingRegisters;
    leastHelper = std::clamp<int64_t>(std::max(decoded, ampleWorkingRegisters),
                                      leastHelper, std::max(even, leastHelper));
  });
  unsigned share = std::min(
      (pool - leastIssuer * issuerGroups - leastHelper * helperGroups) /
          computeGroups,
      target.registersPerThread);
  int64_t spare = int64_t{pool} - leastHelperRegisters * issuerGroups -
                  ampleHelperRegisters * helperGroups;
  if (helperGroups)
    share = std::min<int64_t>(share, std::max(ample, spare / computeGroups));
  else if (llvm::any_of(roles.getOps<RoleOp>(), scansLongTable))
    share = std::min<int64_t>(
        share, std::max(ample, (int64_t{pool} - ampleWorkingRegisters) /
                                   computeGroups));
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
  SmallVector<RoleOp> computing = findComputeRoles(roles);
  for (RoleOp role : roles.getOps<RoleOp>())
    role.setRegisters(llvm::is_contained(computing, role) ? compute
                      : role.getWarps() < warpgroupWarps  ? issuer
                                                          : helper);
}

int64_t tilegpu::countSpareRegisters(RoleOp compute, const Target &target,
                                     int64_t RegisterNeeds::*need) {
  return RegisterShares(compute.getParentOp(), 1, target).compute -
         RegisterNeeds(compute).*need;
}
