//===- SpecialRegisters.h - Registers such as %tid.x ------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_DECODE_SPECIALREGISTERS_H
#define QUARTILE_SIMULATOR_DECODE_SPECIALREGISTERS_H

#include "Machine/Program.h"

namespace quartile::sim {

/// How to fill the special register `name`, if it is constant for a thread.
std::optional<Preset> getSpecialRegister(llvm::StringRef name);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_DECODE_SPECIALREGISTERS_H
