//===- OverlapWgmma.cpp - Keep one wgmma running --------------------------===//
//
// A wait that leaves one op pending covers all the ops before the last. So when
// a wait is relaxed, the next wait takes over its duty, and the slots that the
// op reads are released there.
//
// Expects: each `wgmma` is followed by a wait for everything, and then by the
// releases of its slots.
// Ensures: a consumer never waits for a fill that needs a slot which it holds.
//
//===----------------------------------------------------------------------===//

#include "Budget/TransientRings.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Analysis/SliceAnalysis.h"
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

/// Whether the ring of `release` has room for the fills from there to `next`,
/// which may be in the next trip, while the slot is still held.
static bool canDelay(RingReleaseOp release, Operation *next) {
  auto ring = release.getRing().getDefiningOp<RingOp>();
  if (!ring || canBeTransient(ring))
    return false;
  Block *block = release->getBlock();
  bool wraps = next->isBeforeInBlock(release);
  unsigned acquires = 0, waits = 0;
  for (Operation *user : ring->getUsers()) {
    auto wait = dyn_cast<RingWaitOp>(user);
    Operation *op = block->findAncestorOpInBlock(*user);
    if (!op || !(isa<RingAcquireOp>(user) ||
                 (wait && wait.getAgent() == release.getAgent())))
      continue;
    bool follows = release->isBeforeInBlock(op);
    bool precedes = op->isBeforeInBlock(next);
    if (wraps ? !follows && !precedes : !follows || !precedes)
      continue;
    // A loop in between may fill any number of slots.
    if (op != user)
      return false;
    ++(wait ? waits : acquires);
  }
  return std::max(acquires, waits) < ring.getDepth().value_or(2);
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
    auto hasRoom = [&](RingReleaseOp release) {
      return canDelay(release, isLast ? waits.front() : waits[i + 1]);
    };
    if ((!index && !onlyAccumulates(wait, block)) ||
        !llvm::all_of(getReleases(wait), hasRoom))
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

/// Whether `buffer` is part of a slot that is only read while it is held.
static bool isConstantSlot(Value buffer) {
  while (auto part = buffer.getDefiningOp<BufferSliceOp>())
    buffer = part.getSrc();
  return buffer.getDefiningOp<RingWaitOp>() &&
         llvm::all_of(findBufferAccesses(buffer), llvm::IsaPred<LoadSharedOp>);
}

/// Moves the reads of slots that `wgmma` decodes in front of `previous`, whose
/// own reads are dead by then. `ptxas` moves nothing across a wait, and the
/// threads would stand still until the reads return.
static void readEarly(WgmmaOp wgmma, WgmmaOp previous) {
  auto isInBetween = [&](Operation *op) {
    return op->getBlock() == previous->getBlock() &&
           previous->isBeforeInBlock(op);
  };
  auto findSources = [&](Value value) {
    SetVector<Operation *> sources;
    BackwardSliceOptions options(isInBetween);
    options.inclusive = true;
    (void)getBackwardSlice(value, &sources, options);
    return sources;
  };
  for (Operation *op : findSources(wgmma.getLhs())) {
    auto load = dyn_cast<LoadSharedOp>(op);
    if (!load || !isConstantSlot(load.getBuffer()))
      continue;
    SetVector<Operation *> needed = findSources(load);
    if (llvm::all_of(llvm::drop_end(needed), isPure))
      for (Operation *each : needed)
        each->moveBefore(previous);
  }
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
    for (SmallVector<WgmmaWaitOp> &waits : sequences) {
      auto ops = llvm::to_vector(waits.front()->getBlock()->getOps<WgmmaOp>());
      for (auto [previous, wgmma] : llvm::zip(ops, llvm::drop_begin(ops)))
        if (wgmma.getLhs().getDefiningOp<tile::ApplyScaleOp>())
          readEarly(wgmma, previous);
      overlap(waits);
    }
  }
};
} // namespace
