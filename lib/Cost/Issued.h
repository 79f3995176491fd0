//===- Issued.h - The time of MMAs that one thread issues -------*- C++ -*-===//

#ifndef QUARTILE_COST_ISSUED_H
#define QUARTILE_COST_ISSUED_H

#include "Share.h"

namespace quartile::cost {

/// What the passes will make of a schedule for `tcgen05.mma`.
struct IssuedCta {
  IssuedCta(const Target &target, const Product &product, const Share &share,
            const Schedule &schedule);

  /// What TMA brings in for a step along K.
  double receivedBytes = 0;
  int64_t slots = 0;
  /// The slots that threads fill in a step.
  int64_t decodedSlots = 0;
  /// The columns of tensor memory that a second set of accumulators lacks.
  int64_t lackingColumns = 0;
};

double estimateIssued(const Target &target, unsigned multiprocessors,
                      const Product &product, const Schedule &schedule,
                      const Constants &constants);

} // namespace quartile::cost

#endif // QUARTILE_COST_ISSUED_H
