//===- VerifyRings.cpp - Every fill has its waits and releases ------------===//
//
// A ring's barriers only count. A consumer that misses a fill reads the wrong
// slot from then on, and nothing at run time objects.
//
// Roles have their own copies of each loop, so ops in different roles are
// matched by the bounds of the loops around them, as far as the host could
// compute those, and by whether they lie in a branch.
//
//===----------------------------------------------------------------------===//

#include "Support/LiveRange.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/TileGPU/Analysis/HostValues.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_VERIFYRINGSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// An op, and what says how often it runs.
struct Site {
  explicit Site(Operation *op) : op(op) {
    for (Operation *outer = op; outer; outer = outer->getParentOp()) {
      isConditional |= isa<scf::IfOp>(outer);
      if (isa<scf::WhileOp>(outer))
        bounds.emplace_back();
      if (auto loop = dyn_cast<scf::ForOp>(outer))
        for (Value bound :
             {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()})
          bounds.push_back(getHostExpr(bound));
    }
  }

  bool runsAsOftenAs(const Site &other) const {
    return isConditional == other.isConditional && bounds == other.bounds;
  }

  Operation *op;
  std::vector<std::optional<HostExpr>> bounds;
  bool isConditional = false;
};

using Sites = std::vector<Site>;
} // namespace

static InFlightDiagnostic refuse(Operation *op, RingOp ring) {
  InFlightDiagnostic error = emitError(op->getLoc());
  error.attachNote(ring.getLoc()) << "the ring holds " << ring.getLabels();
  return error;
}

/// A slot goes to one commit or release, or through a loop to the next trip.
static LogicalResult verifyHandedOn(Value slot, Operation *open, RingOp ring) {
  SetVector<Value> slots;
  slots.insert(slot);
  for (size_t next = 0; next < slots.size(); ++next) {
    Value held = slots[next];
    SmallVector<OpOperand *> uses;
    for (OpOperand &use : held.getUses())
      if (!isa<TmaLoadOp, TmaStoreOp, TakeClusterOp, RingPositionOp>(
              use.getOwner()))
        uses.push_back(&use);
    if (uses.size() != 1)
      return refuse(open, ring) << "this slot must be handed on once, not "
                                << uses.size() << " times";
    // Overlapping slots are released on the first trip of their epilogue.
    Operation *user = uses.front()->getOwner();
    if (user->getBlock() != held.getParentBlock() && !ring.getOverlap())
      return refuse(open, ring)
             << "this slot is not handed on in its own block";
    slots.insert_range(getOutgoingValues(*uses.front()));
  }
  return success();
}

static LogicalResult verifyConsumer(RingOp ring, const Sites &fills,
                                    Sites waits) {
  auto first = cast<RingWaitOp>(waits.front().op);
  std::string consumer =
      llvm::formatv("the {0} of role '{1}'", stringifyEnum(first.getAgent()),
                    getRole(first).getName());
  for (const Site &fill : fills) {
    auto wait = llvm::find_if(
        waits, [&](const Site &each) { return each.runsAsOftenAs(fill); });
    if (wait == waits.end())
      return refuse(fill.op, ring)
             << "this fill of a ring has no wait by " << consumer;
    waits.erase(wait);
  }
  if (waits.empty())
    return success();
  return refuse(waits.front().op, ring)
         << "this wait by " << consumer << " has no fill of its ring";
}

/// A role cannot open a slot while it holds all that the ring has.
static LogicalResult verifyDepth(RingOp ring, Operation *open,
                                 const Positions &positions) {
  llvm::SmallDenseMap<Agent, unsigned> held;
  for (Operation *user : ring->getUsers()) {
    auto release = dyn_cast<RingReleaseOp>(user);
    if (!release || getRole(release) != getRole(open))
      continue;
    // A carried slot is held from the start of its loop.
    Operation *source = release.getSlot().getDefiningOp();
    unsigned since = source ? positions.getRange(source).last
                            : positions.getRange(release.getSlot()).first;
    unsigned now = positions.getRange(open).first;
    if (since < now && now < positions.getRange(user).first)
      ++held[release.getAgent()];
  }
  auto wait = dyn_cast<RingWaitOp>(open);
  for (auto [agent, count] : held)
    if (ring.getDepth() && count >= ring.getDepth() &&
        (!wait || wait.getAgent() == agent))
      return refuse(open, ring) << "this role already holds all slots of the "
                                   "ring, so that needs a depth of "
                                << count + 1;
  return success();
}

static LogicalResult verifyRing(RingOp ring, const Positions &positions) {
  Sites fills;
  llvm::MapVector<std::pair<Operation *, Agent>, Sites> consumers;
  for (Operation *user : ring->getUsers()) {
    if (!isa<RingAcquireOp, RingWaitOp>(user) || !getRole(user))
      continue;
    if (failed(verifyHandedOn(user->getResult(0), user, ring)) ||
        failed(verifyDepth(ring, user, positions)))
      return failure();
    if (auto wait = dyn_cast<RingWaitOp>(user))
      consumers[{getRole(wait), wait.getAgent()}].emplace_back(wait);
    else
      fills.emplace_back(user);
  }
  if (!fills.empty() && consumers.empty())
    return refuse(fills.front().op, ring)
           << "nothing waits for this fill of a ring";
  return success(llvm::all_of(consumers, [&](const auto &consumer) {
    return succeeded(verifyConsumer(ring, fills, consumer.second));
  }));
}

namespace {
struct VerifyRingsPass : tilegpu::impl::VerifyRingsPassBase<VerifyRingsPass> {
  void runOnOperation() override {
    Positions positions(getOperation());
    WalkResult walk = getOperation().walk(
        [&](RingOp ring) -> WalkResult { return verifyRing(ring, positions); });
    if (walk.wasInterrupted())
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
