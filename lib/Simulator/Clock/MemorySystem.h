//===- MemorySystem.h - L2 and DRAM, as one group of SMs sees them -*- C++ -*-//
//
// Each request stands for those of all the clusters that run at the time, so it
// occupies L2 and DRAM that many times as long. Addresses are not followed: the
// share of an array's traffic that reaches DRAM is the share that is distinct.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_CLOCK_MEMORYSYSTEM_H
#define QUARTILE_SIMULATOR_CLOCK_MEMORYSYSTEM_H

#include "Clock/Timeline.h"

namespace quartile::sim {

/// Something that does one job at a time, in the order of the requests.
struct Server {
  /// Returns when the job starts.
  double reserve(double now, double cycles) {
    double start = std::max(now, freeAt);
    freeAt = start + cycles;
    return start;
  }

  double freeAt = 0;
};

class MemorySystem {
public:
  /// `clustersAtOnce` is how many the GPU holds.
  MemorySystem(const Recording &recording, const Gpu &gpu, bool isWarm,
               double clustersAtOnce, Timeline &timeline);

  struct Answer {
    /// When the data has left L2 or DRAM, and how long it then travels.
    double served;
    double latency;
  };
  Answer read(double now, const Event &event, double crowd);
  /// Returns when L2 has taken the data.
  double write(double now, const Event &event, double crowd);

private:
  struct Shares {
    /// L2 merges the reads of SMs that want the same data at the same time.
    double readFromL2 = 0;
    double readFromDram = 0;
    double writtenToDram = 0;
    /// The chance that a read waits for DRAM, if only for another SM's miss.
    double coldness = 0;
  };

  double occupy(Server &server, Unit unit, double now, double cycles);
  double occupyDram(double now, double bytes);

  const Gpu &gpu;
  Timeline &timeline;
  std::vector<Shares> arrays;
  Server l2;
  Server dram;
  /// How busy DRAM has lately been, as of `loadTime`.
  double load = 0;
  double loadTime = 0;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_MEMORYSYSTEM_H
