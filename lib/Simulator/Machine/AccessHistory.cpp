//===- AccessHistory.cpp - Find races by happens-before -------------------===//

#include "Machine/AccessHistory.h"

#include "Machine/Cluster.h"

namespace quartile::sim {

/// Marks an entry that stands for the readers of region number `time`.
static constexpr AgentId regionAgent = std::numeric_limits<AgentId>::max();

static bool conflict(Mode a, Mode b) {
  bool bothAtomic = a >= Mode::AtomicRead && b >= Mode::AtomicRead;
  return (isWrite(a) || isWrite(b)) && !bothAtomic;
}

/// Whether the two fences of tcgen05 stand between the accesses, where needed.
static bool isTensorFenced(const PastAccess &earlier, const Accessor &later) {
  Stamp seen = later.tensorClock->get(earlier.agent);
  if (earlier.engine != Engine::TensorPipe)
    return earlier.warp == later.site.warp || seen.fenced >= earlier.time;
  // A commit stands in for the first fence.
  if (earlier.agent == later.agent || seen.done >= earlier.time)
    return true;
  return later.engine == Engine::TensorPipe && seen.fenced >= earlier.time;
}

[[gnu::always_inline]] inline std::optional<Check>
AccessHistory::findBreach(const PastAccess &earlier, Mode mode,
                          const Accessor &later) const {
  auto ifOn = [&](Check check) {
    return checks.has(check) ? std::optional(check) : std::nullopt;
  };
  Stamp known = later.clock->get(earlier.agent);
  bool isPipelined = earlier.engine == Engine::TensorPipe &&
                     later.engine == Engine::TensorPipe;
  if ((isPipelined ? known.issued : known.done) < earlier.time) {
    // CUTLASS frees tensor memory after using its last loads, with no wait.
    bool freesAfterLoad = earlier.engine == Engine::TensorLoad &&
                          later.engine == Engine::Thread &&
                          known.issued >= earlier.time;
    return ifOn(freesAfterLoad ? Check::LoadBeforeDealloc : orderCheck);
  }

  // These two are remembered only if the check is on.
  if (earlier.lane != Accessor::anyLane && later.lane != Accessor::anyLane &&
      earlier.lane != later.lane && mode == Mode::Read &&
      earlier.agent == later.agent && earlier.time == later.time)
    return Check::LaneOrder;
  if (earlier.isJoint && earlier.agent != later.agent &&
      known.issued < earlier.time)
    return Check::LaneOrder;

  if (later.tensorClock)
    return isTensorFenced(earlier, later) ? std::nullopt
                                          : ifOn(Check::Tcgen05Fence);

  if (usesGenericProxy(earlier.engine) && !usesGenericProxy(later.engine) &&
      known.fenced < earlier.time) {
    // Other kernels leave the fence out after cp.async, and before a write.
    bool readsStore = earlier.engine == Engine::Thread && !isWrite(mode);
    return ifOn(readsStore ? Check::ProxyFence : Check::EveryProxyFence);
  }
  return std::nullopt;
}

PastAccess AccessHistory::remember(const Accessor &accessor, uint16_t units,
                                   Mode mode, bool changesNothing) const {
  bool ordersLanes = checks.has(Check::LaneOrder);
  bool tracksLane = ordersLanes && mode == Mode::Write && !changesNothing;
  return {.time = accessor.time,
          .pc = accessor.site.pc,
          .isJoint = ordersLanes && accessor.isJoint,
          .lane = tracksLane ? accessor.lane : Accessor::anyLane,
          .warp = accessor.site.warp,
          .agent = accessor.agent,
          .units = units,
          .engine = accessor.engine,
          .mode = mode};
}

llvm::ArrayRef<PastAccess>
AccessHistory::expand(const PastAccess &entry) const {
  if (entry.agent == regionAgent)
    return regions[entry.time].readers;
  return entry;
}

/// Keeps the latest access of each agent, which the others precede.
static void keepLatest(llvm::SmallVectorImpl<PastAccess> &accesses,
                       const PastAccess &access) {
  auto *known = llvm::find_if(accesses, [&](const PastAccess &other) {
    return other.agent == access.agent && other.isJoint == access.isJoint;
  });
  if (known == accesses.end())
    accesses.push_back(access);
  else if (known->time < access.time)
    *known = access;
}

uint32_t AccessHistory::addRegion() {
  regions.emplace_back();
  return regions.size() - 1;
}

bool AccessHistory::rereadRegion(uint32_t id, const Accessor &accessor) {
  Region &region = regions[id];
  keepLatest(region.readers, remember(accessor, wholeCell, Mode::Read, false));
  auto precedes = [&](const PastAccess &write) {
    return !findBreach(write, Mode::Read, accessor);
  };
  if (region.isIntact && llvm::all_of(region.writers, precedes))
    return true;
  region.isIntact = true;
  region.writers.clear();
  return false;
}

std::optional<Race> AccessHistory::record(size_t cell, uint16_t units,
                                          Mode mode, const Accessor &accessor,
                                          bool changesNothing) {
  PastAccess fresh = remember(accessor, units, mode, changesNothing);
  bool isRegion = accessor.region != Accessor::noRegion;
  if (isRegion)
    fresh = {.time = accessor.region,
             .agent = regionAgent,
             .units = units,
             .mode = mode};

  auto &history = cells[cell];
  bool isMerged = false;
  for (unsigned i = 0; i < history.size();) {
    PastAccess &past = history[i];
    if (past.units & units && conflict(past.mode, mode)) {
      bool isBenign = changesNothing && past.mode == Mode::Write &&
                      usesGenericProxy(past.engine);
      for (const PastAccess &earlier : expand(past))
        if (std::optional<Check> check = findBreach(earlier, mode, accessor);
            check && !isBenign)
          return Race{earlier, *check};
      if (isRegion)
        keepLatest(regions[accessor.region].writers, past);
      else if (past.agent == regionAgent)
        regions[past.time].isIntact = false;
    }

    bool isSameKind = past.agent == fresh.agent && past.mode == mode;
    if (isSameKind && past.time == fresh.time && past.pc == fresh.pc &&
        past.lane == fresh.lane) {
      past.units |= units;
      isMerged = true;
    } else if ((isSameKind && !isRegion) || mode == Mode::Write) {
      // Whatever would race with the old access races with the new one too.
      past.units &= ~units;
    }

    if (past.units) {
      ++i;
    } else {
      past = history.back();
      history.pop_back();
    }
  }
  if (!isMerged)
    history.push_back(fresh);
  return std::nullopt;
}

std::optional<std::pair<size_t, PastAccess>>
AccessHistory::findUnordered(const VectorClock &clock) const {
  for (size_t cell = 0; cell < cells.size(); ++cell)
    for (const PastAccess &entry : cells[cell])
      for (const PastAccess &past : expand(entry))
        if (clock.get(past.agent).done < past.time &&
            checks.has(getExitCheck(past.engine)))
          return std::pair(cell, past);
  return std::nullopt;
}

const char *describeCompletion(Engine engine) {
  switch (engine) {
  case Engine::Thread:
    return "a barrier or mbarrier between the two warps";
  case Engine::AsyncCopy:
    return "cp.async.wait_group, and a barrier if the warps differ";
  case Engine::AsyncStore:
  case Engine::BulkLoad:
    return "a wait on the copy's mbarrier, whose expect_tx must count it";
  case Engine::BulkStore:
    return "cp.async.bulk.commit_group and wait_group by the issuing thread, "
           "and a barrier if the warps differ";
  case Engine::BulkWrite:
    return "cp.async.bulk.commit_group and wait_group without .read by the "
           "issuing thread";
  case Engine::Wgmma:
    return "wgmma.commit_group and wait_group, and a barrier if the warps "
           "differ";
  case Engine::TensorPipe:
    return "tcgen05.commit by the issuing thread, and a wait on its mbarrier";
  case Engine::TensorLoad:
    return "tcgen05.wait::ld, and a barrier if the warps differ";
  case Engine::TensorStore:
    return "tcgen05.wait::st, and a barrier if the warps differ";
  }
  llvm_unreachable("unknown engine");
}

static const char *describeLack(const Race &race) {
  switch (race.check) {
  case Check::LaneOrder:
    return "bar.warp.sync, since another lane of the warp made it";
  case Check::ProxyFence:
  case Check::EveryProxyFence:
    return "fence.proxy.async, since the two use different proxies";
  case Check::Tcgen05Fence:
    return race.earlier.engine == Engine::TensorPipe
               ? "tcgen05.fence::after_thread_sync after the wait"
               : "tcgen05.fence::before_thread_sync before the barrier, and "
                 "::after_thread_sync after it";
  default:
    return describeCompletion(race.earlier.engine);
  }
}

void reportRace(const Cluster &cluster, const std::string &place,
                const Race &race, Mode mode) {
  auto noun = [](Mode mode) { return isWrite(mode) ? "write" : "read"; };
  throw Fault{format("race on {0}: a {1} is not ordered after a {2}\n"
                     "  the {2} needs {3}\n"
                     "  it was made by {4}",
                     place, noun(mode), noun(race.earlier.mode),
                     describeLack(race),
                     cluster.describe(race.earlier.getSite())),
              race.check, /*isRace=*/true};
}

} // namespace quartile::sim
