//===- Spills.cpp - Where ptxas moves registers to memory -----------------===//
//
// ptxas counts its spills but does not say where they are. They are taken to
// lie evenly in the blocks with the most live values. A loop among those loads
// each slot of the frame once a trip, and stores the slots that have a second
// store: one that has only one holds something that no trip changes.
//
//===----------------------------------------------------------------------===//

#include "Clock/Spills.h"

#include "Clock/Pressure.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace quartile::sim {

/// A block with this share of the most live values has spills.
static constexpr double tightShare = 0.8;

static void spread(llvm::ArrayRef<Operation *> operations, float stored,
                   float loaded) {
  for (Operation *operation : operations) {
    operation->spilled = {stored / operations.size(),
                          loaded / operations.size()};
    float words = (stored + loaded) / operations.size() / sizeof(uint32_t);
    operation->usage[Unit::Issue] += words;
    operation->usage[Unit::LoadStore] += words;
  }
}

void placeSpills(const DataFlow &flow,
                 llvm::MutableArrayRef<Operation> operations, Spills spills) {
  if (spills.storedBytes == 0)
    return;
  llvm::ArrayRef<Instruction> code = flow.program.instructions;
  std::vector<DataFlow::Loop> loops = flow.findLoops();
  Pressures pressures = measurePressure(flow, operations);
  std::vector<Operation *> inLoops;
  std::vector<Operation *> elsewhere;
  for (auto [leader, words] : pressures.byBlock) {
    if (words < tightShare * pressures.peak)
      continue;
    bool repeats = llvm::any_of(loops, [&](DataFlow::Loop loop) {
      return loop.contains(code[leader].order);
    });
    for (unsigned pc : llvm::seq(leader, leader + code[leader].blockLength))
      if (!operations[pc].isFree())
        (repeats ? inLoops : elsewhere).push_back(&operations[pc]);
  }

  unsigned frame = inLoops.empty() ? 0 : spills.frameBytes;
  unsigned stored = std::min(frame, spills.storedBytes - frame);
  unsigned loaded = std::min(frame, spills.loadedBytes);
  spread(inLoops, stored, loaded);
  spread(elsewhere, spills.storedBytes - stored, spills.loadedBytes - loaded);
}

} // namespace quartile::sim
