//===- Multiprocessor.h - The units of one SM -------------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_MULTIPROCESSOR_H
#define QUARTILE_SIMULATOR_CLOCK_MULTIPROCESSOR_H

#include "Clock/MemorySystem.h"
#include "Clock/Schedule.h"

#include "llvm/ADT/DenseMap.h"

namespace quartile::sim {

/// Each method takes the time of a request, and returns when it is done.
class Multiprocessor {
public:
  /// `timeline` is null for all SMs but the one that is drawn.
  Multiprocessor(const Gpu &gpu, Timeline *timeline)
      : gpu(gpu), timeline(timeline) {}

  double run(double now, const Step &step, unsigned quarter);
  /// Passes through the banks of shared memory, beside look-ups of lines in L1.
  double access(double now, double passes, double lines = 0);
  /// A quarter of a `wgmma`, or with no quarter an operation of tcgen05.
  double multiply(double now, const Event &work,
                  std::optional<unsigned> quarter);
  /// `tcgen05.ld` or `tcgen05.st`, without its latency.
  double transfer(double now, double cycles, unsigned quarter);
  /// Only the first request for a tensor map has to wait for memory.
  double fetchMap(double now, uint32_t map);
  /// Returns when TMA starts on the copy; `getTmaEnd` tells when it ends.
  double startCopy(double now, const Event &copy);
  double getTmaEnd() const { return tma.freeAt; }
  double receive(double now, double bytes);
  double send(double now, double bytes);
  /// Threads move bytes to or from another CTA's shared memory.
  double reachPeer(double now, double bytes);

private:
  struct Quarter {
    Server &getTensor() { return units.back(); }

    std::array<Server, static_cast<unsigned>(Unit::Tensor) + 1> units;
    Server tensorMemoryPort;
  };

  double occupy(Server &server, Unit unit, double now, double cycles,
                double weight = 1);
  double fetch(double now, const Step &step);

  const Gpu &gpu;
  Timeline *timeline;
  std::array<Quarter, quarterCount> quarters;
  Server loadStore;
  Server tma;
  Server readPort;
  Server writePort;
  Server peerPort;
  Server fetcher;
  llvm::SmallDenseMap<uint32_t, double, 8> mapTimes;
  /// When each step reached the instruction cache.
  std::vector<std::optional<double>> fetchTimes;

  /// Until `mmaEnd`, MMAs take this share of shared memory's cycles.
  double mmaShare = 0;
  double mmaEnd = 0;
  bool runsWgmma = false;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_MULTIPROCESSOR_H
