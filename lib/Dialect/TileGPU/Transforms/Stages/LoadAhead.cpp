//===- LoadAhead.cpp - Load into registers a trip early -------------------===//
//
// Threads that wait for the tensor core on each trip have nothing else to do
// while a load is on its way, and `ptxas` moves no load across those waits.
//
// Expects: tiles have layouts.
//
// Requires: the stages are valid, as `tilegpu-verify-stages` sees it.
//
//===----------------------------------------------------------------------===//

#include "Budget/Accumulators.h"
#include "Budget/Registers.h"
#include "Lookahead.h"
#include "Support/Rings.h"
#include "VerifyStages.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Analysis/SliceAnalysis.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_LOADAHEADPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Busy DRAM takes longer than a trip, so the tile is asked into L2 earlier.
static void prefetchAhead(tile::LoadOp load, unsigned axis,
                          const ReplicationAnalysis &replication) {
  // Measured: four trips ahead is already slower than two.
  constexpr unsigned distance = 2;
  OpBuilder builder(load);
  Operation *prefetch = PrefetchOp::create(builder, load.getLoc(),
                                           load.getPtr(), load.getMask(), axis);
  if (!keepIfValid(createStage(builder, "prefetch " + getLabel(load), distance,
                               prefetch),
                   replication))
    prefetch->erase();
}

/// The op after which the loads of the next trip start, or null for the top of
/// the loop. The fence in a commit by threads waits for their loads, so those
/// go at the start of the longest stretch without one.
static Operation *findLaunchPoint(Block *body) {
  SmallVector<std::pair<Operation *, size_t>> fences;
  for (auto [position, op] : llvm::enumerate(*body))
    if (auto commit = dyn_cast<RingCommitOp>(op);
        commit && commit.getAgent() == Agent::Threads)
      fences.emplace_back(commit, position);
  Operation *best = nullptr;
  size_t longest = 0;
  for (auto [index, fence] : llvm::enumerate(fences)) {
    size_t next = index + 1 < fences.size()
                      ? fences[index + 1].second
                      : fences.front().second + body->getOperations().size();
    if (next - fence.second > longest)
      std::tie(best, longest) = std::pair(fence.first, next - fence.second);
  }
  return best;
}

/// Starts a small load while the product in front of it still runs, since its
/// registers are then needed for little longer.
static void loadBeforeWait(tile::LoadOp load) {
  Operation *wait = load->getPrevNode();
  while (wait && !isa<ProductWaitOpInterface>(wait) &&
         (isPure(wait) || isa<RingReleaseOp, PrefetchOp, StageOp>(wait)))
    wait = wait->getPrevNode();
  if (!isa_and_present<ProductWaitOpInterface>(wait) ||
      countRegisters(load) >= leastWorkingRegisters)
    return;
  SetVector<Operation *> needed;
  BackwardSliceOptions options([&](Operation *op) {
    return op->getBlock() == wait->getBlock() && !op->isBeforeInBlock(wait);
  });
  options.inclusive = true;
  options.omitUsesFromAbove = false;
  (void)getBackwardSlice(load.getOperation(), &needed, options);
  if (!needed.contains(wait))
    for (Operation *op : needed)
      op->moveBefore(wait);
}

/// Stages the loads of `loop`, as far as there are `spare` registers.
static void loadAhead(scf::ForOp loop, int64_t &spare, bool onlyCopies,
                      const ReplicationAnalysis &replication,
                      const AxisAnalysis &axes) {
  // In a role that also computes, indices run as far ahead as their copies do.
  SmallVector<Value> addresses;
  for (CopyAsyncOp copy : loop.getOps<CopyAsyncOp>())
    llvm::append_range(addresses, copy->getOperands());
  SetVector<Value> indices = findSources(addresses);

  SmallVector<Operation *> early;
  DenseSet<Location> prefetched;
  for (tile::LoadOp load : llvm::to_vector(loop.getOps<tile::LoadOp>())) {
    if (replication.isBound(load.getOperation()) || getStage(load) ||
        indices.contains(load) != onlyCopies ||
        !isCheapToRunAhead(loop, load.getOperation()))
      continue;
    // An index may be loaded once for each layout.
    if (isa<TensorType>(load.getType()) &&
        (!onlyCopies || prefetched.insert(load.getLoc()).second))
      prefetchAhead(load,
                    GlobalAccess(load.getPtr(), load.getMask(), axes).axis,
                    replication);
    if (int64_t registers = countRegisters(load); registers <= spare) {
      spare -= registers;
      early.push_back(load);
    } else if (!onlyCopies) {
      loadBeforeWait(load);
    }
  }
  if (early.empty())
    return;
  auto builder = OpBuilder::atBlockBegin(loop.getBody());
  if (Operation *point = findLaunchPoint(loop.getBody()))
    builder.setInsertionPointAfter(point);
  if (keepIfValid(createStage(builder, "load", 1, early), replication))
    for (Operation *load : early)
      emitRemark(load->getLoc(), "this load runs one trip ahead");
}

namespace {
struct LoadAheadPass : tilegpu::impl::LoadAheadPassBase<LoadAheadPass> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    RolesOp roles = getRoles(getOperation());
    if (!target || !roles)
      return signalPassFailure();
    for (RoleOp role : findComputeRoles(roles)) {
      int64_t spare = countSpareRegisters(role, *target);
      role.walk([&](scf::ForOp loop) {
        if (waitsForProducts(loop.getBody()) ||
            !findOwnProducts(loop.getBody()).empty())
          loadAhead(loop, spare, /*onlyCopies=*/false,
                    getAnalysis<ReplicationAnalysis>(),
                    getAnalysis<AxisAnalysis>());
      });
    }
    // A role of copies could otherwise start only one trip's for each latency.
    for (RoleOp role : llvm::drop_begin(roles.getOps<RoleOp>()))
      role.walk([&](scf::ForOp loop) {
        int64_t spare = leastWorkingRegisters;
        loadAhead(loop, spare, /*onlyCopies=*/true,
                  getAnalysis<ReplicationAnalysis>(),
                  getAnalysis<AxisAnalysis>());
      });
  }
};
} // namespace
