//===- ShareRings.cpp - Hold slots briefly --------------------------------===//
//
// Expects: one sequential program, in which each wait has one release in its
// own block.
//
//===----------------------------------------------------------------------===//

#include "Preconditions.h"
#include "Rings.h"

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
  SmallVector<Value> worklist = wait.getBuffers();
  while (!worklist.empty()) {
    for (Operation *user : worklist.pop_back_val().getUsers()) {
      // A wgmma reads until the wait that takes its result.
      if (isa<BufferSliceOp, BufferAdvanceOp, BufferTransOp, WgmmaOp>(user))
        worklist.push_back(user->getResult(0));
      Operation *ancestor = wait->getBlock()->findAncestorOpInBlock(*user);
      if (last->isBeforeInBlock(ancestor))
        last = ancestor;
    }
  }
  return last;
}

static void releaseEarly(RingReleaseOp release) {
  auto wait = release.getSlot().getDefiningOp<RingWaitOp>();
  if (!wait || wait->getBlock() != release->getBlock() ||
      !wait.getSlot().hasOneUse())
    return;
  Operation *last = findLastRead(wait);
  if (last != wait)
    return release->moveAfter(last);
  release.erase();
  wait.erase();
}

static void shareRings(Block *block) {
  SmallVector<RingAcquireOp> firstUses;
  for (auto acquire : block->getOps<RingAcquireOp>()) {
    Value ring = acquire.getRing();
    if (acquire.getAgent() != Agent::Threads ||
        ring.getDefiningOp<RingOp>().getAcrossCluster())
      continue;
    auto isFree = [&](RingAcquireOp earlier) {
      Value other = earlier.getRing();
      return other.getType() == ring.getType() &&
             earlier->getAttr(roleAttrName) == acquire->getAttr(roleAttrName) &&
             llvm::all_of(other.getUsers(), [&](Operation *user) {
               return user->getBlock() == block &&
                      user->isBeforeInBlock(acquire);
             });
    };
    auto startsHere = [&](Operation *user) {
      return user->getBlock() == block && !user->isBeforeInBlock(acquire);
    };
    if (!llvm::all_of(ring.getUsers(), startsHere))
      continue;
    auto *earlier = llvm::find_if(firstUses, isFree);
    if (earlier == firstUses.end()) {
      firstUses.push_back(acquire);
      continue;
    }
    ring.replaceAllUsesWith(earlier->getRing());
    ring.getDefiningOp()->erase();
  }
}

namespace {
struct ShareRingsPass : tilegpu::impl::ShareRingsPassBase<ShareRingsPass> {
  void runOnOperation() override {
    if (failed(checkSequential(getOperation())))
      return signalPassFailure();
    SmallVector<RingReleaseOp> releases;
    getOperation().walk(
        [&](RingReleaseOp release) { releases.push_back(release); });
    llvm::for_each(releases, releaseEarly);

    SmallVector<Block *> blocks;
    getOperation().walk([&](Block *block) { blocks.push_back(block); });
    llvm::for_each(blocks, shareRings);
  }
};
} // namespace
