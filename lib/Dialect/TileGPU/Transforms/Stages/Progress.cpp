//===- Progress.cpp - Whether stages can deadlock -------------------------===//
//
// Roles that all keep the order of one program cannot deadlock, but a stage
// leaves that order. So the ring ops of the loop, and of its copies in other
// roles, are played through. No step can disable another, so one order of play
// stands for all.
//
//===----------------------------------------------------------------------===//

#include "Progress.h"

#include "Lookahead.h"
#include "Support/LiveRange.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static bool opensSlot(Operation *op) {
  return isa<RingAcquireOp, RingWaitOp>(op);
}

/// The ring of a ring op, or null.
static RingOp getRing(Operation *op) {
  return opensSlot(op) || isa<RingCommitOp, RingReleaseOp>(op)
             ? op->getOperand(0).getDefiningOp<RingOp>()
             : nullptr;
}

/// The ops in whose bodies `role` opens slots of `ring`, in order.
static SetVector<Operation *> findSites(RoleOp role, RingOp ring) {
  SetVector<Operation *> sites;
  role.walk([&](Operation *op) {
    if (opensSlot(op) && getRing(op) == ring)
      sites.insert(op->getParentOp());
  });
  return sites;
}

/// Whether `loop` starts with `ring` empty, and uses it on every trip.
static bool usesEvenly(scf::ForOp loop, RingOp ring) {
  RoleOp role = getRole(loop);
  Positions positions(role);
  unsigned start = positions.getRange(loop.getOperation()).first;
  return llvm::all_of(ring->getUsers(), [&](Operation *user) {
    if (loop->isAncestor(user))
      return user->getParentOp() == loop;
    return getRole(user) != role || !opensSlot(user) ||
           !positions.getRange(user->getResult(0)).contains(start);
  });
}

bool tilegpu::hasRingToItself(scf::ForOp loop, RingOp ring) {
  RoleOp role = getRole(loop);
  auto isOwn = [&](Operation *user) { return getRole(user) == role; };
  return role && llvm::all_of(ring->getUsers(), isOwn) &&
         usesEvenly(loop, ring);
}

namespace {
/// The loops and rings that a stage can hold up.
struct Circle {
  /// Adds all that is joined to `loops` by rings. Fails if one of those rings
  /// is not used on each trip of a loop in each of its roles.
  LogicalResult close();

  SetVector<scf::ForOp> loops;
  SetVector<RingOp> rings;
};

/// How many slots of a ring each party has opened and handed on.
struct RingState {
  struct Party {
    int64_t opened = 0;
    int64_t closed = 0;
  };

  /// Takes the step of a ring op, unless it has to wait.
  bool tryStep(Operation *op);

  Party producer;
  DenseMap<std::pair<Operation *, Agent>, Party> consumers;
};
} // namespace

LogicalResult Circle::close() {
  for (size_t i = 0; i < loops.size(); ++i) {
    scf::ForOp loop = loops[i];
    SetVector<RingOp> used;
    loop.walk([&](Operation *op) {
      if (RingOp ring = getRing(op))
        used.insert(ring);
    });
    rings.insert_range(used);
    for (RingOp ring : used) {
      SetVector<Operation *> own = findSites(getRole(loop), ring);
      size_t index = llvm::find(own, loop.getOperation()) - own.begin();
      if (!usesEvenly(loop, ring) || index == own.size())
        return failure();
      for (RoleOp role : getRole(loop).getParentOp().getOps<RoleOp>()) {
        SetVector<Operation *> sites = findSites(role, ring);
        if (sites.empty())
          continue;
        if (sites.size() != own.size() || !isa<scf::ForOp>(sites[index]))
          return failure();
        loops.insert(cast<scf::ForOp>(sites[index]));
      }
    }
  }
  return success();
}

bool RingState::tryStep(Operation *op) {
  if (isa<RingAcquireOp>(op)) {
    int64_t depth = getRing(op).getDepth().value_or(1);
    if (llvm::any_of(consumers.values(), [&](const Party &consumer) {
          return producer.opened - consumer.closed >= depth;
        }))
      return false;
    ++producer.opened;
  } else if (auto wait = dyn_cast<RingWaitOp>(op)) {
    Party &consumer = consumers[{getRole(op), wait.getAgent()}];
    if (consumer.opened == producer.closed)
      return false;
    ++consumer.opened;
  } else if (auto release = dyn_cast<RingReleaseOp>(op)) {
    ++consumers[{getRole(op), release.getAgent()}].closed;
  } else {
    ++producer.closed;
  }
  return true;
}

