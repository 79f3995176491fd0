//===- SeparateConsumers.cpp - A ring for each consumer -------------------===//
//
// Expects: one sequential program.
// Ensures: in a pair, no ring that TMA fills is read by both threads and MMAs.
//
//===----------------------------------------------------------------------===//

#include "Support/Preconditions.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SEPARATECONSUMERSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Gives `wait` a new ring, with only the buffers that it reads.
static void giveOwnRing(RingOp ring, RingAcquireOp acquire, RingCommitOp commit,
                        RingWaitOp wait) {
  SmallVector<unsigned> kept;
  SmallVector<BufferType> types;
  SmallVector<std::string> labels;
  for (auto [index, buffer] : llvm::enumerate(wait.getBuffers())) {
    if (buffer.use_empty())
      continue;
    kept.push_back(index);
    types.push_back(cast<BufferType>(buffer.getType()));
    labels.push_back(cast<StringAttr>(ring.getLabels()[index]).str());
  }
  RingOp own = declareRing(ring, types, labels);

  OpBuilder builder(wait);
  RingWaitOp ownWait = consumeSlot(builder, own, wait.getAgent());
  builder.setInsertionPointAfter(commit);
  auto ownAcquire =
      RingAcquireOp::create(builder, acquire.getLoc(), own, Agent::Tma);
  IRMapping copies;
  for (auto [position, index] : llvm::enumerate(kept)) {
    copies.map(acquire.getBuffers()[index], ownAcquire.getBuffers()[position]);
    wait.getBuffers()[index].replaceAllUsesWith(ownWait.getBuffers()[position]);
  }
  copies.map(acquire.getSlot(), ownAcquire.getSlot());
  for (Operation *op = acquire; op != commit; op = op->getNextNode()) {
    auto slice = dyn_cast<BufferSliceOp>(op);
    auto load = dyn_cast<TmaLoadOp>(op);
    if ((slice && copies.contains(slice.getSrc())) ||
        (load && copies.contains(load.getBuffer())))
      builder.clone(*op, copies);
  }
  RingCommitOp::create(builder, commit.getLoc(), own, ownAcquire.getSlot(),
                       Agent::Tma);
}

static void eraseWithUsers(Operation *op) {
  while (!op->use_empty())
    eraseWithUsers(*op->user_begin());
  op->erase();
}

static void separate(RingOp ring) {
  SmallVector<RingAcquireOp> acquires;
  SmallVector<RingCommitOp> commits;
  SmallVector<RingWaitOp> readers;
  for (Operation *user : ring->getUsers()) {
    if (auto acquire = dyn_cast<RingAcquireOp>(user))
      acquires.push_back(acquire);
    if (auto commit = dyn_cast<RingCommitOp>(user))
      commits.push_back(commit);
    if (auto wait = dyn_cast<RingWaitOp>(user);
        wait && !wait.getBuffers().use_empty())
      readers.push_back(wait);
  }
  if (acquires.size() != 1 || commits.size() != 1 || readers.size() != 2 ||
      acquires[0].getAgent() != Agent::Tma ||
      acquires[0]->getBlock() != commits[0]->getBlock() ||
      readers[0].getAgent() == readers[1].getAgent())
    return;
  // Each new ring's loads go in front, and the threads' have further to go.
  if (readers[0].getAgent() == Agent::Threads)
    std::swap(readers[0], readers[1]);
  for (RingWaitOp wait : readers)
    giveOwnRing(ring, acquires[0], commits[0], wait);
  eraseWithUsers(ring);
}

namespace {
struct SeparateConsumersPass
    : tilegpu::impl::SeparateConsumersPassBase<SeparateConsumersPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (failed(checkSequential(kernel)))
      return signalPassFailure();
    if (getCluster(kernel).getPair())
      llvm::for_each(llvm::to_vector(kernel.getOps<RingOp>()), separate);
  }
};
} // namespace
