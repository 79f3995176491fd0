//===- RoleOps.cpp - Warps with different jobs ----------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr unsigned maxWarps = 32;
static constexpr unsigned maxRoles = 15;

unsigned RolesOp::getNumWarps() {
  unsigned warps = 0;
  for (RoleOp role : getOps<RoleOp>())
    warps += role.getWarps();
  return warps;
}

unsigned RolesOp::getNumThreads() {
  bool tradesRegisters = llvm::any_of(getOps<RoleOp>(), [](RoleOp role) {
    return role.getRegisters().has_value();
  });
  return llvm::alignTo(getNumWarps(), tradesRegisters ? warpgroupWarps : 1) *
         warpSize;
}

unsigned RolesOp::getLaunchRegisters(const Target &target) {
  return target.getRegistersPerThread(
      llvm::alignTo(getNumWarps(), warpgroupWarps) * warpSize * getResidents());
}

LogicalResult RolesOp::verifyRegions() {
  if (!llvm::all_of(*getBody(), llvm::IsaPred<RoleOp>) || getBody()->empty() ||
      getBody()->getOperations().size() > maxRoles)
    return emitOpError() << "must hold 1 to " << maxRoles
                         << " roles and nothing else";
  if (getNumWarps() > maxWarps)
    return emitOpError() << "needs " << getNumWarps()
                         << " warps, but a CTA has at most " << maxWarps;
  if (llvm::alignTo(getNumWarps(), warpgroupWarps) * getResidents() > maxWarps)
    return emitOpError() << "cannot have more than " << maxWarps
                         << " warps in its " << getResidents() << " residents";
  for (RoleOp role : getOps<RoleOp>())
    if (role.getWarps() >= warpgroupWarps &&
        role.getFirstWarp() % warpgroupWarps)
      return role.emitOpError()
             << "has whole warpgroups, so it cannot start at warp "
             << role.getFirstWarp();
  for (RoleOp role : getOps<RoleOp>())
    if (role.getFirstWarp() % warpgroupWarps &&
        role.getRegisters() != cast<RoleOp>(role->getPrevNode()).getRegisters())
      return role.emitOpError(
          "shares a warpgroup with the role before, but not its registers");
  if (std::optional<uint32_t> count = getTensorColumns())
    if (*count < 32 || *count > 512 || !llvm::isPowerOf2_32(*count))
      return emitOpError()
             << "needs a power of two of columns from 32 to 512, not "
             << *count;
  return success();
}

LogicalResult RoleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               StringAttr, unsigned warps) {
  if (!llvm::isPowerOf2_32(warps) || warps > maxWarps)
    return emitError() << "needs a power of two of warps up to " << maxWarps
                       << ", not " << warps;
  return success();
}

LogicalResult RoleOp::verify() {
  if (failed(RoleAttr::verify([&] { return emitOpError(); }, getNameAttr(),
                              getWarps())))
    return failure();
  if (std::optional<uint32_t> count = getRegisters())
    if (*count < 24 || *count > 256 || *count % 8)
      return emitOpError() << "needs 24 to 256 registers in steps of 8, not "
                           << *count;
  if (getInTurns() && getWarps() <= warpgroupWarps)
    return emitOpError("needs several warpgroups to take turns");
  return success();
}

unsigned RoleOp::getFirstWarp() {
  auto previous = cast_if_present<RoleOp>((*this)->getPrevNode());
  return previous ? previous.getFirstWarp() + previous.getWarps() : 0;
}

unsigned RoleOp::getBarrierId() {
  return 1 +
         std::distance((*this)->getBlock()->begin(), (*this)->getIterator());
}
