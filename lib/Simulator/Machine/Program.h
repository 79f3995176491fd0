//===- Program.h - A decoded kernel -----------------------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_PROGRAM_H
#define QUARTILE_SIMULATOR_MACHINE_PROGRAM_H

#include "Machine/Registers.h"
#include "Machine/Target.h"
#include "quartile/Simulator/Simulator.h"

#include "llvm/ADT/SmallVector.h"

namespace quartile::sim {

class Warp;

/// Carries out an instruction for the given lanes of a warp.
using Action = std::function<void(Warp &, LaneMask)>;

struct Instruction {
  /// What must hold of the executing lanes before the action runs.
  enum class Convergence : uint8_t {
    None,
    /// All the lanes named by `memberMask` have come here.
    Members,
    /// The whole warp has.
    Warp,
  };

  Action action;
  std::optional<Predicate> guard;
  std::string guardName;
  Convergence convergence = Convergence::None;
  Reg memberMask;

  /// Indices into `Program::labels`.
  llvm::SmallVector<unsigned, 1> targets;
  /// Lanes that execute it do not go on to the next instruction.
  bool endsBlock = false;
  bool isBranchTarget = false;
  /// The position in a reverse post-order of the control flow.
  unsigned order = 0;
  /// If it starts a basic block, the number of instructions in that.
  unsigned blockLength = 0;
  bool forbidsUnrolling = false;

  std::vector<Reg> reads;
  std::vector<Reg> writes;

  std::string opcode;
  unsigned line = 0;
  /// `file:line` from `.loc`, or empty.
  std::string source;

  /// Its line in the source, or else in the PTX.
  std::string getLine() const {
    return source.empty() ? format("PTX line {0}", line) : source;
  }
  /// Its lines and its opcode.
  std::string describe() const {
    return format("PTX line {0}{1}: {2}", line,
                  source.empty() ? "" : " (" + source + ")", opcode);
  }
};

/// A register that has its value before the first instruction.
struct Preset {
  Reg reg;
  std::function<uint64_t(const Warp &, unsigned lane)> value;
  bool variesByLane = false;
};

/// The parameters and the module's variables, laid out as one block each.
struct StaticData {
  static constexpr unsigned alignment = 4096;

  std::vector<uint8_t> bytes;
  /// Offsets of 64-bit words that hold an offset and need the block's address.
  std::vector<uint64_t> relocations;
};

struct Program {
  /// Shared memory below this offset belongs to the system.
  static constexpr unsigned sharedBase = 1024;

  std::string name;
  /// The whole module.
  std::string text;
  Target target;
  std::vector<Instruction> instructions;
  /// The index of the instruction at each label.
  std::vector<unsigned> labels;

  unsigned slotCount = 0;
  std::vector<Preset> presets;

  std::vector<Parameter> parameters;
  std::vector<unsigned> parameterOffsets;
  unsigned parameterBytes = 0;
  StaticData data;
  unsigned localBytes = 0;
  unsigned dynamicSharedOffset = sharedBase;

  std::optional<Dim3> requiredThreads;
  std::optional<Dim3> maxThreads;
  std::optional<Dim3> requiredCluster;
  std::optional<unsigned> maxRegisters;
  /// It has `griddepcontrol.wait`, so it may start before earlier grids end.
  bool waitsForEarlierGrids = false;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_PROGRAM_H
