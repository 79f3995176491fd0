//===- FillAhead.cpp - Pipeline a ring without roles ----------------------===//
//
// A role that both fills and reads a ring would wait for each slot in full. So
// the loop starts with its first slots filled, and each trip ends by filling
// those of a later one.
//
// Expects: rings have depths, and a trip releases its slots before the next
// trip ends.
//
// Requires: TMA fills the ring, which it does only from memory that the kernel
// leaves alone.
//
//===----------------------------------------------------------------------===//

#include "Lookahead.h"
#include "Support/LiveRange.h"
#include "Support/Rewriting.h"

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

/// Whether `loop` starts with `ring` empty, and nothing else in it uses that.
static bool hasRingToItself(scf::ForOp loop, RingOp ring) {
  RoleOp role = getRole(loop);
  if (!role)
    return false;
  Positions positions(role);
  return llvm::all_of(ring->getUsers(), [&](Operation *user) {
    if (getRole(user) != role)
      return false;
    if (loop->isAncestor(user))
      return user->getParentOp() == loop;
    return !isa<RingAcquireOp, RingWaitOp>(user) ||
           !positions.getRange(user->getResult(0))
                .contains(positions.getRange(loop.getOperation()).first);
  });
}

/// The ops by which a trip fills slots of `ring`, in order. Empty if any of
/// them cannot move.
static SmallVector<Operation *> findFills(scf::ForOp loop, RingOp ring) {
  SetVector<Operation *> fills;
  for (auto acquire : loop.getOps<RingAcquireOp>())
    if (acquire.getRing() == ring && acquire.getAgent() == Agent::Tma)
      fills.insert(acquire);
  for (size_t i = 0; i < fills.size(); ++i) {
    if (fills[i]->getParentOp() != loop ||
        !isa<RingAcquireOp, BufferSliceOp, TmaLoadOp, RingCommitOp>(fills[i]))
      return {};
    fills.insert_range(fills[i]->getUsers());
  }
  SmallVector<Operation *> ordered = fills.takeVector();
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  return ordered;
}

static void fillAhead(scf::ForOp loop, RingOp ring) {
  SmallVector<Operation *> fills = findFills(loop, ring);
  int64_t slots = llvm::count_if(fills, llvm::IsaPred<RingAcquireOp>);
  // The slots of the current trip may still be held when it ends.
  int64_t distance = slots ? ring.getDepth().value_or(1) / slots - 1 : 0;
  if (distance < 1 || !hasRingToItself(loop, ring))
    return;
  std::optional<Lookahead> lookahead = Lookahead::get(loop, fills);
  if (!lookahead)
    return;

  Location loc = loop.getLoc();
  auto fill = [&](OpBuilder &builder, ValueRange trip) {
    IRMapping copies;
    Lookahead::Trip next = lookahead->advance(builder, trip, copies);
    OpBuilder ifMade = scf::IfOp::create(builder, loc, Lookahead::isMade(trip))
                           .getThenBodyBuilder();
    for (Operation *op : fills)
      ifMade.clone(*op, copies);
    return next;
  };
  OpBuilder builder(loop);
  Value zero = createI32(builder, loc, 0), one = createI32(builder, loc, 1);
  Value end = createI32(builder, loc, distance);
  auto prologue = scf::ForOp::create(
      builder, loc, zero, end, one, lookahead->createFirst(builder),
      [&](OpBuilder &inner, Location, Value, ValueRange trip) {
        scf::YieldOp::create(inner, loc, fill(inner, trip));
      });
  carry(loop, prologue.getResults(), [&](ValueRange trip) {
    builder.setInsertionPoint(loop.getBody()->getTerminator());
    return fill(builder, trip);
  });
  for (Operation *op : llvm::reverse(fills))
    op->erase();
}

namespace {
struct FillAheadPass : tilegpu::impl::FillAheadPassBase<FillAheadPass> {
  void runOnOperation() override {
    // A loop is replaced whenever it carries more, but its fills stay.
    SmallVector<RingAcquireOp> firstFills;
    DenseSet<std::pair<Operation *, Value>> seen;
    getOperation().walk([&](RingAcquireOp acquire) {
      if (isa<scf::ForOp>(acquire->getParentOp()) &&
          seen.insert({acquire->getParentOp(), acquire.getRing()}).second)
        firstFills.push_back(acquire);
    });
    for (RingAcquireOp acquire : firstFills)
      if (auto ring = acquire.getRing().getDefiningOp<RingOp>())
        fillAhead(cast<scf::ForOp>(acquire->getParentOp()), ring);
  }
};
} // namespace
