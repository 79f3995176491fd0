//===- Occupancy.cpp - How many CTAs share an SM --------------------------===//

#include "Clock/Occupancy.h"

#include "Clock/Peepholes.h"
#include "Clock/Pressure.h"
#include "Machine/TensorMemory.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace quartile::sim {
namespace {

constexpr unsigned registersPerLane = 65536 / warpSize;
constexpr unsigned registerStep = 8;
constexpr unsigned maxRegisters = 255;
/// What ptxas needs beyond the values of the PTX.
constexpr unsigned spareRegisters = 12;

unsigned getRegisterLimit(const Program &program, unsigned warpsPerCta) {
  return std::min<unsigned>(
      program.maxRegisters.value_or(maxRegisters),
      llvm::alignDown(registersPerLane /
                          llvm::alignTo(warpsPerCta, quarterCount),
                      registerStep));
}

/// Which instructions are free does not depend on a GPU's rates.
std::vector<Operation> selectForAnyGpu(const DataFlow &flow) {
  return selectOperations(flow, {.mmaSyncFlops = 1});
}

} // namespace

unsigned estimateRegisters(const DataFlow &flow,
                           llvm::ArrayRef<Operation> operations,
                           unsigned warpsPerCta) {
  unsigned limit = getRegisterLimit(flow.program, warpsPerCta);
  // A kernel whose warps trade registers is launched with all that it may have.
  if (llvm::any_of(flow.program.instructions, [](const Instruction &each) {
        return each.opcode.starts_with("setmaxnreg");
      }))
    return limit;
  return std::min(limit,
                  measurePressure(flow, operations).peak + spareRegisters);
}

bool isShortOfRegisters(const Program &program, unsigned warpsPerCta) {
  DataFlow flow(program);
  // The estimate can be a quarter too low.
  unsigned needed =
      measurePressure(flow, selectForAnyGpu(flow)).peak + spareRegisters;
  return 4 * needed > 3 * getRegisterLimit(program, warpsPerCta);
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
  DataFlow flow(program);
  cta.registers = estimateRegisters(flow, selectForAnyGpu(flow), warpsPerCta);
  return countResidents(program, cta);
}

} // namespace quartile::sim
