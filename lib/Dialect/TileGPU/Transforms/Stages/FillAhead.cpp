//===- FillAhead.cpp - Pipeline a ring without roles ----------------------===//
//
// A role that both fills and reads a ring would wait for each slot in full. So
// the loop starts with its first slots filled, and each trip fills those of a
// later one.
//
// Expects: rings have depths, and a trip releases its slots before the next
// trip ends.
//
// Requires: the stages are valid, as `tilegpu-verify-stages` sees it.
//
//===----------------------------------------------------------------------===//

#include "Budget/Accumulators.h"
#include "Lookahead.h"
#include "Progress.h"
#include "VerifyStages.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_FILLAHEADPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The ops by which a trip fills slots of `ring`, in order. Empty if any of
/// them cannot move.
static SmallVector<Operation *> findFills(scf::ForOp loop, RingOp ring) {
  SetVector<Operation *> fills;
  for (auto acquire : loop.getOps<RingAcquireOp>())
    if (acquire.getRing() == ring &&
        (acquire.getAgent() == Agent::Tma || acquire.getAgent() == Agent::Copy))
      fills.insert(acquire);
  for (size_t i = 0; i < fills.size(); ++i) {
    if (fills[i]->getParentOp() != loop ||
        !isa<RingAcquireOp, BufferSliceOp, TmaLoadOp, CopyAsyncOp,
             RingCommitOp>(fills[i]))
      return {};
    fills.insert_range(fills[i]->getUsers());
  }
  // The indices of a gather come along.
  for (Operation *fill : SmallVector<Operation *>(fills.getArrayRef()))
    for (Value source : isa<CopyAsyncOp>(fill)
                            ? findSources(fill->getOperands())
                            : SetVector<Value>())
      if (auto load = source.getDefiningOp<tile::LoadOp>();
          load && load->getParentOp() == loop && !getStage(load))
        fills.insert(load);

  SmallVector<Operation *> ordered = fills.takeVector();
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  return ordered;
}

static void fillAhead(scf::ForOp loop, RingOp ring,
                      const ReplicationAnalysis &replication) {
  SmallVector<Operation *> fills = findFills(loop, ring);
  int64_t slots = llvm::count_if(fills, llvm::IsaPred<RingAcquireOp>);
  // The slots of the current trip may still be held when it ends.
  int64_t distance = slots ? ring.getDepth().value_or(1) / slots - 1 : 0;
  if (distance < 1 || !hasRingToItself(loop, ring) ||
      !isCheapToRunAhead(loop, fills))
    return;
  llvm::erase_if(fills, isPure);
  // Products that threads compute themselves have released the last slots by
  // the time that they start.
  auto products = findOwnProducts(loop.getBody());
  OpBuilder builder(products.empty() ? loop.getBody()->getTerminator()
                                     : products.front());
  // A shallow ring's fill needs all of the trip.
  if (!products.empty() && hasFallback(loop, Fallback::Light))
    for (RingWaitOp wait : loop.getOps<RingWaitOp>())
      if (wait.getRing() == ring)
        builder.setInsertionPointAfter(wait);
  keepIfValid(createStage(builder, "fill",
                          std::min<int64_t>(distance, mostTripsAhead), fills),
              replication);
}

namespace {
struct FillAheadPass : tilegpu::impl::FillAheadPassBase<FillAheadPass> {
  void runOnOperation() override {
    getOperation().walk([&](scf::ForOp loop) {
      SetVector<RingOp> rings;
      for (RingAcquireOp acquire : loop.getOps<RingAcquireOp>())
        if (auto ring = acquire.getRing().getDefiningOp<RingOp>();
            ring && !getStage(acquire))
          rings.insert(ring);
      for (RingOp ring : rings)
        fillAhead(loop, ring, getAnalysis<ReplicationAnalysis>());
    });
  }
};
} // namespace
