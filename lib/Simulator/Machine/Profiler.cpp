//===- Profiler.cpp - Gather the meters of a launch -----------------------===//

#include "Machine/Profiler.h"

namespace quartile::sim {

/// Counts once the bytes that several buffers share.
static uint64_t measureUnion(std::vector<Buffer> buffers) {
  std::ranges::sort(buffers, {}, &Buffer::address);
  uint64_t bytes = 0;
  uint64_t end = 0;
  for (const Buffer &buffer : buffers) {
    uint64_t begin = std::max(end, buffer.address);
    end = std::max(begin, buffer.address + buffer.size);
    bytes += end - begin;
  }
  return bytes;
}

Profiler::Profiler(const Grid &grid) {
  profile.entry = grid.program.name;
  profile.target = grid.program.target.name;
  profile.launchedCtas = getVolume(grid.options.grid);
  profile.clusterSize = getVolume(grid.clusterShape);
  profile.arrayBytes = measureUnion(grid.options.buffers);
}

void Profiler::add(const Cluster &cluster) {
  std::scoped_lock lock(mutex);
  for (const Cta &cta : cluster.ctas) {
    Counters &counters = profile.ctas[cta.id] = cta.meter->counters;
    for (const Warp &warp : cta.warps)
      counters.instructions += warp.getSteps();
    readSectors.insert(cta.meter->readSectors);
    writtenSectors.insert(cta.meter->writtenSectors);
    for (auto [pc, conflicts] : cta.meter->conflictsByPc) {
      const Instruction &instruction = cluster.grid.program.instructions[pc];
      std::string line = instruction.source.empty()
                             ? format("PTX line {0}", instruction.line)
                             : instruction.source;
      profile.conflictsByLine[line + ": " + instruction.opcode] += conflicts;
    }
  }
}

Profile Profiler::finish() {
  profile.distinctReadBytes = readSectors.getBytes();
  profile.distinctWrittenBytes = writtenSectors.getBytes();
  return std::move(profile);
}

} // namespace quartile::sim
