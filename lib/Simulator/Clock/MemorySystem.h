//===- MemorySystem.h - L2 and DRAM, as one group of SMs sees them -*- C++ -*-//
//
// Each request stands for those of all the clusters that run at the time, so it
// occupies L2 and DRAM that many times as long. Addresses are not followed: the
// share of an array's traffic that reaches DRAM is the share that is distinct.
// Only what one CTA reads twice can be lost from a cache in between.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_CLOCK_MEMORYSYSTEM_H
#define QUARTILE_SIMULATOR_CLOCK_MEMORYSYSTEM_H

#include "Clock/Timeline.h"

#include <cmath>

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
  /// How many clusters run at once.
  struct Neighbours {
    uint64_t onGpu;
    uint64_t onSm;
  };
  MemorySystem(const Recording &recording, const Gpu &gpu,
               const Conditions &conditions, Neighbours neighbours,
               Timeline &timeline);

  struct Answer {
    /// When the data has left L2 or DRAM, and how long it then travels.
    double served;
    double latency;
    /// What passes the SM's port.
    double bytes = 0;
  };
  Answer read(double now, const Event &event, double crowd);
  /// A small array stays in L1 from one CTA to the next. If the SMs have
  /// already read all of this one, gives the time at which it arrived.
  std::optional<double> findInL1(const Event &event) const;
  void noteInL1(const Event &event, double arrival);
  /// Returns when L2 has taken the data.
  double write(double now, const Event &event, double crowd);
  /// A warp's spills. Stores pass through L1, and loads may find them there.
  Answer spill(double now, Spilled spilled, double crowd);

private:
  struct Shares {
    /// L2 merges the reads of SMs that want the same data at the same time.
    double readFromL2 = 0;
    double readFromDram = 0;
    double writtenToDram = 0;
    /// The chance that a read waits for DRAM, if only for another SM's miss.
    double coldness = 0;
    /// What threads have yet to read before it is all in L1.
    double missingFromL1 = HUGE_VAL;
    double arrivalInL1 = 0;
  };

  /// The shares that L1 and L2 lose of what a CTA reads again, if it touches so
  /// many bytes in between.
  struct Losses {
    double l1 = 0;
    double l2 = 0;
  };
  Losses findLosses(double distance) const;
  double occupy(Server &server, Unit unit, double now, double cycles);
  double occupyDram(double now, double bytes);

  const Gpu &gpu;
  Timeline &timeline;
  /// A CTA's part of each cache.
  double ownL1Bytes;
  double ownL2Bytes;
  Losses ofSpills;
  std::vector<Shares> arrays;
  Server l2;
  Server dram;
  /// How busy DRAM has lately been, as of `loadTime`.
  double load = 0;
  double loadTime = 0;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_MEMORYSYSTEM_H
