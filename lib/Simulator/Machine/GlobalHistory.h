//===- GlobalHistory.h - Find races between CTAs ----------------*- C++ -*-===//
//
// Global memory is divided into cells of 16 bytes, which remember their
// accesses in groups of one kind. An access is checked against each group that
// it conflicts with, and joins its own. There it replaces the accesses that
// precede it, since whatever would race with them races with it too.
//
// Accesses of one CTA are not checked against each other. One host thread runs
// all the clusters.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_GLOBALHISTORY_H
#define QUARTILE_SIMULATOR_MACHINE_GLOBALHISTORY_H

#include "Machine/AccessHistory.h"
#include "Machine/GlobalFlags.h"
#include "Machine/UndoLog.h"
#include "Syntax/Types.h"

#include <memory>

namespace quartile::sim {

class Grid;

struct AccessKind {
  Mode mode = Mode::Read;
  /// Of an atomic access: for whom it is atomic, and in pieces of what size.
  Scope scope = Scope::Gpu;
  uint8_t elementBytes = 0;
  /// Of a remembered store: memory holds another value by now.
  bool isOverwritten = false;

  /// The halves of a packed type are atomic one by one.
  static AccessKind getAtomic(Mode mode, Scope scope, Type type) {
    return {mode, scope,
            static_cast<uint8_t>(llvm::divideCeil(type.getElementBits(), 8))};
  }

  bool isAtomic() const { return mode >= Mode::AtomicRead; }
  bool operator==(const AccessKind &) const = default;
};

class GlobalHistory {
public:
  GlobalHistory(const Grid &grid, UndoLog &writes)
      : grid(grid), writes(writes) {}

  /// Returns the cluster's serial number.
  uint32_t startCluster(uint64_t index);
  void finishCluster(uint32_t serial) { clusters[serial].hasFinished = true; }

  /// Checks and adds an access that is within bounds and about to be made.
  /// `stored` is the data of a plain store.
  void record(const Cluster &cluster, const Accessor &accessor, AccessKind kind,
              uint64_t address, uint64_t size, const uint8_t *stored = nullptr);

  bool hasAtomics() const { return turns != 0; }

  GlobalFlags flags;

private:
  static constexpr unsigned cellBytes = 16;
  static constexpr unsigned pageCells = 16;

  struct Access {
    uint32_t cluster;
    uint32_t time;
    /// Counts the atomic accesses of the launch.
    uint32_t turn;
    uint32_t pc;
    uint16_t warp;
    AgentId agent;
    /// A bit for each byte of the cell.
    uint16_t bytes;
    Engine engine;
  };

  struct Group {
    AccessKind kind;
    llvm::SmallVector<Access, 1> accesses;
  };

  struct Cell {
    llvm::SmallVector<Group, 1> groups;
    uint16_t written = 0;

    Group &getGroup(AccessKind kind);
    uint64_t getHeapBytes() const;
  };

  /// The part of a new access that falls in one cell.
  struct Visit {
    Cell &cell;
    uint64_t cellAddress;
    Access access;
    AccessKind kind;
    const VectorClock &clock;
    /// The bytes to which a plain store gives a new value.
    uint16_t changed = 0;

    bool follows(const Access &past) const;
    /// Whether it follows an atomic access that came after the write `past`.
    bool followsObserverOf(const Access &past) const;
  };

  struct ClusterState {
    uint64_t index;
    bool hasFinished = false;
  };

  Cell &getCell(uint64_t address);
  void check(const Visit &visit, const Group &group);
  void checkMemorySize() const;
  void noteStore(const Visit &visit);
  void remember(const Visit &visit);
  /// Whether nothing that is yet to happen can be ordered after `past`.
  bool isBeyondOrdering(const Access &past) const;
  unsigned getRank(const Access &access) const;
  void report(Check check, const Visit &visit, const Access &past,
              AccessKind pastKind, uint16_t bytes) const;

  using Page = std::array<Cell, pageCells>;

  const Grid &grid;
  UndoLog &writes;
  std::vector<ClusterState> clusters;
  llvm::DenseMap<uint64_t, std::unique_ptr<Page>> pages;
  uint32_t turns = 0;
  /// Of all the cells.
  uint64_t heapBytes = 0;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_GLOBALHISTORY_H
