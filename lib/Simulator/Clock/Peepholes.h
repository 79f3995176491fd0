//===- Peepholes.h - What ptxas drops, hoists and merges --------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_PEEPHOLES_H
#define QUARTILE_SIMULATOR_CLOCK_PEEPHOLES_H

#include "Clock/DataFlow.h"
#include "Clock/Operation.h"

namespace quartile::sim {

/// The cost of each instruction among the others. One that leaves no machine
/// instruction where it stands is free.
std::vector<Operation> selectOperations(const DataFlow &flow, const Gpu &gpu);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_PEEPHOLES_H
