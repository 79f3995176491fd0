//===- Clock.h - The simulator's clock, for Python --------------*- C++ -*-===//

#ifndef QUARTILE_PYTHON_SIMULATOR_CLOCK_H
#define QUARTILE_PYTHON_SIMULATOR_CLOCK_H

#include "quartile/Simulator/Clock.h"

#include <pybind11/pybind11.h>

namespace quartile::sim {

/// `None` for no recording.
pybind11::object wrapRecording(std::shared_ptr<const Recording> recording);

void bindClock(pybind11::module_ &module);

} // namespace quartile::sim

#endif // QUARTILE_PYTHON_SIMULATOR_CLOCK_H
