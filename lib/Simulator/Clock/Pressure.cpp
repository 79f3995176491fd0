//===- Pressure.cpp - How many values are live at once --------------------===//

#include "Clock/Pressure.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace quartile::sim {
namespace {

class Pressure {
public:
  Pressure(const DataFlow &flow, llvm::ArrayRef<Operation> operations);
  Pressures measure();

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
  Pressures found;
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
  unsigned &most = found.byBlock[leader];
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
    most = std::max(most, size / 2);
  }
}

Pressures Pressure::measure() {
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
  for (auto [leader, words] : found.byBlock)
    found.peak = std::max(found.peak, words);
  return std::move(found);
}

} // namespace

Pressures measurePressure(const DataFlow &flow,
                          llvm::ArrayRef<Operation> operations) {
  return Pressure(flow, operations).measure();
}

} // namespace quartile::sim
