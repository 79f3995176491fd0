//===- OverlapWgmma.cpp - Keep one wgmma running --------------------------===//
//
// A wait that leaves one op pending covers all the ops before the last. So when
// a wait is relaxed, the next wait takes over its duty, and the slots that the
// op reads are released there.
//
// Expects: each `wgmma` is followed by a wait for everything, and then by the
// releases of its slots.
// Ensures: a consumer holds at most one slot of a ring while it waits for the
// next, and none of a ring that has only one.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_OVERLAPWGMMAPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static bool onlyAccumulates(Value value, Block *block) {
  auto user =
      value.hasOneUse() ? dyn_cast<WgmmaOp>(*value.user_begin()) : nullptr;
  return user && user->getBlock() == block && user.getLhs() != value;
}

/// The index by which a loop carries `wait` to a wgmma of its next trip, if
/// nothing else uses it.
static std::optional<unsigned> getCarriedIndex(WgmmaWaitOp wait) {
  auto loop = dyn_cast<scf::ForOp>(wait->getParentOp());
  if (!loop || !wait->hasOneUse() ||
      *wait->user_begin() != loop.getBody()->getTerminator())
    return std::nullopt;
  unsigned index = wait->use_begin()->getOperandNumber();
  if (!onlyAccumulates(loop.getRegionIterArg(index), loop.getBody()))
    return std::nullopt;
  return index;
}

static SmallVector<RingReleaseOp> getReleases(WgmmaWaitOp wait) {
  SmallVector<RingReleaseOp> releases;
  Operation *next = wait->getNextNode();
  for (; isa_and_present<RingReleaseOp>(next); next = next->getNextNode())
    releases.push_back(cast<RingReleaseOp>(next));
  return releases;
}

/// Whether the slot must be given back before its ring can be filled again.
static bool isOnlySlot(RingReleaseOp release) {
  auto ring = release.getRing().getDefiningOp<RingOp>();
  if (!ring || ring.getDepth() != 1)
    return false;
  return release->getParentOfType<LoopLikeOpInterface>() ||
         llvm::count_if(ring->getUsers(), llvm::IsaPred<RingAcquireOp>) > 1;
}

/// Whether the next trip would overwrite registers that `last` still reads
/// before it reaches `first`.
static bool overwritesOperand(WgmmaWaitOp first, WgmmaWaitOp last) {
  Value lhs = last.getAcc().getDefiningOp<WgmmaOp>().getLhs();
  if (isa<BufferType>(lhs.getType()))
    return false;
  // A factor from outside the loop is copied on each trip.
  return lhs.getParentBlock() != first->getBlock() || !lhs.getDefiningOp() ||
         lhs.getDefiningOp()->isBeforeInBlock(first);
}

/// Moves `releases` behind `first` in the next trip, and behind `drained` for
/// the last trip.
static void releaseInNextTrip(scf::ForOp loop, ArrayRef<RingReleaseOp> releases,
                              Operation *first, Operation *drained) {
  IRRewriter rewriter(loop);
  for (RingReleaseOp release : releases) {
    rewriter.setInsertionPoint(loop);
    Value none = NoSlotOp::create(rewriter, release.getLoc());
    auto yieldSlot = [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
      return SmallVector<Value>{release.getSlot()};
    };
    loop = cast<scf::ForOp>(
        *loop.replaceWithAdditionalYields(rewriter, none, false, yieldSlot));
    release->moveAfter(first);
    release.getSlotMutable().set(loop.getRegionIterArgs().back());
    rewriter.setInsertionPointAfter(drained);
    cast<RingReleaseOp>(rewriter.clone(*release))
        .getSlotMutable()
        .set(loop.getResults().back());
  }
}

static void overlap(SmallVector<WgmmaWaitOp> waits) {
  Block *block = waits.front()->getBlock();
  auto loop = dyn_cast<scf::ForOp>(block->getParentOp());
  SmallVector<RingReleaseOp> carriedReleases;
  Operation *drained = nullptr;

  for (size_t i : llvm::reverse(llvm::seq(waits.size()))) {
    WgmmaWaitOp wait = waits[i];
    bool isLast = i + 1 == waits.size();
    std::optional<unsigned> index = getCarriedIndex(wait);
    if ((!index && !onlyAccumulates(wait, block)) ||
        llvm::any_of(getReleases(wait), isOnlySlot))
      continue;
    if (isLast && (!index || overwritesOperand(waits.front(), wait)))
      continue;

    wait.setPending(1);
    if (index) {
      OpBuilder builder(loop);
      builder.setInsertionPointAfter(loop);
      Value result = loop.getResult(*index);
      drained = WgmmaWaitOp::create(builder, wait.getLoc(), result, 0);
      result.replaceAllUsesExcept(drained->getResult(0), drained);
    }
    if (isLast)
      carriedReleases = getReleases(wait);
    else
      for (RingReleaseOp release : getReleases(wait))
        release->moveAfter(waits[i + 1]);
  }
  if (!carriedReleases.empty())
    releaseInNextTrip(loop, carriedReleases, waits.front(), drained);
}

namespace {
struct OverlapWgmmaPass
    : tilegpu::impl::OverlapWgmmaPassBase<OverlapWgmmaPass> {
  void runOnOperation() override {
    // Only innermost blocks are handled: elsewhere "the next wait" is unclear.
    SmallVector<SmallVector<WgmmaWaitOp>> sequences;
    getOperation().walk([&](Block *block) {
      SmallVector<WgmmaWaitOp> waits(block->getOps<WgmmaWaitOp>());
      size_t numOps = 0;
      block->walk([&](WgmmaOp) { ++numOps; });
      auto isPlain = [](WgmmaWaitOp wait) {
        return wait.getPending() == 0 &&
               isa_and_present<WgmmaOp>(wait.getAcc().getDefiningOp());
      };
      if (!waits.empty() && waits.size() == numOps &&
          llvm::all_of(waits, isPlain))
        sequences.push_back(waits);
    });
    llvm::for_each(sequences, overlap);
  }
};
} // namespace
