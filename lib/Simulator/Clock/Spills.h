//===- Spills.h - Where ptxas moves registers to memory ---------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_SPILLS_H
#define QUARTILE_SIMULATOR_CLOCK_SPILLS_H

#include "Clock/DataFlow.h"
#include "Clock/Operation.h"

namespace quartile::sim {

/// Adds the stores and loads that ptxas reports to the operations near which
/// they are likely to be.
void placeSpills(const DataFlow &flow,
                 llvm::MutableArrayRef<Operation> operations, Spills spills);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_SPILLS_H
