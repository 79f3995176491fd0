//===- Pressure.h - How many values are live at once ------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_PRESSURE_H
#define QUARTILE_SIMULATOR_CLOCK_PRESSURE_H

#include "Clock/DataFlow.h"
#include "Clock/Operation.h"

#include <map>

namespace quartile::sim {

struct Pressures {
  /// The most words of a thread that are live at once, by each block's leader.
  std::map<unsigned, unsigned> byBlock;
  unsigned peak = 0;
};

Pressures measurePressure(const DataFlow &flow,
                          llvm::ArrayRef<Operation> operations);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_PRESSURE_H
