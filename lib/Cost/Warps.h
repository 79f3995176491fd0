//===- Warps.h - Products that each warp computes by itself -----*- C++ -*-===//

#ifndef QUARTILE_COST_WARPS_H
#define QUARTILE_COST_WARPS_H

#include "Share.h"

namespace quartile::cost {

/// What the passes will make of a schedule for `mma.sync`.
struct WarpCta {
  WarpCta(const Target &target, const Product &product, const Share &share,
          const Schedule &schedule);

  /// The warps that divide each step along K, and the tile of each warp.
  int64_t shares = 1;
  Sides own = {};
  /// Of each thread.
  int64_t sums = 0;
  double slotBytes = 0;
  int64_t slots = 0;
  /// Whether the residents have the registers and threads that they need.
  bool fitsRegisters = false;
};

double estimateWarps(const Target &target, unsigned multiprocessors,
                     const Product &product, const Schedule &schedule,
                     const Constants &constants);

} // namespace quartile::cost

#endif // QUARTILE_COST_WARPS_H
