//===- Occupancy.h - How many CTAs share an SM ------------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_OCCUPANCY_H
#define QUARTILE_SIMULATOR_CLOCK_OCCUPANCY_H

#include "Clock/DataFlow.h"
#include "Clock/Operation.h"
#include "Machine/Recording.h"

namespace quartile::sim {

/// About how many registers ptxas gives a thread, from the values that are live
/// at once.
unsigned estimateRegisters(const DataFlow &flow,
                           llvm::ArrayRef<Operation> operations,
                           unsigned warpsPerCta);

/// At least one.
unsigned countResidents(const Recording &recording, unsigned registers);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_OCCUPANCY_H
