//===- LoadAhead.cpp - Load into registers a trip early -------------------===//
//
// Threads that wait for the tensor core on each trip have nothing else to do
// while a load is on its way, and `ptxas` moves no load across those waits.
//
// Expects: tiles have layouts.
//
// Requires: the kernel cannot change what the load reads. A load for a trip
// that the loop does not make is masked off.
//
//===----------------------------------------------------------------------===//

#include "Budget/Accumulators.h"
#include "Budget/Registers.h"
#include "Lookahead.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_LOADAHEADPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static int64_t countRegisters(tile::LoadOp load) {
  int64_t elements =
      getThreadLayout(load.getType(), load).getSize(Dim::Register);
  Type element = getElementTypeOrSelf(load.getType());
  int64_t bits = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
  return llvm::divideCeilSigned(elements * bits, 32);
}

/// The mask of `load` on `trip`, whose operands are in `copies`.
static Value createMask(OpBuilder &builder, tile::LoadOp load, ValueRange trip,
                        const IRMapping &copies) {
  Location loc = load.getLoc();
  Value mask = Lookahead::isMade(trip);
  if (auto type = dyn_cast<RankedTensorType>(load.getType()))
    mask =
        tile::SplatOp::create(builder, loc, type.clone(mask.getType()), mask);
  if (!load.getMask())
    return mask;
  return arith::AndIOp::create(builder, loc, mask,
                               copies.lookupOrDefault(load.getMask()));
}

/// Returns the trip after `trip`, and then what `load` gives on `trip`.
static SmallVector<Value> createLoad(OpBuilder &builder, tile::LoadOp load,
                                     Lookahead &lookahead, ValueRange trip) {
  IRMapping copies;
  SmallVector<Value> results = lookahead.advance(builder, trip, copies);
  Value mask = createMask(builder, load, trip, copies);
  auto copy = cast<tile::LoadOp>(builder.clone(*load, copies));
  copy.getMaskMutable().assign(mask);
  results.push_back(copy);
  return results;
}

/// Busy DRAM takes longer than a trip, so the tile is asked into L2 earlier.
static void prefetchAhead(tile::LoadOp load, unsigned axis) {
  // Measured: four trips ahead is already slower than two.
  constexpr unsigned distance = 2;
  auto loop = cast<scf::ForOp>(load->getParentOp());
  std::optional<Lookahead> lookahead = Lookahead::get(loop, {load});
  if (!lookahead)
    return;
  OpBuilder builder(loop);
  auto prefetch = [&](ValueRange trip) {
    IRMapping copies;
    Lookahead::Trip next = lookahead->advance(builder, trip, copies);
    PrefetchOp::create(builder, load.getLoc(),
                       copies.lookupOrDefault(load.getPtr()),
                       createMask(builder, load, trip, copies), axis);
    return next;
  };
  Lookahead::Trip trip = lookahead->createFirst(builder);
  for (unsigned i = 0; i < distance; ++i)
    trip = prefetch(trip);
  carry(loop, trip, [&](ValueRange carried) {
    builder.setInsertionPoint(load);
    return prefetch(carried);
  });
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

static bool loadAhead(tile::LoadOp load) {
  auto loop = cast<scf::ForOp>(load->getParentOp());
  std::optional<Lookahead> lookahead = Lookahead::get(loop, {load});
  if (!lookahead)
    return false;
  IRRewriter rewriter(loop);
  SmallVector<Value> first =
      createLoad(rewriter, load, *lookahead, lookahead->createFirst(rewriter));
  carry(loop, first, [&](ValueRange carried) {
    rewriter.setInsertionPointToStart(loop.getBody());
    if (Operation *point = findLaunchPoint(loop.getBody()))
      rewriter.setInsertionPointAfter(point);
    SmallVector<Value> next =
        createLoad(rewriter, load, *lookahead, carried.drop_back());
    rewriter.replaceAllUsesWith(load.getResult(), carried.back());
    return next;
  });
  return true;
}

namespace {
struct LoadAheadPass : tilegpu::impl::LoadAheadPassBase<LoadAheadPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    RolesOp roles = getRoles(kernel);
    if (!target || !roles)
      return signalPassFailure();

    auto &replication = getAnalysis<ReplicationAnalysis>();
    RoleOp compute = *roles.getOps<RoleOp>().begin();
    SmallVector<tile::LoadOp> loads;
    compute.walk([&](tile::LoadOp load) {
      if (isa<scf::ForOp>(load->getParentOp()) &&
          !replication.isBound(load.getOperation()) &&
          waitsForProducts(load->getBlock()))
        loads.push_back(load);
    });
    AxisAnalysis axes(kernel);
    SmallVector<std::pair<tile::LoadOp, unsigned>> tiles;
    for (tile::LoadOp load : loads)
      if (isa<TensorType>(load.getType()))
        tiles.emplace_back(
            load, GlobalAccess(load.getPtr(), load.getMask(), axes).axis);
    for (auto [load, axis] : tiles)
      prefetchAhead(load, axis);

    int64_t spare = countSpareRegisters(compute, *target);
    for (tile::LoadOp load : loads) {
      int64_t registers = countRegisters(load);
      if (registers <= spare && loadAhead(load)) {
        emitRemark(load.getLoc(), "this load runs one trip ahead");
        spare -= registers;
      }
    }
    eraseDeadOps(kernel);
  }
};
} // namespace
