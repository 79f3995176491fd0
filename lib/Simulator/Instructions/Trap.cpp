//===- Trap.cpp - Say why a kernel traps ----------------------------------===//
//
// A comment after the instruction is its reason. Without one, the report gives
// the condition that leads there, as far as the text shows it.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Instructions.h"

namespace quartile::sim {
namespace {

/// A guarded instruction, and whether the guard holds on the way to a trap.
struct Decision {
  const Instruction *instruction;
  bool isTaken;
};

/// The ways into each instruction.
using Entries = std::vector<llvm::SmallVector<Decision, 1>>;

Entries findEntries(const Program &program) {
  Entries entries(program.instructions.size() + 1);
  for (auto [pc, instruction] : llvm::enumerate(program.instructions)) {
    for (unsigned label : instruction.targets)
      entries[program.labels[label]].push_back({&instruction, true});
    if (!instruction.endsBlock || instruction.guard)
      entries[pc + 1].push_back({&instruction, false});
  }
  return entries;
}

/// The last decision before `pc`, if there is only one way from it to there.
std::optional<Decision> findDecision(const Program &program, size_t pc) {
  if (program.instructions[pc].guard)
    return Decision{&program.instructions[pc], true};
  Entries entries = findEntries(program);
  while (pc != 0 && entries[pc].size() == 1) {
    Decision entry = entries[pc].front();
    if (entry.instruction->endsBlock && entry.instruction->guard)
      return entry;
    pc = entry.instruction - program.instructions.data();
  }
  return std::nullopt;
}

const Instruction *findOnlyWriter(const Program &program, Reg reg) {
  auto writers = llvm::make_filter_range(
      program.instructions, [&](const Instruction &instruction) {
        return llvm::any_of(instruction.writes, [&](Reg written) {
          return written.slot == reg.slot;
        });
      });
  return llvm::hasSingleElement(writers) ? &*writers.begin() : nullptr;
}

std::string describeCondition(const Program &program, size_t pc) {
  std::optional<Decision> decision = findDecision(program, pc);
  if (!decision)
    return "";
  const Instruction &guarded = *decision->instruction;
  std::string text =
      format("\n  because {0} is {1} at {2}", guarded.guardName,
             decision->isTaken != guarded.guard->negated, guarded.describe());
  if (const Instruction *writer = findOnlyWriter(program, guarded.guard->reg))
    text +=
        format("\n  {0} is set at {1}", guarded.guardName, writer->describe());
  return text;
}

Action decodeTrap(Decoder &decoder) {
  decoder.instruction.endsBlock = true;
  return [reason = decoder.getComment()](Warp &warp, LaneMask lanes) {
    if (!reason.empty())
      fail(Check::Trap, "lane {0} traps: {1}", firstLane(lanes), reason);
    fail(Check::Trap, "lane {0} traps, and the PTX gives no reason{1}",
         firstLane(lanes),
         describeCondition(warp.cluster.grid.program, warp.getSite().pc));
  };
}

} // namespace

void addTrapOpcodes(OpcodeTable &table) {
  table["trap"] = table["brkpt"] = decodeTrap;
}

} // namespace quartile::sim
