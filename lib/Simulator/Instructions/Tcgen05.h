//===- Tcgen05.h - Helpers for the tcgen05 instructions ---------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_INSTRUCTIONS_TCGEN05_H
#define QUARTILE_SIMULATOR_INSTRUCTIONS_TCGEN05_H

#include "Instructions/Instructions.h"

namespace quartile::sim {

/// Takes an operand such as `[%r1 + 4]`.
inline Address takeTensorAddress(Decoder &decoder) {
  return decoder.address(Space::Global);
}

/// Numbers an access to tensor memory, which may be checked for the fences of
/// tcgen05.
Accessor issueTensorAccess(Warp &warp, Engine engine, unsigned lane = 0);

/// The CTAs that an instruction of `ctaGroup` works on, the even one first.
llvm::SmallVector<Cta *, 2> getCtaGroup(Warp &warp, unsigned ctaGroup);

/// Puts an operation of one thread into the tensor pipe, which works in order.
void issueToPipe(Warp &warp, unsigned lane,
                 std::function<void(const Accessor &)> operation);

/// The same accessor for shared memory, where the fences do not apply.
inline Accessor forSharedMemory(Accessor accessor) {
  accessor.tensorClock = nullptr;
  return accessor;
}

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_INSTRUCTIONS_TCGEN05_H
