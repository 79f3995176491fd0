//===- Mixed.h - Products of which threads decode one side ------*- C++ -*-===//

#ifndef QUARTILE_COST_MIXED_H
#define QUARTILE_COST_MIXED_H

#include "Share.h"

namespace quartile::cost {

/// What the passes will make of a CTA's warps and shared memory.
struct MixedCta {
  MixedCta(const Target &target, const Share &share, const Schedule &schedule,
           bool isOrdered);

  unsigned teams = 1;
  /// Those of all teams.
  int64_t warpgroups;
  double slotBytes;
  int64_t slots;
  bool storesAsync;
};

double estimateMixed(const Target &target, unsigned multiprocessors,
                     const Product &product, const Schedule &schedule,
                     const Constants &constants);

} // namespace quartile::cost

#endif // QUARTILE_COST_MIXED_H
