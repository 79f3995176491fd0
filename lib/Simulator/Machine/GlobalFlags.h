//===- GlobalFlags.h - Synchronisation through global memory ----*- C++ -*-===//
//
// Every element that is written atomically is a flag. It holds what its writers
// have released, for its readers to acquire. A relaxed write releases what a
// fence before it has, and a fence acquires what relaxed reads before it have
// seen. Each step reaches only as far as its scope.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_GLOBALFLAGS_H
#define QUARTILE_SIMULATOR_MACHINE_GLOBALFLAGS_H

#include "Machine/VectorClock.h"

#include "llvm/ADT/DenseMap.h"

namespace quartile::sim {

class Warp;

class GlobalFlags {
public:
  void read(Warp &warp, uint64_t address, Scope scope, bool acquires);
  /// An update passes on what the flag held, and a store does not.
  void write(Warp &warp, uint64_t address, Scope scope, bool releases,
             bool isUpdate);
  void fence(Warp &warp, Scope scope, bool acquires, bool releases);
  /// Notes a plain store.
  void clear(uint64_t address) { flags.erase(address); }

  /// Covers every access that has been released to other clusters.
  const GridClock &getPublished() const { return published; }

  uint64_t getMemorySize() const { return flags.getMemorySize() + clockBytes; }

private:
  struct Flag {
    /// The narrow scopes are those of the last writer.
    ScopedClocks released;
    uint32_t cluster = 0;
    unsigned rank = 0;
    AgentId agent = 0;

    /// The narrowest scope that has both `warp` and the last writer.
    Scope getDistance(const Warp &warp) const;
  };

  /// The elements of a tile mostly need the same join, one after another.
  class RepeatedJoin {
  public:
    /// Says whether this join differs from the last.
    bool operator()(GridClock &clock, const GridClock &other);

  private:
    GridClock left, right, result;
  };

  /// What `warp` has done and seen so far, in terms that any cluster can use.
  GridClock releaseToGrid(Warp &warp);

  /// Comes first, to outlive the clocks.
  uint64_t clockBytes = 0;
  llvm::DenseMap<uint64_t, Flag> flags;
  GridClock published;
  std::array<RepeatedJoin, 3> joinOnRead, joinOnWrite;
  RepeatedJoin joinOnFence;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_GLOBALFLAGS_H
