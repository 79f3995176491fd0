//===- DrainInPieces.cpp - An epilogue in few registers -------------------===//
//
// The loop over pieces stands where the last write of the epilogue stood, so
// its loads and its other writes happen later than they did.
//
// Expects: one sequential program.
//
// Requires: no access that they pass may meet them, and accesses that may meet
// keep to one piece. The accumulators' slots are still held at the last write.
//
//===----------------------------------------------------------------------===//

#include "Cutting/Sharing.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_DRAININPIECESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// A thread's part of a piece fills a cache line with 16-bit results.
static constexpr int64_t pieceColumns = 64;

/// The columns of its accumulator that MMAs fill.
static int64_t countUsedColumns(LoadTensorOp load) {
  int64_t all = load.getType().getDimSize(1), used = 0;
  auto wait = load.getBuffer().getDefiningOp<RingWaitOp>();
  if (!wait)
    return all;
  for (Operation *user : wait.getRing().getUsers())
    if (auto acquire = dyn_cast<RingAcquireOp>(user))
      for (Operation *writer : acquire.getBuffers().getUsers())
        if (auto mma = dyn_cast<MmaOp>(writer))
          used = std::max<int64_t>(used, mma.getColumns().value_or(all));
  return used ? used : all;
}

/// Whether the ops of `cut` can all move down to `last`, and there take turns.
static bool canDelay(const TileCut &cut, Operation *last) {
  Block *block = last->getBlock();
  auto isPassed = [&](Operation *other, Operation *moved) {
    if (moved->getBlock() != block)
      return true;
    Operation *ancestor = block->findAncestorOpInBlock(*other);
    return ancestor && moved->isBeforeInBlock(ancestor) &&
           ancestor->isBeforeInBlock(last);
  };
  for (Operation *write : cut.getWrites())
    for (RingCommitOp commit : block->getOps<RingCommitOp>())
      if (isPassed(commit, write))
        return false;

  SmallVector<Operation *> accesses =
      findAccesses(last->getParentOfType<func::FuncOp>());
  for (Operation *op : accesses) {
    if (cut.getAxes(op).empty())
      continue;
    for (Operation *other : accesses) {
      if (cut.getAxes(other).empty()) {
        // An atomic may also tell other programs that a load is done.
        if ((isAtomic(other) || mustStayInOrder(op, other)) &&
            isPassed(other, op))
          return false;
      } else if (other != op && mustStayInOrder(op, other) &&
                 (!cut.keepToOnePart(op, other) || op->getBlock() != block)) {
        return false;
      }
    }
  }
  return true;
}

/// Whether the slot that `load` reads has been released by the time of `op`,
/// which the load dominates.
static bool isReleasedBefore(LoadTensorOp load, Operation *op) {
  auto wait = load.getBuffer().getDefiningOp<RingWaitOp>();
  return wait && llvm::any_of(wait.getSlot().getUsers(), [&](Operation *user) {
           Operation *ancestor = user->getBlock()->findAncestorOpInBlock(*op);
           return ancestor && user->isBeforeInBlock(ancestor);
         });
}

static bool drain(ArrayRef<LoadTensorOp> loads) {
  int64_t columns = LoadTensorOp(loads.front()).getType().getDimSize(1);
  auto tiles = llvm::map_to_vector(
      loads, [](LoadTensorOp load) -> Value { return load; });
  if (columns <= pieceColumns || !llvm::all_equal(ValueRange(tiles).getTypes()))
    return false;
  TileCut cut(columns / pieceColumns);
  cut.provide(tiles, /*axis=*/1);
  ArrayRef<Operation *> writes = cut.getWrites();
  auto getBlock = [](Operation *op) { return op->getBlock(); };
  if (!cut.getObstacle().empty() || cut.crossesControlFlow() ||
      writes.empty() || !llvm::all_equal(llvm::map_range(writes, getBlock)))
    return false;
  Operation *last =
      *llvm::max_element(writes, std::mem_fn(&Operation::isBeforeInBlock));
  DominanceInfo dominance;
  if (!canDelay(cut, last) || llvm::any_of(loads, [&](LoadTensorOp load) {
        return !dominance.dominates(load.getResult(), last) ||
               isReleasedBefore(load, last);
      }))
    return false;

  Location loc = last->getLoc();
  OpBuilder builder(last);
  int64_t used =
      *llvm::max_element(llvm::map_to_vector(loads, countUsedColumns));
  Value zero = createI32(builder, loc, 0);
  Value pieces =
      createI32(builder, loc, llvm::divideCeilSigned(used, pieceColumns));
  auto loop = scf::ForOp::create(builder, loc, zero, pieces,
                                 createI32(builder, loc, 1));
  loop->setAttr(tripsAttrName, builder.getAttr<TripsAttr>(Trips::Pieces));
  builder.setInsertionPointToStart(loop.getBody());
  Value start = arith::MulIOp::create(builder, loc, loop.getInductionVar(),
                                      createI32(builder, loc, pieceColumns));
  cut.begin(loop.getInductionVar(), &builder);
  for (LoadTensorOp load : loads) {
    RankedTensorType type = cut.getPartType(load, 1);
    Value piece =
        BufferSliceOp::create(builder, load.getLoc(), load.getBuffer(),
                              ValueRange{zero, start}, type.getShape());
    cut.setPart(load, 1,
                LoadTensorOp::create(builder, load.getLoc(), type, piece));
  }
  cut.finish(loop->getParentOfType<func::FuncOp>());
  return true;
}

namespace {
struct DrainInPiecesPass
    : tilegpu::impl::DrainInPiecesPassBase<DrainInPiecesPass> {
  void runOnOperation() override {
    if (failed(checkSequential(getOperation())))
      return signalPassFailure();
    // A rewrite erases dead ops, and none of those listed here may be one.
    eraseDeadOps(getOperation());
    SmallVector<SmallVector<LoadTensorOp>> groups;
    getOperation().walk([&](Block *block) {
      SmallVector<LoadTensorOp> loads(block->getOps<LoadTensorOp>());
      if (!loads.empty())
        groups.push_back(loads);
    });
    for (ArrayRef<LoadTensorOp> loads : groups)
      if (!drain(loads) && loads.size() > 1)
        for (LoadTensorOp load : loads)
          drain(load);
  }
};
} // namespace
