//===- ShareRings.cpp - Hold slots briefly --------------------------------===//
//
// Expects: one sequential program, in which each wait has one release in its
// own block.
// Ensures: every ring has a consumer, and each consumer waits for every fill.
//
//===----------------------------------------------------------------------===//

#include "MergeRings.h"
#include "RoleNeeds.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SHARERINGSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The last op of the wait's block in which the slot is still being read, or
/// the wait itself.
static Operation *findLastRead(RingWaitOp wait) {
  Operation *last = wait;
  for (Operation *access : findBufferAccesses(wait.getBuffers())) {
    Operation *ancestor = wait->getBlock()->findAncestorOpInBlock(*access);
    if (last->isBeforeInBlock(ancestor))
      last = ancestor;
  }
  return last;
}

static void releaseEarly(RingReleaseOp release) {
  auto wait = release.getSlot().getDefiningOp<RingWaitOp>();
  if (!wait || wait->getBlock() != release->getBlock() ||
      !wait.getSlot().hasOneUse())
    return;
  Operation *last = findLastRead(wait);
  if (last != wait || isInPlaceWait(wait) ||
      llvm::count_if(wait.getRing().getUsers(), llvm::IsaPred<RingWaitOp>) == 1)
    return release->moveAfter(last);
  release.erase();
  wait.erase();
}

static Consumers findConsumers(func::FuncOp kernel, ArrayRef<RoleAttr> roles) {
  Consumers consumers;
  for (RoleAttr role : roles) {
    Dependencies needs = findNeeds(kernel, role.getName(), roles[0].getName());
    kernel.walk([&](RingWaitOp wait) {
      if (needs.contains(wait))
        consumers[wait.getRing()].emplace(role.getName(), wait.getAgent());
    });
  }
  return consumers;
}

/// Has the main role wait for rings that nobody reads. The kernel could
/// otherwise end while TMA or the tensor core is still filling them.
static bool awaitUnreadRings(func::FuncOp kernel, Consumers consumers,
                             RoleAttr main) {
  bool changed = false;
  kernel.walk([&](RingWaitOp wait) {
    if (!consumers.try_emplace(wait.getRing()).second)
      return;
    wait->setAttr(roleAttrName, main.getName());
    changed = true;
  });
  return changed;
}

namespace {
struct ShareRingsPass : tilegpu::impl::ShareRingsPassBase<ShareRingsPass> {
  void runOnOperation() override {
    SmallVector<RoleAttr> roles = requirePlannedRoles(getOperation());
    const Target *target = roles.empty() ? nullptr : getTarget(getOperation());
    if (!target)
      return signalPassFailure();
    SmallVector<RingReleaseOp> releases;
    getOperation().walk(
        [&](RingReleaseOp release) { releases.push_back(release); });
    llvm::for_each(releases, releaseEarly);

    Consumers consumers = findConsumers(getOperation(), roles);
    if (awaitUnreadRings(getOperation(), consumers, roles.front()))
      consumers = findConsumers(getOperation(), roles);
    mergeRings(getOperation(), consumers, *target);
  }
};
} // namespace
