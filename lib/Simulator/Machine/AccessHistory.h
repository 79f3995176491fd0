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
#include "quartile/Simulator/Checks.h"

#include "llvm/ADT/ArrayRef.h"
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
  static constexpr uint32_t noRegion = ~0U;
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
  /// Other lanes make the access too, so that no lane alone can release it.
  bool isJoint = false;
  /// The region of which this read is a part; see `AccessHistory::addRegion`.
  uint32_t region = noRegion;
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
  uint32_t pc : 23;
  uint32_t isJoint : 1;
  uint32_t lane : 8;
  uint16_t warp;
  AgentId agent;
  uint16_t units;
  Engine engine;
  Mode mode;

  Site getSite() const { return {pc, warp}; }
};

struct Race {
  PastAccess earlier;
  /// The rule by which it does not precede the later access.
  Check check;
};

/// The check that wants an access by `engine` to be over when its CTA exits.
/// CUTLASS exits with stores in flight.
constexpr Check getExitCheck(Engine engine) {
  return engine == Engine::BulkLoad ? Check::CopyAtExit : Check::QuietExit;
}

class AccessHistory {
public:
  static constexpr unsigned cellUnits = 16;
  static constexpr uint16_t wholeCell = 0xFFFF;

  /// `orderCheck` is the one that accesses in no order at all break.
  AccessHistory(size_t cellCount, Check orderCheck, Checks checks)
      : cells(cellCount), orderCheck(orderCheck), checks(checks) {}

  /// Adds an access to some `units` of a cell, unless it races. A write that
  /// `changesNothing` does not race with other ordinary writes.
  std::optional<Race> record(size_t cell, uint16_t units, Mode mode,
                             const Accessor &accessor,
                             bool changesNothing = false);

  /// A region is a fixed set of cells that many agents read as a whole, such as
  /// the B operand of a wgmma. Its cells point to one list of readers.
  uint32_t addRegion();
  /// Records a read of a whole region. If this returns false, the region has
  /// changed or the read may race, and the caller must `record` every cell.
  bool rereadRegion(uint32_t id, const Accessor &accessor);

  /// Finds an access that `clock` does not cover, and its cell. Only those
  /// count whose `getExitCheck` is on.
  std::optional<std::pair<size_t, PastAccess>>
  findUnordered(const VectorClock &clock) const;

  void prefetch(size_t cell) const {
    if (cell < cells.size())
      __builtin_prefetch(&cells[cell]);
  }
  void forget(size_t cell) { cells[cell].clear(); }

private:
  /// One cache line.
  struct alignas(64) Cell : llvm::SmallVector<PastAccess, 3> {};

  struct Region {
    /// No cell has been written since `writers` was collected.
    bool isIntact = false;
    llvm::SmallVector<PastAccess, 4> writers;
    llvm::SmallVector<PastAccess, 8> readers;
  };

  PastAccess remember(const Accessor &accessor, uint16_t units, Mode mode,
                      bool changesNothing) const;
  /// The accesses that an entry of a cell stands for.
  llvm::ArrayRef<PastAccess> expand(const PastAccess &entry) const;
  /// The check, if any is on, by which `earlier` does not precede `later`.
  inline std::optional<Check> findBreach(const PastAccess &earlier, Mode mode,
                                         const Accessor &later) const;

  std::vector<Cell> cells;
  std::vector<Region> regions;
  Check orderCheck;
  Checks checks;
};

/// Says what must follow an access by `engine` before others may rely on it.
const char *describeCompletion(Engine engine);

[[noreturn]] void reportRace(const Cluster &cluster, const std::string &place,
                             const Race &race, Mode mode);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_ACCESSHISTORY_H
