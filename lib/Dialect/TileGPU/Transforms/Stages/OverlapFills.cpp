//===- OverlapFills.cpp - Wait for memory once, not twice -----------------===//
//
// Where no stage fills a slot early, a role starts the fill and waits for it at
// once. Its loads into registers would wait before that, or after.
//
// Ensures: ring ops keep their order, among themselves and with any write.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Analysis/TopologicalSortUtils.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_OVERLAPFILLSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static bool isPlainLoad(Operation *op) {
  return isa<tile::LoadOp>(op) && !writesGlobalMemory(op) && !getStage(op);
}

static bool canPass(Operation *op) {
  return op &&
         (isPlainLoad(op) || (isPure(op) && !isa<RegionBranchOpInterface>(op)));
}

/// Starts the fill of `acquire` in front of the loads just before it.
static void hoistFill(RingAcquireOp acquire) {
  Operation *first = nullptr;
  for (Operation *op = acquire->getPrevNode(); canPass(op);
       op = op->getPrevNode())
    if (isPlainLoad(op))
      first = op;
  if (!first)
    return;

  SetVector<Operation *> fill;
  fill.insert(acquire);
  for (size_t next = 0; next < fill.size(); ++next) {
    Operation *op = fill[next];
    if (op->getBlock() != first->getBlock() || getStage(op) ||
        !isa<RingAcquireOp, BufferSliceOp, TmaLoadOp, CopyAsyncOp,
             RingCommitOp>(op))
      return;
    fill.insert_range(op->getUsers());
  }
  BackwardSliceOptions options([&](Operation *op) {
    return op->getBlock() == first->getBlock() && !op->isBeforeInBlock(first);
  });
  options.inclusive = true;
  SetVector<Operation *> moved;
  for (Operation *op : fill)
    (void)getBackwardSlice(op, &moved, options);
  auto ordered = llvm::to_vector(moved);
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op = first; op != ordered.back(); op = op->getNextNode())
    if (!fill.contains(op) &&
        (!canPass(op) || (isPlainLoad(op) && moved.contains(op))))
      return;
  for (Operation *op : ordered)
    op->moveBefore(first);
}

/// Waits only once the loads just behind `wait` have started.
static void sinkWait(RingWaitOp wait) {
  Operation *last = nullptr;
  for (Operation *op = wait->getNextNode();
       canPass(op) && !llvm::is_contained(wait->getUsers(), op);
       op = op->getNextNode())
    if (isPlainLoad(op))
      last = op;
  if (last)
    wait->moveAfter(last);
}

namespace {
struct OverlapFillsPass
    : tilegpu::impl::OverlapFillsPassBase<OverlapFillsPass> {
  void runOnOperation() override {
    SmallVector<std::pair<RingAcquireOp, RingWaitOp>> pairs;
    getOperation().walk([&](RingWaitOp wait) {
      RingAcquireOp latest;
      for (RingAcquireOp acquire : wait->getBlock()->getOps<RingAcquireOp>())
        if (acquire.getRing() == wait.getRing() &&
            acquire->isBeforeInBlock(wait))
          latest = acquire;
      if (latest && !getStage(latest) && !getStage(wait) &&
          (latest.getAgent() == Agent::Tma || latest.getAgent() == Agent::Copy))
        pairs.emplace_back(latest, wait);
    });
    for (auto [acquire, wait] : pairs) {
      hoistFill(acquire);
      sinkWait(wait);
    }
  }
};
} // namespace
