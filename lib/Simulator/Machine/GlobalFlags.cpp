//===- GlobalFlags.cpp - Synchronisation through global memory ------------===//

#include "Machine/GlobalFlags.h"

#include "Machine/Cluster.h"

#include "llvm/ADT/Sequence.h"

namespace quartile::sim {

/// The indices into `ScopedClocks` from one scope to another, if any.
static auto getLevels(Scope narrowest, Scope widest) {
  unsigned end = llvm::to_underlying(widest) + 1;
  return llvm::seq(std::min<unsigned>(llvm::to_underlying(narrowest), end),
                   end);
}

GridClock GlobalFlags::releaseToGrid(Warp &warp) {
  std::vector<uint32_t> times(warp.clock.size());
  for (auto [agent, time] : llvm::enumerate(times))
    time = warp.clock.get(agent).done;
  warp.advanceEpoch();
  GridClock released(warp.cluster.serial, std::move(times), clockBytes);
  released.join(warp.clock.acquired);
  return released;
}

Scope GlobalFlags::Flag::getDistance(const Warp &warp) const {
  if (cluster != warp.cluster.serial)
    return Scope::Gpu;
  return rank == warp.cta.rank ? Scope::Cta : Scope::Cluster;
}

bool GlobalFlags::RepeatedJoin::operator()(GridClock &clock,
                                           const GridClock &other) {
  bool isNew = !clock.isCopyOf(left) || !other.isCopyOf(right);
  if (isNew) {
    result = left = clock;
    right = other;
    result.join(other);
  }
  clock = result;
  return isNew;
}

void GlobalFlags::read(Warp &warp, uint64_t address, Scope scope,
                       bool acquires) {
  auto entry = flags.find(address);
  if (entry == flags.end())
    return;
  const Flag &flag = entry->second;
  for (unsigned level : getLevels(flag.getDistance(warp), scope))
    joinOnRead[level](acquires ? warp.clock.acquired : warp.seenInFlags[level],
                      flag.released[level]);
}

void GlobalFlags::write(Warp &warp, uint64_t address, Scope scope,
                        bool releases, bool isUpdate) {
  ScopedClocks released = warp.fencedForFlags;
  if (releases) {
    released.fill(releaseToGrid(warp));
  } else if (!warp.cluster.checks.has(Check::RelaxedOrder)) {
    // In much CUDA code all threads fence, then meet, and one sets the flag.
    joinOnFence(released.back(), warp.clock.flushed);
  }
  if (llvm::all_of(released, std::mem_fn(&GridClock::isEmpty)) &&
      !flags.contains(address))
    return;

  Flag &flag = flags[address];
  Scope distance = flag.getDistance(warp);
  if (!isUpdate && (distance != Scope::Cta || flag.agent != warp.agent))
    flag.released = {};
  std::fill_n(flag.released.begin(), llvm::to_underlying(distance),
              GridClock());
  flag.cluster = warp.cluster.serial;
  flag.rank = warp.cta.rank;
  flag.agent = warp.agent;
  for (unsigned level : getLevels(Scope::Cta, scope))
    if (joinOnWrite[level](flag.released[level], released[level]) &&
        level == llvm::to_underlying(Scope::Gpu))
      published.join(released[level]);
}

void GlobalFlags::fence(Warp &warp, Scope scope, bool acquires, bool releases) {
  if (acquires)
    for (unsigned level : getLevels(Scope::Cta, scope))
      warp.clock.acquired.join(std::exchange(warp.seenInFlags[level], {}));
  if (!releases)
    return;
  GridClock released = releaseToGrid(warp);
  for (unsigned level : getLevels(Scope::Cta, scope))
    warp.fencedForFlags[level] = released;
  if (scope == Scope::Gpu)
    warp.clock.flushed = released;
}

} // namespace quartile::sim
