//===- Profile.h - What a simulated launch did ------------------*- C++ -*-===//
//
// docs/guides/simulator.md defines each count.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_PROFILE_H
#define QUARTILE_SIMULATOR_PROFILE_H

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace quartile::sim {

struct Recording;

/// The work of one CTA.
struct Counters {
  uint64_t instructions = 0;
  /// In whole sectors, once for each instruction that asks for them.
  uint64_t globalReadBytes = 0;
  uint64_t globalWrittenBytes = 0;
  uint64_t sharedReadBytes = 0;
  uint64_t sharedWrittenBytes = 0;
  /// The part of those that bulk copies bring from global memory.
  uint64_t copiedBytes = 0;
  /// Passes through the banks, the conflicts among them.
  uint64_t sharedWavefronts = 0;
  uint64_t bankConflicts = 0;
  /// By the width of the operands: 32, 16, 8 and 4 bits.
  std::array<uint64_t, 4> mmas = {};
  std::array<uint64_t, 4> flops = {};
  /// For which wgmma and tcgen05.mma hold the tensor cores.
  uint64_t mmaCycles = 0;
};

struct Profile {
  std::string entry;
  std::string target;
  uint64_t launchedCtas = 0;
  unsigned clusterSize = 1;
  /// Of those that ran, by id.
  std::map<std::array<unsigned, 3>, Counters> ctas;
  /// In whole sectors, each counted once.
  uint64_t distinctReadBytes = 0;
  uint64_t distinctWrittenBytes = 0;
  /// What the launch's arrays span together.
  uint64_t arrayBytes = 0;
  std::map<std::string, uint64_t> conflictsByLine;
  /// For the clock, if the launch asked for it.
  std::shared_ptr<Recording> recording;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_PROFILE_H
