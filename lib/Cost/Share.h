//===- Share.h - One CTA's part of a tile -----------------------*- C++ -*-===//

#ifndef QUARTILE_COST_SHARE_H
#define QUARTILE_COST_SHARE_H

#include "quartile/Cost/Estimate.h"

namespace quartile::cost {

/// The factors that span one side of a CTA's MMAs: `a`, or every `b`.
struct FactorShare {
  /// Of the product.
  unsigned axis;
  int64_t count = 0;
  /// How many of them the tensor cores cannot read as they are stored.
  int64_t decoded = 0;
  bool isScaled = false;
  /// Of one row of each, for an element of K. Scales are included.
  double rowBytes = 0;

  /// The rows whose results are kept.
  int64_t own = 0;
  /// The rows that the MMA multiplies, padding included.
  int64_t multiplied = 0;
  /// The rows in this CTA's shared memory.
  int64_t held = 0;
  /// The rows that it fetches. Of those that two CTAs need, each fetches half.
  double fetched = 0;
};

/// What the passes will make of a tile, by the rules of DotRules.h.
struct Share {
  Share(const Target &target, const Product &product, Sides sides,
        unsigned parts);

  /// As the MMA takes them, which may be transposed.
  FactorShare lhs;
  FactorShare rhs;
  /// Of the MMA's elements.
  unsigned bits;
  int64_t accumulators;
  bool isPair;
  bool isLhsInRegisters;
  bool mayPermute;

  int64_t countSums() const {
    return lhs.multiplied * rhs.multiplied * accumulators;
  }
  bool isDecoded() const { return lhs.decoded + rhs.decoded > 0; }

  /// The rows that threads decode into shared memory.
  int64_t countStagedRows() const;
  /// The rows that they only copy there, to permute K.
  int64_t countCopiedRows() const;
};

/// What the estimate for every kind of tensor core starts from.
struct Estimation {
  Estimation(const Target &target, const Product &product,
             const Schedule &schedule, const Constants &constants)
      : target(target), product(product), schedule(schedule),
        constants(constants),
        share(target, product, schedule.sides, schedule.parts) {}

  double toMicroseconds(double cycles) const {
    return 1e6 * cycles / target.rates.getCyclesPerSecond();
  }

  const Target &target;
  const Product &product;
  const Schedule &schedule;
  const Constants &constants;
  Share share;
};

/// Whether threads decode one side into the MMA's registers, and nothing else.
bool isMixed(const Target &target, const Product &product);

/// The time of work that runs at once, as a norm with this exponent.
double overlap(double exponent, std::initializer_list<double> times);

/// Results are taken to have 16 bits, and sums have 32.
inline constexpr double resultBytes = 2, sumBytes = 4;

/// The rows of 128 bytes that the slowest CTA lacks for an element of K, on
/// average: it has the tile at the edge in some of its `waves`.
double countMissingBoxRows(const Product &product, const Schedule &schedule,
                           const FactorShare &factor, double waves);

/// Bytes of a whole launch.
struct Traffic {
  double dram = 0;
  double l2 = 0;
};

Traffic countTraffic(const Product &product, const Share &share,
                     const Schedule &schedule, double dramRereads);

/// How many tiles of these sides cover the product.
uint64_t countTiles(const Product &product, Sides sides);

/// The most rows, or columns, that a result has.
int64_t getLongestExtent(const Product &product, unsigned axis);

/// The elements that share an MX scale.
inline constexpr int64_t mxBlock = 32;

} // namespace quartile::cost

#endif // QUARTILE_COST_SHARE_H
