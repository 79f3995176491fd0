//===- Roofline.h - What published rates allow ------------------*- C++ -*-===//

#ifndef QUARTILE_COST_ROOFLINE_H
#define QUARTILE_COST_ROOFLINE_H

#include "quartile/Target/Target.h"

namespace quartile::cost {

/// What a whole launch asks of a GPU.
struct Demand {
  double dramBytes;
  /// What threads, TMA and MMAs read and write.
  double sharedBytes;
  /// Of the tensor cores of all SMs together.
  double tensorCycles;
  /// How many SMs work, on average.
  double busySms;
};

/// The seconds that each resource needs at its peak rate.
struct Roofline {
  double dram;
  double sharedMemory;
  double tensorCores;

  Roofline(const Rates &rates, const Demand &demand);
};

} // namespace quartile::cost

#endif // QUARTILE_COST_ROOFLINE_H
