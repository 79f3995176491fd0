//===- RoleNeeds.cpp - What each role runs --------------------------------===//

#include "RoleNeeds.h"

#include "Support/Preconditions.h"
#include "Support/Rings.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

StringAttr tilegpu::getOwner(Operation *op, StringAttr main) {
  if (auto assigned = op->getAttrOfType<StringAttr>(roleAttrName))
    return assigned;
  if (isa<RingWaitOp, RingReleaseOp>(op))
    return isInPlaceWait(op) ? main : nullptr;
  return runsForItsEffects(op) ? main : nullptr;
}

SmallVector<RoleAttr> tilegpu::requirePlannedRoles(func::FuncOp kernel) {
  if (failed(checkSequential(kernel)))
    return {};
  SmallVector<RoleAttr> roles = getPlannedRoles(kernel);
  if (roles.empty())
    kernel.emitError() << "the kernel needs '" << rolesAttrName
                       << "'; run --tilegpu-assign-roles first";
  return roles;
}

Dependencies tilegpu::findNeeds(Operation *root, StringAttr role,
                                StringAttr main) {
  Dependencies needs(root);
  root->getRegion(0).walk([&](Operation *op) {
    if (getOwner(op, main) == role)
      needs.add(op);
  });
  // Backwards, since a release under a condition may need an earlier wait.
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](RingWaitOp wait) {
    if (needs.contains(wait))
      for (Operation *release : wait.getSlot().getUsers())
        needs.add(release);
  });
  return needs;
}
