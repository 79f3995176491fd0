//===- Share.cpp - One CTA's part of a tile -------------------------------===//

#include "Share.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace quartile;
using namespace quartile::cost;

static unsigned getMmaBits(const Target &target, const Product &product) {
  return target.mma.hasBlockScales ||
                 (product.multipliesFp8 && target.mma.hasFp8)
             ? *llvm::max_element(product.bits)
             : 16;
}

Share::Share(const Target &target, const Product &product, Sides sides,
             unsigned parts)
    : bits(getMmaBits(target, product)),
      accumulators(std::ssize(product.bits) - 1) {
  std::array<FactorShare, 2> factors = {{{.axis = 0}, {.axis = 1}}};
  double scaleBytes = 1.0 / (product.hasMxScales ? mxBlock : 16);
  for (auto [index, stored] : llvm::enumerate(product.bits)) {
    FactorShare &factor = factors[index > 0];
    factor.count += 1;
    factor.decoded +=
        stored < bits && !(target.mma.hasBlockScales && bits == 8);
    factor.isScaled |= stored < 16;
    factor.rowBytes += stored / 8.0 + (stored < 16 ? scaleBytes : 0);
  }

  unsigned divided =
      chooseDividedAxis(sides, target.mma.takesLhsFromTensorMemory &&
                                   factors[1].decoded && !factors[0].decoded);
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
  isPair = parts > 1 && canPair(target.mma, sides, divided, parts) &&
           llvm::isPowerOf2_64(sides[divided]);
  bool isTransposed = isPair
                          ? divided == 1
                          : isBetterTransposed(target.mma, getSide(factors[0]),
                                               getSide(factors[1]));
  lhs = factors[isTransposed];
  rhs = factors[!isTransposed];

  Sides least = getLeastSides(target.mma, isPair);
  lhs.held = lhs.multiplied = std::max(getSide(lhs).extent, least[0]);
  rhs.held = std::max(getSide(rhs).extent, least[1]) >> isPair;
  rhs.multiplied = target.mma.hasOneIssuer ? llvm::alignTo(rhs.own, least[1])
                                           : std::max(rhs.own, least[1]);
  isLhsInRegisters = target.mma.takesLhsFromRegisters && lhs.decoded > 0;
  mayPermute = isLhsInRegisters && !product.orderedSplits && !product.isPacked;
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

bool cost::isMixed(const Target &target, const Product &product) {
  unsigned bits = getMmaBits(target, product);
  return target.mma.takesLhsFromRegisters && !product.hasPartialSums &&
         (product.bits[0] < bits) != (product.bits[1] < bits);
}

double cost::overlap(double exponent, std::initializer_list<double> times) {
  // Powers of the times themselves could overflow.
  double longest = std::max(times), sum = 0;
  if (longest == 0)
    return 0;
  for (double time : times)
    sum += std::pow(time / longest, exponent);
  return longest * std::pow(sum, 1 / exponent);
}

double cost::countMissingBoxRows(const Product &product,
                                 const Schedule &schedule,
                                 const FactorShare &factor, double waves) {
  constexpr double widestBoxBytes = 128;
  int64_t side = schedule.sides[factor.axis];
  double missing = 0;
  for (const Extent &extent : product.extents) {
    int64_t rows = extent.sides[factor.axis];
    int64_t lacking = (side - rows % side) % side;
    missing += lacking / std::min<double>(waves, llvm::divideCeil(rows, side));
  }
  return missing / (product.extents.size() * schedule.parts) * factor.rowBytes /
         widestBoxBytes;
}

Traffic cost::countTraffic(const Product &product, const Share &share,
                           const Schedule &schedule, double dramRereads) {
  Traffic traffic;
  for (const Extent &extent : product.extents) {
    double copies = extent.copies;
    auto getBytes = [&](const FactorShare &factor) {
      return copies * extent.sides[factor.axis] * factor.rowBytes *
             product.depth;
    };
    auto countReaders = [&](const FactorShare &factor) -> double {
      unsigned across = 1 - factor.axis;
      return llvm::divideCeil(extent.sides[across], schedule.sides[across]);
    };
    for (const FactorShare &factor : {share.lhs, share.rhs}) {
      traffic.dram += getBytes(factor);
      traffic.l2 += getBytes(factor) * countReaders(factor);
    }
    const FactorShare &larger =
        getBytes(share.lhs) > getBytes(share.rhs) ? share.lhs : share.rhs;
    traffic.dram +=
        copies * extent.sides[0] * extent.sides[1] * resultBytes +
        getBytes(larger) * std::log2(countReaders(larger)) * dramRereads;
  }
  return traffic;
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
