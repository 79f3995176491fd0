//===- Lanewise.cpp - Instructions that compute lane by lane --------------===//

#include "Instructions/Lanewise.h"

namespace quartile::sim {

static uint64_t gatherPoison(llvm::ArrayRef<Value> sources) {
  uint64_t poison = 0;
  for (Value source : sources)
    poison |= source.poison;
  return poison;
}

uint64_t poisonCarriesUp(llvm::ArrayRef<Value> sources) {
  uint64_t poison = gatherPoison(sources);
  return poison | -poison;
}

uint64_t poisonStaysInHalves(llvm::ArrayRef<Value> sources) {
  uint64_t poison = gatherPoison(sources);
  return (poison & 0xFFFF ? 0xFFFF : 0) | (poison >> 16 ? 0xFFFF0000 : 0);
}

Operands takeOperands(Decoder &decoder, Type result,
                      llvm::ArrayRef<Type> sources) {
  Operands operands{decoder.result(result)};
  for (Type type : sources)
    operands.sources.push_back(decoder.source(type));
  return operands;
}

Operands takeOperands(Decoder &decoder, Type type, unsigned sourceCount) {
  return takeOperands(decoder, type,
                      llvm::SmallVector<Type>(sourceCount, type));
}

Action runAll(std::vector<Action> actions) {
  return [actions = std::move(actions)](Warp &warp, LaneMask lanes) {
    for (const Action &action : actions)
      action(warp, lanes);
  };
}

void PoisonUpdate::trace(const RegisterFile &regs, const Operands &operands,
                         const PoisonRule &rule) {
  bits.fill(allPoison);
  if (!rule)
    return;
  llvm::SmallVector<Value, 4> values(operands.sources.size());
  for (unsigned lane : EachLane(poisoned)) {
    for (auto [value, source] : llvm::zip(values, operands.sources))
      value = regs.get(source, lane);
    bits[lane] = rule(values);
  }
}

void PoisonUpdate::write(RegisterFile &regs, Reg result) const {
  for (unsigned lane : EachLane(poisoned))
    regs.setPoison(result, lane, bits[lane]);
}

} // namespace quartile::sim
