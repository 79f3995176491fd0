//===- RoleNeeds.cpp - What each role runs --------------------------------===//

#include "RoleNeeds.h"

#include "Support/Rings.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static bool belongsTo(Operation *op, StringRef role) {
  if (auto assigned = op->getAttrOfType<StringAttr>(roleAttrName))
    return assigned == role;
  if (isInPlaceWait(op))
    return role == computeRoleName;
  return role == computeRoleName && !isa<RingWaitOp, RingReleaseOp>(op) &&
         runsForItsEffects(op);
}

Dependencies tilegpu::findNeeds(Operation *root, StringRef role) {
  Dependencies needs(root);
  root->getRegion(0).walk([&](Operation *op) {
    if (belongsTo(op, role))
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
