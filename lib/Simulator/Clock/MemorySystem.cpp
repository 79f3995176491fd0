//===- MemorySystem.cpp - L2 and DRAM, as one group of SMs sees them ------===//

#include "Clock/MemorySystem.h"

#include "Machine/Grid.h"
#include "Machine/Meter.h"

namespace quartile::sim {

/// DRAM's latency follows its load over about this many cycles.
static constexpr double loadMemory = 2000;
/// L1 has this much beside the most shared memory, and all that is not used.
static constexpr double leastL1Bytes = 29 * 1024;

MemorySystem::MemorySystem(const Recording &recording, const Gpu &gpu,
                           const Conditions &conditions, Neighbours neighbours,
                           Timeline &timeline)
    : gpu(gpu), timeline(timeline) {
  double onChip =
      recording.program->target.capacities.sharedBytes + leastL1Bytes;
  ownL1Bytes = (onChip / neighbours.onSm) - recording.sharedBytes;
  ownL2Bytes = gpu.l2Bytes / neighbours.onGpu / recording.clusterSize;
  ofSpills = findLosses(double(conditions.spills.frameBytes) * warpSize *
                        recording.warpsPerCta);

  // The clusters that did not run are taken to touch other data, while the
  // array lasts.
  double scale = static_cast<double>(getVolume(recording.clusterCounts)) /
                 (recording.work.size() + recording.takenOver);
  auto getDistinct = [&](const ArrayUse &array, const Traffic &traffic) {
    return std::min<double>(traffic.distinct * scale,
                            std::max(array.size, traffic.distinct));
  };
  double footprint = 0;
  for (const ArrayUse &array : recording.arrays)
    footprint += std::max(getDistinct(array, array.reads),
                          getDistinct(array, array.writes));

  arrays.resize(recording.arrays.size());
  for (auto [shares, array] : llvm::zip(arrays, recording.arrays)) {
    auto getShare = [&](const Traffic &traffic) {
      return std::min(1.0, getDistinct(array, traffic) /
                               std::max(1.0, traffic.requested * scale));
    };
    double distinct = getShare(array.reads);
    shares.readFromL2 = distinct + ((1 - distinct) * gpu.l2MergedCost);
    if (double bytes = getDistinct(array, array.reads);
        bytes <= ownL1Bytes * neighbours.onSm / 2 && distinct < 1)
      shares.missingFromL1 = bytes * recording.clusterSize;
    if (conditions.isWarm && footprint <= gpu.l2Bytes)
      continue;
    shares.readFromDram = distinct;
    shares.writtenToDram = getShare(array.writes);
    shares.coldness = std::min(1.0, shares.readFromDram * neighbours.onGpu);
  }
}

/// About what a cache that evicts at random loses of a cycle that is too long.
MemorySystem::Losses MemorySystem::findLosses(double distance) const {
  auto lose = [&](double room) {
    return distance > room ? 1 - std::pow(room / distance, 2) : 0;
  };
  return {lose(ownL1Bytes), lose(std::max(ownL1Bytes, ownL2Bytes))};
}

double MemorySystem::occupy(Server &server, Unit unit, double now,
                            double cycles) {
  timeline.noteBusy(unit, server.reserve(now, cycles), cycles);
  return server.freeAt;
}

double MemorySystem::occupyDram(double now, double bytes) {
  if (bytes == 0)
    return now;
  double cycles = bytes / gpu.dramBytesPerSecond * gpu.hertz;
  double end = occupy(dram, Unit::Dram, now, cycles);
  load *= std::exp((loadTime - (end - cycles)) / loadMemory);
  load = 1 - ((1 - load) * std::exp(-cycles / loadMemory));
  loadTime = end;
  return end;
}

MemorySystem::Answer MemorySystem::read(double now, const Event &event,
                                        double crowd) {
  const Shares &shares = arrays[event.place];
  Losses lost = findLosses(double(event.reuseDistance) * sectorBytes);
  double bytes = event.amount + (event.reusedBytes * lost.l1);
  if (bytes == 0)
    return {now, 0};
  double missed = event.amount + (event.reusedBytes * lost.l2);
  double served =
      std::max(occupy(l2, Unit::L2, now,
                      bytes * crowd * shares.readFromL2 / gpu.l2BytesPerCycle),
               occupyDram(now, missed * crowd * shares.readFromDram));

  double missSeconds =
      gpu.dramSeconds + (load * gpu.dramLoadedSeconds) +
      (gpu.dramSpreadSeconds * std::log2(std::max(event.passes, 1U)));
  double leavesL1 = event.amount ? 1 : lost.l1;
  double leavesL2 = event.amount && !event.isPrefetched ? 1 : lost.l2;
  return {served,
          (leavesL1 * gpu.l2Latency) +
              (leavesL2 * shares.coldness * missSeconds * gpu.hertz),
          bytes};
}

MemorySystem::Answer MemorySystem::spill(double now, Spilled spilled,
                                         double crowd) {
  double stored = spilled.stored * warpSize;
  double loaded = spilled.loaded * warpSize;
  double bytes = loaded * ofSpills.l1;
  double missed = (loaded + stored) * ofSpills.l2;
  return {std::max(occupy(l2, Unit::L2, now,
                          (stored + bytes) * crowd / gpu.l2BytesPerCycle),
                   occupyDram(now, missed * crowd)),
          0, bytes};
}

std::optional<double> MemorySystem::findInL1(const Event &event) const {
  const Shares &shares = arrays[event.place];
  if (shares.missingFromL1 > 0)
    return std::nullopt;
  return shares.arrivalInL1;
}

void MemorySystem::noteInL1(const Event &event, double arrival) {
  Shares &shares = arrays[event.place];
  shares.missingFromL1 -= event.amount;
  shares.arrivalInL1 = std::max(shares.arrivalInL1, arrival);
}

double MemorySystem::write(double now, const Event &event, double crowd) {
  double bytes = event.amount * crowd;
  double stored = occupyDram(now, bytes * arrays[event.place].writtenToDram *
                                      gpu.dramWriteCost);
  double slack = gpu.writeBufferBytes / gpu.dramBytesPerSecond * gpu.hertz;
  return std::max(occupy(l2, Unit::L2, now, bytes / gpu.l2BytesPerCycle),
                  stored - slack);
}

} // namespace quartile::sim
