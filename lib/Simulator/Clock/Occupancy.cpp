//===- Occupancy.cpp - How many CTAs share an SM --------------------------===//

#include "Clock/Occupancy.h"

#include "Clock/Peepholes.h"
#include "Machine/TensorMemory.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace quartile::sim {
namespace {

constexpr unsigned registersPerLane = 65536 / warpSize;
constexpr unsigned registerStep = 8;
constexpr unsigned maxRegisters = 255;
/// What ptxas needs beyond the values of the PTX.
constexpr unsigned spareRegisters = 12;

class Pressure {
public:
  Pressure(const DataFlow &flow, llvm::ArrayRef<Operation> operations);
  /// The most words that are live at once.
  unsigned findPeak();

private:
  /// Carries `live` from the end of a block to its start.
  void passBackwards(unsigned leader, llvm::BitVector &live);

  const DataFlow &flow;
  const Program &program;
  llvm::ArrayRef<Instruction> code;
  /// In halves of a word, by slot.
  std::vector<uint8_t> sizes;
  /// A value that is made for free from one other lives in that one's place.
  std::vector<unsigned> homes;
  unsigned peak = 0;
};

Pressure::Pressure(const DataFlow &flow, llvm::ArrayRef<Operation> operations)
    : flow(flow), program(flow.program), code(program.instructions),
      sizes(program.slotCount), homes(program.slotCount) {
  std::iota(homes.begin(), homes.end(), 0);
  for (auto [instruction, operation] : llvm::zip(code, operations)) {
    for (Reg reg : instruction.writes) {
      // Uniform values and predicates have files of their own.
      if (flow.varying[reg.slot] && reg.bits > 1)
        sizes[reg.slot] = llvm::divideCeil(reg.bits, 16);
      if (operation.isFree() && flow.getOnlyWriter(reg) &&
          instruction.reads.size() == 1 &&
          flow.getOnlyWriter(instruction.reads.front()))
        homes[reg.slot] = homes[instruction.reads.front().slot];
    }
  }
}

void Pressure::passBackwards(unsigned leader, llvm::BitVector &live) {
  unsigned size = 0;
  for (unsigned slot : live.set_bits())
    size += sizes[slot];
  for (const Instruction &instruction :
       llvm::reverse(code.slice(leader, code[leader].blockLength))) {
    // A wgmma adds to what another instruction has written.
    bool isWgmma = instruction.opcode.starts_with("wgmma");
    for (Reg reg : instruction.writes) {
      if (isWgmma &&
          flow.writers[reg.slot].front() < &instruction - code.data())
        continue;
      if (homes[reg.slot] == reg.slot && live[reg.slot]) {
        live.reset(reg.slot);
        size -= sizes[reg.slot];
      }
    }
    for (Reg reg : instruction.reads) {
      if (unsigned home = homes[reg.slot]; !live[home]) {
        live.set(home);
        size += sizes[home];
      }
    }
    peak = std::max(peak, size);
  }
}

unsigned Pressure::findPeak() {
  std::map<unsigned, llvm::BitVector> liveAtStart;
  for (auto [pc, instruction] : llvm::enumerate(code))
    if (instruction.blockLength)
      liveAtStart[pc].resize(program.slotCount);

  for (bool hasChanged = true; std::exchange(hasChanged, false);) {
    for (auto &[leader, known] : llvm::reverse(liveAtStart)) {
      unsigned end = leader + code[leader].blockLength;
      const Instruction &last = code[end - 1];
      llvm::BitVector live(program.slotCount);
      for (unsigned label : last.targets)
        live |= liveAtStart.at(program.labels[label]);
      if (!last.endsBlock || last.guard)
        live |= liveAtStart.at(end);
      passBackwards(leader, live);
      hasChanged |= live != known;
      known = std::move(live);
    }
  }
  return peak / 2;
}

} // namespace

unsigned estimateRegisters(const DataFlow &flow,
                           llvm::ArrayRef<Operation> operations,
                           unsigned warpsPerCta) {
  unsigned limit = std::min<unsigned>(
      flow.program.maxRegisters.value_or(maxRegisters),
      llvm::alignDown(registersPerLane /
                          llvm::alignTo(warpsPerCta, quarterCount),
                      registerStep));
  // A kernel whose warps trade registers is launched with all that it may have.
  if (llvm::any_of(flow.program.instructions, [](const Instruction &each) {
        return each.opcode.starts_with("setmaxnreg");
      }))
    return limit;
  return std::min(limit,
                  Pressure(flow, operations).findPeak() + spareRegisters);
}

unsigned countResidents(const Program &program, Footprint cta) {
  const Capacities &capacities = program.target.capacities;
  unsigned warpsByRegisters =
      registersPerLane / quarterCount /
      llvm::alignTo(std::max(cta.registers, 1U), registerStep) * quarterCount;
  uint64_t residents = std::min<uint64_t>(
      {capacities.warpsPerMultiprocessor / 2,
       std::min(capacities.warpsPerMultiprocessor, warpsByRegisters) /
           cta.warps,
       (capacities.sharedBytes + Program::sharedBase) / cta.sharedBytes,
       TensorMemory::columnCount / std::max(cta.tensorColumns, 1U)});
  return std::max<uint64_t>(residents, 1);
}

unsigned forecastResidents(const Program &program, unsigned warpsPerCta,
                           uint64_t dynamicSharedBytes) {
  Footprint cta{warpsPerCta, 0,
                program.dynamicSharedOffset + dynamicSharedBytes};
  if (countResidents(program, cta) == 1 ||
      llvm::any_of(program.instructions, [](const Instruction &each) {
        return each.opcode.starts_with("tcgen05");
      }))
    return 1;
  // Which instructions are free does not depend on the GPU's rates.
  DataFlow flow(program);
  cta.registers = estimateRegisters(
      flow, selectOperations(flow, {.mmaSyncFlops = 1}), warpsPerCta);
  return countResidents(program, cta);
}

} // namespace quartile::sim
