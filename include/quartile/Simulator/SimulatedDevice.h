//===- SimulatedDevice.h - The simulator as a device ------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_SIMULATEDDEVICE_H
#define QUARTILE_SIMULATOR_SIMULATEDDEVICE_H

#include "quartile/Runtime/Device.h"
#include "quartile/Simulator/Simulator.h"

namespace quartile::sim {

/// Makes a device that loads PTX and runs it. `configure` is called on the
/// launching thread, and may set the checks, limits and a console.
std::unique_ptr<Device>
createSimulatedDevice(std::function<void(LaunchOptions &)> configure);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_SIMULATEDDEVICE_H
