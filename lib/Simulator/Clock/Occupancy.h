//===- Occupancy.h - How many CTAs share an SM ------------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_OCCUPANCY_H
#define QUARTILE_SIMULATOR_CLOCK_OCCUPANCY_H

#include "Clock/DataFlow.h"
#include "Clock/Operation.h"

namespace quartile::sim {

/// About how many registers ptxas gives a thread, from the values that are live
/// at once.
unsigned estimateRegisters(const DataFlow &flow,
                           llvm::ArrayRef<Operation> operations,
                           unsigned warpsPerCta);

/// Whether ptxas may have to spill.
bool isShortOfRegisters(const Program &program, unsigned warpsPerCta);

/// What one CTA takes of an SM.
struct Footprint {
  unsigned warps = 1;
  /// Of a thread.
  unsigned registers = 0;
  /// With what the system keeps.
  uint64_t sharedBytes = 0;
  unsigned tensorColumns = 0;
};

/// At least one.
unsigned countResidents(const Program &program, Footprint cta);

/// The same before anything has run, as a driver would tell a launcher. A
/// kernel that uses tensor memory gets one.
unsigned forecastResidents(const Program &program, unsigned warpsPerCta,
                           uint64_t dynamicSharedBytes);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_OCCUPANCY_H
