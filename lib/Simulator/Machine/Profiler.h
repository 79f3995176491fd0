//===- Profiler.h - Gather the meters of a launch ---------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_PROFILER_H
#define QUARTILE_SIMULATOR_MACHINE_PROFILER_H

#include "Machine/Cluster.h"

namespace quartile::sim {

class Profiler {
public:
  /// A recording keeps `program`, which is the grid's, alive.
  Profiler(const Grid &grid, std::shared_ptr<const Program> program);

  /// Takes the counts of a finished cluster, on any host thread.
  void add(const Cluster &cluster);
  Profile finish();

private:
  void addTrace(uint64_t index, Recorder &recorder);

  std::mutex mutex;
  Profile profile;
  SectorSet readSectors;
  SectorSet writtenSectors;
  /// The index and the trace of one cluster for each amount of work.
  std::map<long, std::pair<uint64_t, ClusterTrace>> traces;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_PROFILER_H
