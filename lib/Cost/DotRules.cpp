//===- DotRules.cpp - How a dot is laid on the tensor cores ---------------===//

#include "quartile/Cost/DotRules.h"

#include "quartile/Target/Descriptors.h"

using namespace quartile;
using namespace quartile::cost;

unsigned cost::chooseDividedAxis(Sides sides, bool prefersColumns) {
  return sides[0] == sides[1] ? prefersColumns : sides[1] > sides[0];
}

bool cost::canPair(const MmaTraits &mma, Sides sides, unsigned axis) {
  return mma.hasPairs && sides[axis] >= 2 * int64_t{mma.leastRows} &&
         sides[1 - axis] > 1 && sides[1 - axis] <= maxMmaColumns;
}

bool cost::isBetterTransposed(const MmaTraits &mma, DotSide rows,
                              DotSide columns) {
  Sides least = getLeastSides(mma, /*isPair=*/false);
  auto getArea = [&](DotSide m, DotSide n) {
    return std::max(m.extent, least[0]) * std::max(n.used, least[1]);
  };
  int64_t saved = getArea(rows, columns) - getArea(columns, rows);
  if (saved != 0 || !mma.takesLhsFromRegisters)
    return saved > 0;

  // The left factor is decoded in the compute warps and skips shared memory, so
  // it should be the one with more to decode. Dots that share a factor share
  // that work.
  auto getDecodedRows = [](DotSide side) {
    return side.isDecoded ? side.extent / side.sharers : 0;
  };
  return getDecodedRows(columns) > getDecodedRows(rows);
}

Sides cost::getLeastSides(const MmaTraits &mma, bool isPair) {
  // Each CTA of a pair supplies half of the columns.
  return {mma.leastRows, mma.leastColumns << isPair};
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
