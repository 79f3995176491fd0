//===- GroupCopies.cpp - Rings that need no mbarriers ---------------------===//
//
// A thread's copies finish in groups, in order. So a role that fills a ring for
// itself can wait by counting the groups that came later, and one barrier then
// shows both that the slot is full and that the one before is free.
//
// To keep the count, a stage also fills slots for trips that the loop does not
// make, with its copies masked off. A reset behind the loop drops those.
//
// Expects: `tilegpu-verify-stages` accepts the kernel.
//
// Ensures: each wait of a `grouped` ring covers the commit of its slot, and
// lies between the release of a slot and its next fill.
//
//===----------------------------------------------------------------------===//

#include "Lookahead.h"
#include "Progress.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_GROUPCOPIESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The loops that use `ring`, each for one fill and one wait on every trip.
/// Empty unless those are all its uses.
static SetVector<scf::ForOp> findLoops(RingOp ring) {
  SetVector<scf::ForOp> loops;
  DenseSet<std::pair<Operation *, OperationName>> seen;
  for (Operation *user : ring->getUsers()) {
    auto loop = dyn_cast<scf::ForOp>(user->getParentOp());
    auto acquire = dyn_cast<RingAcquireOp>(user);
    auto wait = dyn_cast<RingWaitOp>(user);
    if (!loop || !hasRingToItself(loop, ring) ||
        !seen.insert({loop, user->getName()}).second ||
        (acquire && acquire.getAgent() != Agent::Copy) ||
        (wait && wait.getAgent() != Agent::Threads))
      return {};
    loops.insert(loop);
  }
  return loops;
}

/// Whether `op` runs on every trip. A stage that is peeled skips the last ones.
static bool alwaysRuns(Operation *op, ArrayRef<Lookahead> lookaheads) {
  return llvm::none_of(lookaheads, [&](const Lookahead &lookahead) {
    return lookahead.needsPeeling() &&
           llvm::any_of(lookahead.stages, [&](const Stage &stage) {
             return llvm::is_contained(stage.ops, op);
           });
  });
}

/// Plays `loop` through, and sets the `pending` of its waits for `rings`.
/// Returns a ring that could be refilled while it is read, or null.
static RingOp countGroups(scf::ForOp loop, const SetVector<RingOp> &rings,
                          DenseMap<Operation *, unsigned> &pending) {
  struct State {
    /// For each fill, how many groups had been committed by its end.
    SmallVector<unsigned> groups;
    unsigned waited = 0;
    unsigned released = 0;
    /// How many of those releases all warps are known to have passed.
    unsigned joined = 0;
  };
  SmallVector<Lookahead, 0> lookaheads = Lookahead::getAll(loop);
  DenseMap<Operation *, State> states;
  auto fillsAlways = [&](Operation *op) {
    return isa<RingAcquireOp, RingCommitOp>(op) && alwaysRuns(op, lookaheads);
  };
  unsigned committed = 0, trips = 4 * mostTripsAhead;
  for (Operation *op : listSteps(loop, rings, trips, fillsAlways)) {
    auto ring = op->getOperand(0).getDefiningOp<RingOp>();
    State &state = states[ring];
    if (isa<RingAcquireOp>(op)) {
      if (state.groups.size() >= state.joined + ring.getDepth().value_or(1))
        return ring;
    } else if (isa<RingCommitOp>(op)) {
      committed += alwaysRuns(op, lookaheads);
      state.groups.push_back(committed);
    } else if (isa<RingReleaseOp>(op)) {
      ++state.released;
    } else if (state.waited == state.groups.size()) {
      return ring;
    } else {
      unsigned later = committed - state.groups[state.waited++];
      unsigned &least = pending.try_emplace(op, later).first->second;
      least = std::min(least, later);
      for (State &each : llvm::make_second_range(states))
        each.joined = each.released;
    }
  }
  return nullptr;
}

namespace {
struct GroupCopiesPass : tilegpu::impl::GroupCopiesPassBase<GroupCopiesPass> {
  void runOnOperation() override {
    SetVector<RingOp> rings;
    SetVector<scf::ForOp> loops;
    for (RingOp ring : getOperation().getOps<RingOp>()) {
      if (ring.getGrouped()) {
        ring.emitOpError("may be made 'grouped' only by this pass");
        return signalPassFailure();
      }
      SetVector<scf::ForOp> own = findLoops(ring);
      if (!own.empty())
        rings.insert(ring);
      loops.insert_range(own);
    }

    // A ring that drops out no longer commits groups, or joins the warps.
    DenseMap<Operation *, unsigned> pending;
    for (size_t next = 0; next < loops.size();) {
      if (RingOp unsafe = countGroups(loops[next++], rings, pending)) {
        rings.remove(unsafe);
        pending.clear();
        next = 0;
      }
    }

    for (auto [wait, count] : pending)
      cast<RingWaitOp>(wait).setPending(count);
    for (RingOp ring : rings) {
      for (scf::ForOp loop : findLoops(ring)) {
        OpBuilder builder(&getContext());
        builder.setInsertionPointAfter(loop);
        RingResetOp::create(builder, loop.getLoc(), ring);
      }
      ring.setGrouped(true);
    }
  }
};
} // namespace
