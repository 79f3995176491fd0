//===- DotRules.cpp - How a dot is laid on the tensor cores ---------------===//

#include "quartile/Cost/DotRules.h"

#include "llvm/Support/MathExtras.h"

#include "quartile/Target/Descriptors.h"

using namespace quartile;
using namespace quartile::cost;

unsigned cost::chooseDividedAxis(Sides sides, bool prefersColumns) {
  return sides[0] == sides[1] ? prefersColumns : sides[1] > sides[0];
}

bool cost::canPair(const MmaTraits &mma, Sides sides, unsigned axis,
                   unsigned parts) {
  return mma.hasPairs && sides[axis] >= parts * int64_t{mma.leastRows} &&
         sides[1 - axis] > 1 && sides[1 - axis] <= maxMmaColumns;
}

bool cost::isBetterTransposed(const MmaTraits &mma, DotSide rows,
                              DotSide columns) {
  Sides least = getLeastSides(mma, /*isPair=*/false);
  auto getArea = [&](DotSide m, DotSide n) {
    return std::max(m.extent, least[0]) * std::max(n.used, least[1]);
  };
  int64_t saved = getArea(rows, columns) - getArea(columns, rows);
  if (saved != 0)
    return saved > 0;
  if (mma.needsFactorsInRegisters)
    return columns.isDecoded && !rows.isDecoded;

  // The left factor skips shared memory once it is decoded, so it should be the
  // one with more to decode. Dots that share a factor share that work.
  auto getDecodedRows = [](DotSide side) {
    return side.isDecoded ? side.extent / side.sharers : 0;
  };
  return getDecodedRows(columns) > getDecodedRows(rows);
}

Sides cost::getLeastSides(const MmaTraits &mma, bool isPair) {
  // Each CTA of a pair supplies half of the columns.
  return {mma.leastRows, mma.leastColumns << isPair};
}

int64_t cost::chooseTensorSpan(int64_t depth, int64_t rows, int64_t sums) {
  // Each slot costs a wait. A cell holds a sum or two elements, and there
  // should be room for two slots of everything.
  constexpr int64_t shortest = 64;
  int64_t span = std::min(depth, longestSpan);
  while (span > shortest && rows * span + 2 * sums > wholeSmSums)
    span /= 2;
  return span;
}

bool cost::isWorthCopying(Sides sides, bool hasRoom) {
  return (hasRoom ? 2 : 4) * sides[1] <= sides[0];
}

unsigned cost::countDecoderSets(const MmaTraits &mma, Sides sides,
                                int64_t accumulators) {
  // Four warpgroups hide each other's waits, and have registers for few sums.
  constexpr int64_t warpgroups = 4, mostColumns = 64;
  if (sides[1] * accumulators > mostColumns)
    return 1;
  return std::max<int64_t>(warpgroups * mma.leastRows / sides[0], 1);
}

unsigned cost::chooseTeams(unsigned sets, unsigned residents, int64_t slices) {
  // With two slices, a team decodes one while the other is multiplied.
  return std::max<int64_t>(std::min<int64_t>(sets / residents, slices / 2), 1);
}

std::array<int32_t, 4> cost::chooseCuts(Sides sides, Sides work) {
  std::array<int32_t, 4> cuts = {};
  for (int32_t &side : cuts) {
    side = sides[0] <= 16 || sides[1] * work[1] > sides[0] * work[0];
    sides[side] /= 2;
  }
  return cuts;
}

Sides cost::divideAmongWarps(Sides sides, std::array<int32_t, 4> cuts,
                             int64_t warps) {
  constexpr Sides least = {16, 8};
  for (int32_t side : llvm::ArrayRef(cuts).take_front(llvm::Log2_64(warps))) {
    side ^= sides[side] <= least[side];
    sides[side] = std::max(sides[side] / 2, least[side]);
  }
  return sides;
}

int64_t cost::countShares(Sides sides, Sides work, int64_t units,
                          unsigned warps) {
  // Warps that divide one side repeat the work on the other's factor. Shares
  // repeat nothing, but each has sums of its own, to be added at the end.
  constexpr int64_t ampleSums = int64_t{32} * 32;
  int64_t shares = 1;
  auto repeatsMuch = [&] {
    auto [rows, columns] =
        divideAmongWarps(sides, chooseCuts(sides, work), warps / shares);
    if (rows * columns * (warps / shares) > sides[0] * sides[1])
      return true;
    // A left factor that is decoded should be so by one warp only.
    return work[0] > work[1] ? columns < sides[1] && rows * columns <= ampleSums
                             : rows * columns < ampleSums;
  };
  while (2 * shares <= std::min<int64_t>(units, warps) && repeatsMuch())
    shares *= 2;
  return shares;
}
