//===- GridRules.h - How programs are laid on the SMs -----------*- C++ -*-===//
//
// The passes and the launcher apply these decisions, and the estimate asks for
// the same ones. They are inline, as they run at every launch.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_COST_GRIDRULES_H
#define QUARTILE_COST_GRIDRULES_H

#include <cstdint>

namespace quartile::cost {

/// For a kernel that has no estimate: a split is worth its exchange if it has
/// this much of K.
inline constexpr int64_t leastSplitDepth = 1024;

/// With ordered sums, splits start at multiples of this much of K.
inline constexpr int64_t orderedSplitDepth = 512;

/// The exchange of this many sums fits where the operands were.
inline constexpr int64_t mostSplitSums = int64_t{128} * 256;

/// How many clusters of `size` CTAs run at once. A cluster lies within one
/// group of SMs, so large ones leave some unused.
constexpr unsigned countClusters(unsigned size, unsigned multiprocessors) {
  unsigned tenths = size <= 2 ? 10 : size == 4 ? 9 : 8;
  return multiprocessors * tenths / 10 / size;
}

/// Whether some programs must wait for others to end. Only then does
/// persistence gain anything.
constexpr bool takesSeveralWaves(uint64_t programs, unsigned size,
                                 unsigned multiprocessors) {
  return programs > countClusters(size, multiprocessors);
}

/// The most splits, up to `most`, with which all programs still run at once.
constexpr unsigned countSplits(uint64_t programs, unsigned size, int64_t most,
                               unsigned multiprocessors) {
  unsigned splits = 1;
  while (int64_t{2} * splits <= most && programs > 0 &&
         !takesSeveralWaves(programs, 2 * splits * size, multiprocessors))
    splits *= 2;
  return splits;
}

} // namespace quartile::cost

#endif // QUARTILE_COST_GRIDRULES_H