SmallVector<Operation *>
tilegpu::listSteps(scf::ForOp loop, const SetVector<RingOp> &rings,
                   unsigned trips, function_ref<bool(Operation *)> alwaysRun) {
  SmallVector<Operation *> steps;
  auto run = [&](Operation *op, unsigned trip) {
    // A carried slot is that of the trip before.
    if (rings.contains(getRing(op)) &&
        (trip < trips || (alwaysRun && alwaysRun(op))) &&
        (trip > 0 || opensSlot(op) || !isa<BlockArgument>(op->getOperand(1))))
      steps.push_back(op);
  };
  DenseMap<Operation *, SmallVector<Operation *>> stages;
  for (Lookahead &lookahead : Lookahead::getAll(loop)) {
    for (unsigned trip = 0; trip < lookahead.getDistance(); ++trip)
      for (Stage &stage : lookahead.stages)
        for (Operation *op : stage.ops)
          run(op, trip);
    for (Stage &stage : lookahead.stages)
      stages[stage.place] = stage.ops;
  }
  for (unsigned trip = 0; trip < trips; ++trip) {
    for (Operation &op : *loop.getBody()) {
      if (auto place = dyn_cast<StageOp>(op))
        for (Operation *early : stages[place])
          run(early, trip + place.getAhead());
      else if (!op.hasAttr(stageAttrName))
        run(&op, trip);
    }
  }
  return steps;
}

/// The ops at which the loops of `circle` get stuck.
static SmallVector<Operation *> play(Circle &circle) {
  // Enough trips for each role to get as far ahead of the others as it can.
  unsigned trips = 2;
  for (RingOp ring : circle.rings)
    trips += std::min(ring.getDepth().value_or(1), 64u);
  for (scf::ForOp loop : circle.loops)
    for (StageOp stage : loop.getOps<StageOp>())
      trips += stage.getAhead();

  DenseMap<Operation *, RingState> states;
  // A sum that is updated in place enters the loop in the threads' turn.
  for (RingOp ring : circle.rings)
    if (ring.getInPlace())
      states[ring].producer = {1, 1};
  SmallVector<SmallVector<Operation *>> stacks;
  for (scf::ForOp loop : circle.loops) {
    stacks.push_back(listSteps(loop, circle.rings, trips));
    std::ranges::reverse(stacks.back());
    for (RingWaitOp wait : loop.getOps<RingWaitOp>())
      states[getRing(wait)].consumers.try_emplace(
          {getRole(wait), wait.getAgent()});
  }
  for (bool hasMoved = true; std::exchange(hasMoved, false);)
    for (SmallVector<Operation *> &stack : stacks)
      for (; !stack.empty() &&
             states[getRing(stack.back())].tryStep(stack.back());
           stack.pop_back())
        hasMoved = true;

  SmallVector<Operation *> stuck;
  for (ArrayRef<Operation *> stack : stacks)
    llvm::append_range(stuck, stack.take_back());
  return stuck;
}

LogicalResult tilegpu::verifyProgress(scf::ForOp loop) {
  Circle circle;
  circle.loops.insert(loop);
  for (Operation &op : *loop.getBody())
    if (getRing(&op) && getStage(&op))
      circle.rings.insert(getRing(&op));
  // A ring that a role has to itself can hold up no other.
  auto isPrivate = [&](RingOp ring) { return hasRingToItself(loop, ring); };
  if (!llvm::all_of(circle.rings, isPrivate) && failed(circle.close()))
    return emitError(loop.getLoc(),
                     "a stage of this loop uses a ring of several roles, so "
                     "each of them must use its rings on every trip, and hold "
                     "no slot of them from before the loop");

  SmallVector<Operation *> stuck = play(circle);
  if (stuck.empty())
    return success();
  InFlightDiagnostic error =
      emitError(loop.getLoc(), "the stages of this loop deadlock");
  for (Operation *op : stuck)
    error.attachNote(op->getLoc())
        << "role '" << getRole(op).getName() << "' waits for a "
        << (isa<RingWaitOp>(op) ? "full" : "free") << " slot of "
        << getRing(op).getLabels() << ", of depth "
        << getRing(op).getDepth().value_or(1);
  return error;
}
