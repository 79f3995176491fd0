//===- GridClock.h - A vector clock for a whole grid ------------*- C++ -*-===//
//
// It has a time for each agent of each cluster. A counter that every cluster
// adds to would make such clocks cost the square of the grid, so a clock is an
// immutable tree, and shares all that it can with those that it was made from.
// The clocks of a launch belong to one host thread.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_GRIDCLOCK_H
#define QUARTILE_SIMULATOR_MACHINE_GRIDCLOCK_H

#include "llvm/ADT/IntrusiveRefCntPtr.h"

#include <array>
#include <cstdint>
#include <vector>

namespace quartile::sim {

/// The threads for which an operation is atomic, or orders memory. `.sys`
/// counts as `.gpu`.
enum class Scope : uint8_t { Cta, Cluster, Gpu };

class GridClock {
public:
  GridClock() = default;
  /// Knows of one cluster, and has a time for each of its agents. `usedBytes`
  /// counts the memory of this clock, and of all that are made from it.
  GridClock(uint32_t cluster, std::vector<uint32_t> times, uint64_t &usedBytes);

  uint32_t get(uint32_t cluster, unsigned agent) const;
  void join(const GridClock &other) {
    if (other.root && other.root != root)
      root = root ? join(root, other.root) : other.root;
  }

  bool isEmpty() const { return !root; }
  /// Clocks that are not copies of each other may still be equal.
  bool isCopyOf(const GridClock &other) const { return root == other.root; }

private:
  struct Node;
  using Tree = llvm::IntrusiveRefCntPtr<const Node>;
  /// Only a leaf has times. It stands for one cluster.
  struct Node : llvm::RefCountedBase<Node> {
    Node(std::vector<Tree> children, std::vector<uint32_t> times,
         uint64_t &usedBytes);
    ~Node();
    uint64_t getMemorySize() const;
    /// Whether a join with `other` would add nothing.
    bool covers(const Node &other) const;

    const std::vector<Tree> children;
    const std::vector<uint32_t> times;
    uint64_t &usedBytes;
  };

  static Tree join(const Tree &a, const Tree &b);

  Tree root;
};

/// A clock for each `Scope`.
using ScopedClocks = std::array<GridClock, 3>;

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_GRIDCLOCK_H
