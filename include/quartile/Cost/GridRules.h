//===- GridRules.h - How programs are laid on the SMs -----------*- C++ -*-===//
//
// The passes and the launcher apply these decisions, and the estimate asks for
// the same ones. They are inline, as they run at every launch.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_COST_GRIDRULES_H
#define QUARTILE_COST_GRIDRULES_H

#include <algorithm>
#include <cstdint>

namespace quartile::cost {

/// For a kernel that has no estimate: a split is worth its exchange if it has
/// this much of K.
inline constexpr int64_t leastSplitDepth = 1024;

/// The most CTAs that a cluster has on any target.
inline constexpr int64_t mostSplits = 8;

/// With ordered sums, splits start at multiples of this much of K.
inline constexpr int64_t orderedSplitDepth = 512;

/// The exchange of this many sums fits where the operands were.
inline constexpr int64_t mostSplitSums = int64_t{128} * 256;

/// How many clusters of `size` CTAs run at once, with `residents` on each SM. A
/// cluster lies within one group of SMs, so large ones leave some unused.
constexpr unsigned countClusters(unsigned size, unsigned multiprocessors,
                                 unsigned residents = 1) {
  if (size <= 2)
    return multiprocessors * residents / size;
  // These groups give the driver's counts on an H200. Its other eight SMs take
  // only pairs.
  if (multiprocessors == 132)
    return 2 * (18 * residents / size) + 5 * (16 * residents / size) +
           8 * residents / size;
  return multiprocessors * residents * (size <= 4 ? 9 : 8) / 10 / size;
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
  while (splits < most && programs > 0 &&
         !takesSeveralWaves(programs, (splits + 1) * size, multiprocessors))
    ++splits;
  return splits;
}

/// How many CTAs the busiest SM runs in all.
constexpr uint64_t countTurns(uint64_t programs, unsigned size,
                              unsigned residents, unsigned multiprocessors) {
  uint64_t clusters =
      std::max(countClusters(size, multiprocessors, residents), 1u);
  uint64_t late = programs % clusters;
  return programs / clusters * residents +
         (late * residents + clusters - 1) / clusters;
}

/// Whether `splits` may repay their exchange. They do not in a later wave of
/// lone CTAs, and many of them leave too few warps in a last, partial wave.
constexpr bool maySpread(uint64_t turns, unsigned splits, unsigned residents) {
  if (residents == 1)
    return splits == 1 || turns == 1;
  return turns == residents || (turns > residents && splits <= 2);
}

/// How a grid of programs is spread over the SMs.
struct Spread {
  unsigned splits = 1;
  unsigned residents = 1;
};

/// For a kernel that has no estimate, and whose K is `length` times the least
/// depth of a split. Small CTAs that share SMs fill them evenly at any count.
constexpr Spread chooseSpread(uint64_t programs, int64_t length,
                              unsigned mostResidents,
                              unsigned multiprocessors) {
  // Beside that depth, this is about how long a wave takes to start and end,
  // and the first further split and each later one to add their sums.
  constexpr double wave = 1, exchange = 0.2, further = 0.05;
  auto getTime = [&](Spread spread) {
    auto [splits, residents] = spread;
    uint64_t turns = countTurns(programs, splits, residents, multiprocessors);
    uint64_t waves = (turns + residents - 1) / residents;
    return 1.0 * turns * length / splits + waves * wave +
           (splits > 1 ? exchange + (splits - 2) * further : 0);
  };
  Spread best;
  double least = getTime(best);
  for (unsigned residents = 1; residents <= mostResidents; ++residents) {
    for (unsigned splits = 1; splits <= std::min(length, mostSplits);
         ++splits) {
      if (!maySpread(countTurns(programs, splits, residents, multiprocessors),
                     splits, residents))
        continue;
      Spread spread = {splits, residents};
      if (double time = getTime(spread); time < least) {
        best = spread;
        least = time;
      }
    }
  }
  return best;
}

} // namespace quartile::cost

#endif // QUARTILE_COST_GRIDRULES_H
