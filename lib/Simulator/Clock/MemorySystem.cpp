//===- MemorySystem.cpp - L2 and DRAM, as one group of SMs sees them ------===//

#include "Clock/MemorySystem.h"

#include "Machine/Grid.h"

#include <cmath>

namespace quartile::sim {

/// DRAM's latency follows its load over about this many cycles.
static constexpr double loadMemory = 2000;

MemorySystem::MemorySystem(const Recording &recording, const Gpu &gpu,
                           bool isWarm, double clustersAtOnce,
                           Timeline &timeline)
    : gpu(gpu), timeline(timeline) {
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
    if (isWarm && footprint <= gpu.l2Bytes)
      continue;
    shares.readFromDram = distinct;
    shares.writtenToDram = getShare(array.writes);
    shares.coldness = std::min(1.0, shares.readFromDram * clustersAtOnce);
  }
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
  double bytes = event.amount * crowd;
  double served =
      std::max(occupy(l2, Unit::L2, now,
                      bytes * shares.readFromL2 / gpu.l2BytesPerCycle),
               occupyDram(now, bytes * shares.readFromDram));
  if (event.isPrefetched)
    return {served, gpu.l2Latency};
  double missSeconds =
      gpu.dramSeconds + (load * gpu.dramLoadedSeconds) +
      (gpu.dramSpreadSeconds * std::log2(std::max(event.passes, 1U)));
  return {served, gpu.l2Latency + (shares.coldness * missSeconds * gpu.hertz)};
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
