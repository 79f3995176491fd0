//===- Profiler.cpp - Gather the meters of a launch -----------------------===//

#include "Machine/Profiler.h"

#include <cmath>

namespace quartile::sim {

/// Traces are kept for this many amounts of work in each doubling.
static constexpr double tracesPerOctave = 16;

Profiler::Profiler(const Grid &grid, std::shared_ptr<const Program> program) {
  profile.entry = grid.program.name;
  profile.target = grid.program.target.name;
  profile.launchedCtas = getVolume(grid.options.grid);
  profile.clusterSize = getVolume(grid.clusterShape);
  for (const ArrayMap::Array &array : grid.arrayMap.getArrays())
    profile.arrayBytes += array.size;
  if (!grid.options.console.records)
    return;
  profile.recording = std::make_shared<Recording>(
      Recording{.program = std::move(program),
                .clusterCounts = grid.clusterCounts,
                .clusterSize = profile.clusterSize,
                .warpsPerCta = grid.getWarpsPerCta(),
                .sharedBytes = grid.program.dynamicSharedOffset +
                               grid.options.sharedBytes});
  for (const ArrayMap::Array &array : grid.arrayMap.getArrays())
    profile.recording->arrays.push_back({array.size});
}

void Profiler::addTrace(uint64_t index, Recorder &recorder) {
  Recording &recording = *profile.recording;
  for (auto [sum, part] : llvm::zip(recording.arrays, recorder.arrays)) {
    sum.reads.requested += part.reads.requested;
    sum.writes.requested += part.writes.requested;
  }
  recording.tensorColumns =
      std::max(recording.tensorColumns, recorder.tensorColumns);
  recording.takenOver += recorder.takenOver;
  recording.mostTakenOver =
      std::max(recording.mostTakenOver, recorder.takenOver);

  ClusterTrace trace = recorder.finish();
  recording.work[index] = trace.work;
  // The lowest index wins, so that the order of the host's threads is no
  // matter.
  auto [kept, isNew] =
      traces.try_emplace(std::lround(tracesPerOctave * std::log2(trace.work)));
  if (isNew || index < kept->second.first)
    kept->second = {index, std::move(trace)};
}

void Profiler::add(const Cluster &cluster) {
  std::scoped_lock lock(mutex);
  if (cluster.recorder)
    addTrace(cluster.index, *cluster.recorder);
  for (const Cta &cta : cluster.ctas) {
    Counters &counters = profile.ctas[cta.id] = cta.meter->counters;
    for (const Warp &warp : cta.warps)
      counters.instructions += warp.getSteps();
    readSectors.insert(cta.meter->readSectors);
    writtenSectors.insert(cta.meter->writtenSectors);
    for (auto [pc, conflicts] : cta.meter->conflictsByPc) {
      const Instruction &instruction = cluster.grid.program.instructions[pc];
      profile
          .conflictsByLine[instruction.getLine() + ": " + instruction.opcode] +=
          conflicts;
    }
  }
}

Profile Profiler::finish() {
  profile.distinctReadBytes = readSectors.getBytes();
  profile.distinctWrittenBytes = writtenSectors.getBytes();
  if (Recording *recording = profile.recording.get()) {
    for (auto &[work, kept] : traces)
      recording->traces.push_back(std::move(kept.second));
    for (auto [index, array] : llvm::enumerate(recording->arrays)) {
      uint64_t begin = ArrayMap::getStart(index);
      uint64_t end = ArrayMap::getStart(index + 1);
      if (array.reads.requested)
        array.reads.distinct = readSectors.getBytes(begin, end);
      if (array.writes.requested)
        array.writes.distinct = writtenSectors.getBytes(begin, end);
    }
  }
  return std::move(profile);
}

} // namespace quartile::sim
