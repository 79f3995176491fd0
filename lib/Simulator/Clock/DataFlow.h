//===- DataFlow.h - Who writes and who reads each register ------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_CLOCK_DATAFLOW_H
#define QUARTILE_SIMULATOR_CLOCK_DATAFLOW_H

#include "Machine/Program.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace quartile::sim {

/// A register is known by its first slot.
class DataFlow {
public:
  explicit DataFlow(const Program &program);

  /// The instruction that writes a register, if there is only one and it has no
  /// guard.
  std::optional<unsigned> getOnlyWriter(Reg reg) const;

  /// Adds to `slots` what is computed from them by instructions that `passes`
  /// accepts, whatever their order.
  void spread(llvm::BitVector &slots,
              llvm::function_ref<bool(unsigned pc)> passes) const;

  /// A range of `Instruction::order`, with both ends.
  struct Loop {
    bool contains(unsigned order) const {
      return first <= order && order <= last;
    }

    unsigned first;
    unsigned last;
  };
  /// The longest first.
  std::vector<Loop> findLoops() const;

  const Program &program;
  /// The instructions, by slot.
  std::vector<llvm::SmallVector<unsigned, 1>> writers;
  std::vector<llvm::SmallVector<unsigned, 2>> readers;
  /// For each instruction, the first of its basic block.
  std::vector<unsigned> leaders;
  /// The registers in which the lanes of a warp may differ.
  llvm::BitVector varying;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_DATAFLOW_H
