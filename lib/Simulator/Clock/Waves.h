//===- Waves.h - Which clusters the busiest SMs run -------------*- C++ -*-===//
//
// Only one *group* of SMs is replayed: as many as a cluster has CTAs. It is the
// group that ends last when clusters are dealt out by their work.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_CLOCK_WAVES_H
#define QUARTILE_SIMULATOR_CLOCK_WAVES_H

#include "Machine/Recording.h"

namespace quartile::sim {

/// A cluster that the group runs.
struct Task {
  const ClusterTrace *trace = nullptr;
  /// How many clusters like it run meanwhile on the whole GPU, for each one in
  /// the group. They all ask the same of L2 and DRAM.
  double crowd = 1;
};

struct Plan {
  /// In the order of their starts.
  std::vector<Task> tasks;
  /// The group's work that `tasks` leaves out, from the middle of the launch.
  double skippedWork = 0;
  /// If there is any: the first this many tasks run on a full GPU.
  unsigned steadyTasks = 0;
  /// Those that start, which launch control makes fewer than the grid's.
  uint64_t clusters = 0;
  /// With launch control: how much more work the tasks would take over on the
  /// GPU than they did.
  double stretch = 1;
};

Plan planWaves(const Recording &recording, unsigned groups, unsigned residents);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_WAVES_H
