//===- Cluster.cpp - Schedule the warps of a cluster ----------------------===//

#include "Machine/Cluster.h"

namespace quartile::sim {

static constexpr unsigned maxSliceSteps = 1024;
/// After one slice in this many, an operation finishes although warps can run.
static constexpr unsigned earlyFinishPeriod = 16;
static constexpr size_t maxPendingOperations = 1024;
/// How often all waits time out, to no effect, before that is a deadlock.
static constexpr unsigned maxFruitlessTimeouts = 64;
static constexpr unsigned maxSpins = 256;

Cluster::Cluster(Grid &grid, uint64_t index)
    : grid(grid), index(index),
      serial(grid.history ? grid.history->startCluster(index) : 0),
      checks(grid.options.checks),
      random((grid.options.seed * 0x9E3779B97F4A7C15) + index) {
  if (checks.has(Check::DependentLaunch) &&
      (grid.program.waitsForEarlierGrids || grid.options.isDependent))
    earlierGridsAgent = addAgent(Engine::Thread);
  if (grid.options.console.report && grid.options.console.records)
    recorder = std::make_unique<Recorder>(
        grid.program, grid.arrayMap.getArrays().size(),
        getVolume(grid.clusterShape), grid.getWarpsPerCta());
  for (unsigned rank = 0; rank < getVolume(grid.clusterShape); ++rank)
    liveWarps +=
        ctas.emplace_back(*this, rank, grid.getCtaId(index, rank)).liveWarps;
}

AgentId Cluster::addAgent(Engine engine) {
  if (engines.size() == std::numeric_limits<AgentId>::max())
    fail(Check::Unsupported,
         "the cluster has too many mbarriers and queues to simulate");
  engines.push_back(engine);
  return engines.size() - 1;
}

Cta &Cluster::getRemoteCta(uint64_t rank) {
  if (rank >= ctas.size())
    fail(Check::OutOfBounds, "there is no CTA of rank {0} in a cluster of {1}",
         rank, ctas.size());
  return ctas[rank];
}

void Cluster::giveWay() { spins = maxSpins + 1; }

void Cluster::locate(Fault &fault, Site site) const {
  if (!std::exchange(fault.isLocated, true))
    fault.message += "\n  in " + describe(site);
}

//===----------------------------------------------------------------------===//
// Asynchronous operations
//===----------------------------------------------------------------------===//

void Cluster::defer(PendingOperation operation) {
  if (pending.size() == maxPendingOperations)
    finish(pending.begin());
  pending.push_back(std::move(operation));
}

void Cluster::finish(std::deque<PendingOperation>::iterator operation) {
  PendingOperation taken = std::move(*operation);
  pending.erase(operation);
  locateFaults(taken.site, taken.finish);
}

void Cluster::finishOperations(unsigned stream, uint32_t time) {
  while (true) {
    auto next = std::ranges::find(pending, stream, &PendingOperation::stream);
    if (next == pending.end() || next->time > time)
      return;
    finish(next);
  }
}

void Cluster::finishRandomOperation() {
  auto chosen = std::next(pending.begin(),
                          static_cast<ptrdiff_t>(getRandom(pending.size())));
  if (chosen->stream)
    chosen =
        std::ranges::find(pending, chosen->stream, &PendingOperation::stream);
  finish(chosen);
}

//===----------------------------------------------------------------------===//
// Scheduling
//===----------------------------------------------------------------------===//

void Cluster::timeOutOrReportDeadlock() {
  bool canTimeOut = false;
  for (const Cta &cta : ctas)
    for (const Warp &warp : cta.warps)
      canTimeOut |= warp.canTimeOut();
  if (canTimeOut && fruitlessTimeouts++ < maxFruitlessTimeouts) {
    ++timeouts;
    return;
  }
  std::string message = "deadlock: no warp can go on";
  for (const Cta &cta : ctas)
    for (const Warp &warp : cta.warps)
      warp.describeWaits(message);
  throw Fault{message, Check::Deadlock};
}

void Cluster::runSlice(Warp &warp) {
  warp.run(1 + getRandom(maxSliceSteps));
  if (warp.getLiveLanes())
    return;
  warp.noteLanesMet();
  warp.cta.noteWarpExit(warp);
  // A warp that has exited no longer counts, nor does its arrival. If it has
  // arrived, this phase could have ended without its exit.
  bool hasArrived = warp.clusterPhase == barrier.phase;
  barrier.arrivedWarps -= hasArrived;
  (hasArrived ? barrier.exitedLate : barrier.exited).join(warp.clock);
  barrier.completeIfFull(--liveWarps);
}

Cluster::Outcome Cluster::schedule() {
  llvm::SmallVector<Warp *, 32> ready;
  for (spins = 0; liveWarps;) {
    if (grid.isCancelled(index))
      return Outcome::Cancelled;
    if (spins > maxSpins)
      return Outcome::Spinning;

    ready.clear();
    for (Cta &cta : ctas)
      for (Warp &warp : cta.warps)
        if (warp.poll())
          ready.push_back(&warp);

    if (!pending.empty() &&
        (ready.empty() || getRandom(earlyFinishPeriod) == 0))
      finishRandomOperation();
    else if (ready.empty())
      timeOutOrReportDeadlock();
    else
      runSlice(*ready[getRandom(ready.size())]);
  }

  while (!pending.empty())
    finishRandomOperation();
  for (const Cta &cta : ctas)
    cta.checkAtEnd();
  if (grid.history)
    grid.history->finishCluster(serial);
  return Outcome::Finished;
}

void Cluster::lookForRace() {
  while (true) {
    try {
      schedule();
      return;
    } catch (const Fault &fault) {
      if (fault.isRace)
        throw;
      if (fault.check != Check::Poison)
        return;
    }
  }
}

Cluster::Outcome Cluster::run() {
  try {
    return schedule();
  } catch (const Fault &fault) {
    if (fault.check == Check::Poison)
      lookForRace();
    throw;
  }
}

} // namespace quartile::sim
