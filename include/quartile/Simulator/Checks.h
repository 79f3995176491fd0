//===- Checks.h - The rules that the simulator enforces ---------*- C++ -*-===//
//
// Users name these in their programs, so a name never changes.
// docs/guides/simulator.md says what each one means.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_CHECKS_H
#define QUARTILE_SIMULATOR_CHECKS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace quartile::sim {

enum class Check : uint8_t {
  Ptx,
  Unsupported,
  OutOfBounds,
  Misaligned,
  Operand,
  Descriptor,
  TensorMap,
  Convergence,
  BarrierState,
  TensorMemoryAllocation,
  Trap,
  Deadlock,
  RunawayLoop,

  SharedRace,
  TensorMemoryRace,
  RegisterRace,
  ProxyFence,
  WgmmaFence,
  Poison,
  UniformOperand,
  ExpectTx,
  MBarrierOverwritten,
  CtaStarted,
  CtaExited,
  CopyAtExit,
  TensorMemoryLeak,
  TensorMemoryPermit,
  TensorMemoryUnallocated,
  TensorMemoryAlignment,
  ScaleCopies,
  Collector,
  GlobalRace,

  TensorMemoryLane,
  TensorMemoryBase,
  TensorMemoryColumn,
  Tcgen05Fence,
  LoadBeforeDealloc,
  PairAllocation,
  EveryProxyFence,
  LaneOrder,
  RelaxedOrder,
  MissedPhase,
  MBarrierReuse,
  WgmmaOperands,
  QuietExit,
  DependentLaunch,
  RepeatedStore,
};

struct CheckInfo {
  enum class Level : uint8_t {
    /// The simulator cannot go on past it.
    Fatal,
    Default,
    /// A rule of PTX that today's hardware forgives.
    Strict,
  };

  Check check;
  llvm::StringLiteral name;
  Level level;
};

/// In the order of `Check`.
llvm::ArrayRef<CheckInfo> getAllChecks();

/// The checks of one launch.
class Checks {
public:
  explicit Checks(bool strict = false);

  /// Has no effect on a fatal check.
  void waive(Check check);
  bool has(Check check) const { return bits & getBit(check); }

private:
  static uint64_t getBit(Check check) {
    return uint64_t(1) << static_cast<unsigned>(check);
  }

  uint64_t bits = 0;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CHECKS_H
