//===- DataFlow.cpp - Who writes and who reads each register --------------===//

#include "Clock/DataFlow.h"

namespace quartile::sim {

DataFlow::DataFlow(const Program &program)
    : program(program), writers(program.slotCount), readers(program.slotCount),
      varying(program.slotCount) {
  for (const Preset &preset : program.presets)
    varying[preset.reg.slot] = preset.variesByLane;

  for (auto [pc, instruction] : llvm::enumerate(program.instructions)) {
    leaders.push_back(instruction.blockLength ? pc : leaders.back());
    for (Reg reg : instruction.reads)
      readers[reg.slot].push_back(pc);
    // Fragments of matrices are the other source of differences.
    bool givesFragment =
        instruction.writes.size() > 1 &&
        instruction.convergence == Instruction::Convergence::Warp;
    for (Reg reg : instruction.writes) {
      writers[reg.slot].push_back(pc);
      if (givesFragment)
        varying.set(reg.slot);
    }
  }
  // Compilers shuffle a value to tell ptxas that it is uniform.
  spread(varying, [&](unsigned pc) {
    const Instruction &instruction = program.instructions[pc];
    return !instruction.opcode.starts_with("shfl.sync.idx") ||
           instruction.reads.size() > 1;
  });
}

std::optional<unsigned> DataFlow::getOnlyWriter(Reg reg) const {
  llvm::ArrayRef<unsigned> all = writers[reg.slot];
  if (all.size() != 1 || program.instructions[all.front()].guard)
    return std::nullopt;
  return all.front();
}

std::vector<DataFlow::Loop> DataFlow::findLoops() const {
  std::vector<Loop> loops;
  for (const Instruction &instruction : program.instructions)
    for (unsigned label : instruction.targets)
      if (unsigned head = program.instructions[program.labels[label]].order;
          head <= instruction.order)
        loops.push_back({head, instruction.order});
  std::ranges::sort(loops, std::greater(),
                    [](Loop loop) { return loop.last - loop.first; });
  return loops;
}

void DataFlow::spread(llvm::BitVector &slots,
                      llvm::function_ref<bool(unsigned)> passes) const {
  auto worklist = llvm::to_vector(slots.set_bits());
  llvm::BitVector isSeen(program.instructions.size());
  while (!worklist.empty()) {
    for (unsigned pc : readers[worklist.pop_back_val()]) {
      if (isSeen[pc] || !passes(pc))
        continue;
      isSeen.set(pc);
      for (Reg reg : program.instructions[pc].writes) {
        slots.set(reg.slot);
        worklist.push_back(reg.slot);
      }
    }
  }
}

} // namespace quartile::sim
