//===- Share.cpp - One CTA's part of a tile -------------------------------===//

#include "Share.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace quartile;
using namespace quartile::cost;

Share::Share(const Target &target, const Product &product, Sides sides,
             unsigned parts)
    : bits(target.mma.hasBlockScales ? *llvm::max_element(product.bits) : 16),
      accumulators(std::ssize(product.bits) - 1) {
  std::array<FactorShare, 2> factors = {{{.axis = 0}, {.axis = 1}}};
  double scaleBytes = 1.0 / (product.hasMxScales ? mxBlock : 16);
  for (auto [index, stored] : llvm::enumerate(product.bits)) {
    FactorShare &factor = factors[index > 0];
    factor.count += 1;
    factor.decoded += stored < bits;
    factor.isScaled |= stored < 16;
    factor.rowBytes += stored / 8.0 + (stored < 16 ? scaleBytes : 0);
  }

  unsigned divided = chooseDividedAxis(sides);
  for (FactorShare &factor : factors) {
    factor.own = sides[factor.axis] / (factor.axis == divided ? parts : 1);
    factor.fetched = static_cast<double>(sides[factor.axis]) / parts;
  }
  auto getSide = [&](const FactorShare &factor) -> DotSide {
    return {.extent = static_cast<int64_t>(llvm::PowerOf2Ceil(factor.own)),
            .used = factor.own,
            .isDecoded = factor.decoded > 0,
            .sharers = accumulators / factor.count};
  };
  isPair = parts == 2 && canPair(target.mma, sides, divided);
  bool isTransposed = isPair
                          ? divided == 1
                          : isBetterTransposed(target.mma, getSide(factors[0]),
                                               getSide(factors[1]));
  lhs = factors[isTransposed];
  rhs = factors[!isTransposed];

  Sides least = getLeastSides(target.mma, isPair);
  lhs.held = lhs.multiplied = std::max(getSide(lhs).extent, least[0]);
  rhs.held = std::max(getSide(rhs).extent, least[1]) >> isPair;
  rhs.multiplied = std::max(rhs.own, least[1]);
  isLhsInRegisters = target.mma.takesLhsFromRegisters && lhs.decoded > 0;
  mayPermute = isLhsInRegisters && !product.orderedSplits;
}

int64_t Share::countStagedRows() const {
  return rhs.held * rhs.decoded +
         (isLhsInRegisters ? 0 : lhs.held * lhs.decoded);
}

int64_t Share::countCopiedRows() const {
  bool copies =
      mayPermute && isWorthCopying({lhs.held, rhs.held}, /*hasRoom=*/true);
  return copies ? rhs.held * (rhs.count - rhs.decoded) : 0;
}

uint64_t cost::countTiles(const Product &product, Sides sides) {
  uint64_t total = 0;
  for (const Extent &extent : product.extents) {
    uint64_t each = llvm::SaturatingMultiply<uint64_t>(
        llvm::divideCeil(extent.sides[0], sides[0]),
        llvm::divideCeil(extent.sides[1], sides[1]));
    total = llvm::SaturatingMultiplyAdd<uint64_t>(each, extent.copies, total);
  }
  return total;
}

int64_t cost::getLongestExtent(const Product &product, unsigned axis) {
  int64_t longest = 0;
  for (const Extent &extent : product.extents)
    longest = std::max(longest, extent.sides[axis]);
  return longest;
}
