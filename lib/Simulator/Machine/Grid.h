//===- Grid.h - What the clusters of a launch have in common ----*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_GRID_H
#define QUARTILE_SIMULATOR_MACHINE_GRID_H

#include "Machine/ArrayMap.h"
#include "Machine/GlobalHistory.h"
#include "Machine/GlobalMemory.h"
#include "Machine/Recording.h"

#include <atomic>
#include <mutex>
#include <set>

namespace quartile::sim {

inline uint64_t getVolume(Dim3 extents) {
  return uint64_t(extents[0]) * extents[1] * extents[2];
}

/// The coordinates of element `index` in a box; the first varies fastest.
inline Dim3 unflatten(uint64_t index, Dim3 extents) {
  return {static_cast<unsigned>(index % extents[0]),
          static_cast<unsigned>(index / extents[0] % extents[1]),
          static_cast<unsigned>(index / extents[0] / extents[1])};
}

/// Its methods may be called from any host thread.
class Grid {
public:
  Grid(const Program &program, const LaunchOptions &options, Dim3 clusterShape);

  unsigned getWarpsPerCta() const {
    return (getVolume(options.block) + warpSize - 1) / warpSize;
  }
  /// The id of a CTA, given its cluster's index and its rank there.
  Dim3 getCtaId(uint64_t cluster, unsigned rank) const;
  /// The warp of that cluster, the instruction and its lines.
  std::string describe(uint64_t cluster, Site site) const;

  uint64_t countClustersToRun() const {
    return options.sample.empty() ? getVolume(clusterCounts)
                                  : options.sample.size();
  }
  bool isParameter(uint64_t address) const {
    return address - parameterAddress < program.parameterBytes;
  }

  /// Takes the next cluster that has not started.
  std::optional<uint64_t> claimCluster();
  /// Takes one that a sample leaves out: `wanted`, or the next that is free.
  std::optional<uint64_t> claimUnsampled(uint64_t wanted);
  /// Lets no cluster after `index` start or go on.
  void cancelAfter(uint64_t index);
  void cancelAll() { end = 0; }
  bool isCancelled(uint64_t index) const { return index >= end; }

  void print(llvm::StringRef text);
  std::string takeOutput();

  const Program &program;
  const LaunchOptions &options;
  const Dim3 clusterShape;
  const Dim3 clusterCounts;

  GlobalMemory memory;
  /// Of the buffers and the module's variables.
  ArrayMap arrayMap;
  /// Empty unless there is a history.
  UndoLog writes;
  /// Null unless the launch looks for races on global memory.
  std::unique_ptr<GlobalHistory> history;
  /// Whether a cluster gives way to the others after each atomic access.
  bool takesTurns = false;
  uint64_t parameterAddress = 0;
  uint64_t dataAddress = 0;
  /// Held during an atomic operation on global memory.
  std::mutex atomicMutex;
  std::atomic<uint64_t> finishedClusters = 0;

private:
  std::vector<uint8_t> parameterStorage;
  std::vector<uint8_t> dataStorage;
  std::atomic<uint64_t> next = 0;
  std::atomic<uint64_t> end;
  std::mutex claimMutex;
  std::set<uint64_t> claimedUnsampled;
  std::mutex outputMutex;
  std::string output;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_GRID_H
