//===- Profiler.h - Gather the meters of a launch ---------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_PROFILER_H
#define QUARTILE_SIMULATOR_MACHINE_PROFILER_H

#include "Machine/Cluster.h"

namespace quartile::sim {

class Profiler {
public:
  explicit Profiler(const Grid &grid);

  /// Takes the counts of a finished cluster, on any host thread.
  void add(const Cluster &cluster);
  Profile finish();

private:
  std::mutex mutex;
  Profile profile;
  SectorSet readSectors;
  SectorSet writtenSectors;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_PROFILER_H
