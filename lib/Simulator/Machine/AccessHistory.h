//===- AccessHistory.h - Find races by happens-before -----------*- C++ -*-===//
//
// Memory is divided into cells of 16 units: bytes of shared memory, or lanes of
// one column of tensor memory. A cell remembers the last write to each unit,
// and the reads since. A new access races with a remembered one if either
// writes and the new access's clock does not cover the old one. Whichever of
// the two comes second finds the other, so the verdict does not depend on the
// schedule.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_ACCESSHISTORY_H
#define QUARTILE_SIMULATOR_MACHINE_ACCESSHISTORY_H

#include "Machine/VectorClock.h"

#include "llvm/ADT/SmallVector.h"

#include <optional>
#include <string>

namespace quartile::sim {

class Cluster;

/// An instruction as executed by one warp.
struct Site {
  uint32_t pc = 0;
  /// The warp's index in the cluster.
  uint16_t warp = 0;
};

enum class Mode : uint8_t { Read, Write, AtomicRead, AtomicWrite };

constexpr bool isWrite(Mode mode) {
  return mode == Mode::Write || mode == Mode::AtomicWrite;
}

/// Who is accessing memory, and what they know.
struct Accessor {
  static constexpr uint8_t anyLane = 0xFF;

  Site site;
  Engine engine = Engine::Thread;
  AgentId agent = 0;
  uint32_t time = 0;
  const VectorClock *clock = nullptr;
  /// If the fences of tcgen05 are enforced on this access, the clock as of the
  /// last `tcgen05.fence::after_thread_sync`.
  const VectorClock *tensorClock = nullptr;
  /// Clocks belong to warps. Only ordinary loads and stores name their lane.
  uint8_t lane = anyLane;
};

/// An accessor with its own copy of the clocks, for an operation that is
/// carried out after its warp has moved on.
class Snapshot {
public:
  explicit Snapshot(const Accessor &accessor)
      : accessor(accessor), clock(*accessor.clock) {
    if (accessor.tensorClock)
      tensorClock = *accessor.tensorClock;
  }

  Accessor get() const {
    Accessor copy = accessor;
    copy.clock = &clock;
    copy.tensorClock = accessor.tensorClock ? &tensorClock : nullptr;
    return copy;
  }

private:
  Accessor accessor;
  VectorClock clock;
  VectorClock tensorClock;
};

struct PastAccess {
  uint32_t time;
  uint32_t pc : 24;
  uint32_t lane : 8;
  uint16_t warp;
  AgentId agent;
  uint16_t units;
  Engine engine;
  Mode mode;

  Site getSite() const { return {pc, warp}; }
};

/// What an earlier access lacks in order to precede a later one.
enum class Lack : uint8_t {
  Nothing,
  Order,
  WarpBarrier,
  ProxyFence,
  TensorFence
};

struct Race {
  PastAccess earlier;
  Lack lack;
};

class AccessHistory {
public:
  static constexpr unsigned cellUnits = 16;
  static constexpr uint16_t wholeCell = 0xFFFF;

  AccessHistory(size_t cellCount, bool strict)
      : cells(cellCount), strict(strict) {}

  /// Adds an access to some `units` of a cell, unless it races. A write that
  /// `changesNothing` does not race with other ordinary writes.
  std::optional<Race> record(size_t cell, uint16_t units, Mode mode,
                             const Accessor &accessor,
                             bool changesNothing = false);

  /// Finds an access that `clock` does not cover, and its cell. Outside strict
  /// mode only the asynchronous proxy counts.
  std::optional<std::pair<size_t, PastAccess>>
  findUnordered(const VectorClock &clock) const;

  void forget(size_t cell) { cells[cell].clear(); }

private:
  Lack findLack(const PastAccess &earlier, Mode mode,
                const Accessor &later) const;

  std::vector<llvm::SmallVector<PastAccess, 3>> cells;
  bool strict;
};

/// Says what must follow an access by `engine` before others may rely on it.
const char *describeCompletion(Engine engine);

[[noreturn]] void reportRace(const Cluster &cluster, const std::string &place,
                             const Race &race, Mode mode);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_ACCESSHISTORY_H
