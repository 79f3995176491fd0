//===- DotRules.h - How a dot is laid on the tensor cores -------*- C++ -*-===//
//
// The passes apply these decisions, and the estimate foresees a schedule by
// asking for the same ones.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_COST_DOTRULES_H
#define QUARTILE_COST_DOTRULES_H

#include "quartile/Target/Target.h"

#include <array>

namespace quartile::cost {

/// The rows and the columns of a product.
using Sides = std::array<int64_t, 2>;

/// This many sums fill an SM's registers or tensor memory.
inline constexpr int64_t wholeSmSums = int64_t{256} * 256;

/// The most of K that threads read, and stage, at one time.
inline constexpr int64_t longestSpan = 256;

/// The most that one slot holds of the factors that threads stage.
inline constexpr int64_t mostStagingSlotBytes = int64_t{32} * 1024;

/// Loads need this many slots to run ahead of their use.
inline constexpr int64_t leastSlots = 3;

/// The axis along which two CTAs divide a product.
unsigned chooseDividedAxis(Sides sides, bool prefersColumns = false);

/// Whether each two of the `parts` that divide `axis` can run one MMA together.
/// That axis then gives the MMA's rows.
bool canPair(const MmaTraits &mma, Sides sides, unsigned axis, unsigned parts);

/// One side of a dot, and the factor that spans it.
struct DotSide {
  int64_t extent;
  /// How much of the extent is more than padding.
  int64_t used;
  /// Whether threads compute the factor from narrower elements.
  bool isDecoded;
  /// How many dots share the factor.
  int64_t sharers;
};

/// Whether the columns of a dot should be the rows of its MMAs.
bool isBetterTransposed(const MmaTraits &mma, DotSide rows, DotSide columns);

/// The rows and columns to which an MMA's are padded.
Sides getLeastSides(const MmaTraits &mma, bool isPair);

/// How much of a step of `depth` threads decode into one slot of tensor memory,
/// if a CTA has this many `rows` of such factors, and `sums`.
int64_t chooseTensorSpan(int64_t depth, int64_t rows, int64_t sums);

/// Whether threads should copy a right factor that needs no decoding, so that
/// the left one can be decoded with K permuted. It could be read where TMA put
/// it, so it must be small: all the more if shared memory is short.
bool isWorthCopying(Sides sides, bool hasRoom);

/// How many sets of warpgroups an SM should have for `accumulators` with these
/// sides, if threads decode their left factors. A set is a resident or a team.
unsigned countDecoderSets(const MmaTraits &mma, Sides sides,
                          int64_t accumulators);

/// How many of those `sets` are teams of one CTA, whose trips have `slices`.
unsigned chooseTeams(unsigned sets, unsigned residents, int64_t slices);

/// How many times the work of reading an element it is to decode one.
inline constexpr int64_t decodingWork = 4;

/// Where warps multiply by themselves: the side that each doubling of their
/// number should halve. `work` is what a warp spends on an element of a factor.
std::array<int32_t, 4> chooseCuts(Sides sides, Sides work);

/// The tile of each of `warps` that make those `cuts`, where they can.
Sides divideAmongWarps(Sides sides, std::array<int32_t, 4> cuts, int64_t warps);

/// Into how many shares those `warps` should divide K, of which a step has
/// `units` that cannot be divided. It pays where the tile is too small for
/// them.
int64_t countShares(Sides sides, Sides work, int64_t units, unsigned warps);

/// Whether TMA should store this many sums, beside decoding threads.
inline bool isWorthStoringAsync(int64_t sums) {
  return sums >= int64_t{128} * 128;
}

} // namespace quartile::cost

#endif // QUARTILE_COST_DOTRULES_H
