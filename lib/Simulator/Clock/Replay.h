//===- Replay.h - Run recorded warps against the clock ----------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_REPLAY_H
#define QUARTILE_SIMULATOR_CLOCK_REPLAY_H

#include "Clock/MemorySystem.h"
#include "Clock/Schedule.h"
#include "Clock/Waves.h"

namespace quartile::sim {

struct ReplayTimes {
  /// When each task's last warp exits.
  std::vector<double> taskEnds;
  /// When the last write is done too.
  double end = 0;
};

/// Runs `tasks` on one group of SMs, `residents` at a time.
ReplayTimes replay(const Recording &recording, llvm::ArrayRef<Task> tasks,
                   unsigned residents, Schedule &schedule, const Gpu &gpu,
                   MemorySystem &memory, Timeline &timeline);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_REPLAY_H
