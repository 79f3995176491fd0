//===- Lanewise.h - Instructions that compute lane by lane ------*- C++ -*-===//
//
// An instruction is a function on scalars, whose parameter types say how to
// read the registers. It runs on all 32 lanes, so that the loop vectorises, and
// must therefore tolerate any input.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_INSTRUCTIONS_LANEWISE_H
#define QUARTILE_SIMULATOR_INSTRUCTIONS_LANEWISE_H

#include "Instructions/Instructions.h"

#include "llvm/ADT/STLExtras.h"

namespace quartile::sim {

/// Gives the poison bits of a result, from sources of which some have poison.
/// Without a rule, the whole result is poison.
using PoisonRule = std::function<uint64_t(llvm::ArrayRef<Value>)>;

/// For sums and products: poison spreads to the higher bits.
uint64_t poisonCarriesUp(llvm::ArrayRef<Value> sources);
/// For packed pairs: each half depends on the same half of the sources.
uint64_t poisonStaysInHalves(llvm::ArrayRef<Value> sources);

struct Operands {
  Reg result;
  llvm::SmallVector<Reg, 4> sources;
};

Operands takeOperands(Decoder &decoder, Type result,
                      llvm::ArrayRef<Type> sources);
/// All of one type.
Operands takeOperands(Decoder &decoder, Type type, unsigned sourceCount);

/// One action after another.
Action runAll(std::vector<Action> actions);

/// The poison of a result, found before the result overwrites any source.
class PoisonUpdate {
public:
  PoisonUpdate(const RegisterFile &regs, const Operands &operands,
               const PoisonRule &rule, LaneMask lanes) {
    for (Reg source : operands.sources)
      poisoned |= regs.getPoisoned(source) & lanes;
    if (poisoned) [[unlikely]]
      trace(regs, operands, rule);
  }

  void apply(RegisterFile &regs, Reg result) const {
    if (poisoned) [[unlikely]]
      write(regs, result);
  }

private:
  void trace(const RegisterFile &regs, const Operands &operands,
             const PoisonRule &rule);
  void write(RegisterFile &regs, Reg result) const;

  LaneMask poisoned = 0;
  Lanes<uint64_t> bits;
};

namespace detail {

template <typename Function, size_t Index>
using Argument = llvm::function_traits<Function>::template arg_t<Index>;

template <typename Function>
using Indices =
    std::make_index_sequence<llvm::function_traits<Function>::num_args>;

template <typename Function, typename... Inputs>
auto mapLanes(const Function &function, const Inputs &...inputs) {
  Lanes<decltype(function(inputs[0]...))> results;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    results[lane] = function(inputs[lane]...);
  return results;
}

template <typename Function, size_t... I>
Action lanewise(Operands operands, Function function, PoisonRule rule,
                std::index_sequence<I...>) {
  assert(operands.sources.size() == sizeof...(I));
  return [operands = std::move(operands), function,
          rule = std::move(rule)](Warp &warp, LaneMask lanes) {
    RegisterFile &regs = warp.regs;
    const Reg *sources = operands.sources.data();
    PoisonUpdate update(regs, operands, rule, lanes);
    regs.write(
        operands.result, lanes,
        mapLanes(function, regs.read<Argument<Function, I>>(sources[I])...));
    update.apply(regs, operands.result);
  };
}

template <typename Function, size_t... I>
PoisonRule routePoison(Function function, size_t dataCount,
                       std::index_sequence<I...>) {
  return [=](llvm::ArrayRef<Value> sources) -> uint64_t {
    for (Value control : sources.drop_front(dataCount))
      if (control.poison)
        return allPoison;
    return function(static_cast<Argument<Function, I>>(
        I < dataCount ? sources[I].poison : sources[I].bits)...);
  };
}

} // namespace detail

template <typename Function>
Action lanewise(Operands operands, Function function, PoisonRule rule = {}) {
  return detail::lanewise(std::move(operands), function, std::move(rule),
                          detail::Indices<Function>());
}

/// For a function that only moves the bits of its first `dataCount` sources,
/// as the others direct. Poison moves in the same way.
template <typename Function>
Action rearrange(Operands operands, size_t dataCount, Function function) {
  return lanewise(
      std::move(operands), function,
      detail::routePoison(function, dataCount, detail::Indices<Function>()));
}

/// Extends the low `type.bits` of `bits` as `type` says.
inline uint64_t extend(uint64_t bits, Type type) {
  return type.isSigned() ? llvm::SignExtend64(bits, type.bits)
                         : bits & lowBits(type.bits);
}

/// Calls `function` with a zero of the C++ type for an integer type of PTX.
template <typename Function>
Action withIntegerType(Decoder &decoder, Type type, Function function) {
  if (type.isInteger() && type.count == 1) {
    if (type.bits == 16)
      return type.isSigned() ? function(int16_t()) : function(uint16_t());
    if (type.bits == 32)
      return type.isSigned() ? function(int32_t()) : function(uint32_t());
    if (type.bits == 64)
      return type.isSigned() ? function(int64_t()) : function(uint64_t());
  }
  decoder.failAsUnimplemented();
}

/// The same where only the low bits of the result matter, so that `uint32_t`
/// serves for every narrower type.
template <typename Function>
Action withWordType(Decoder &decoder, Type type, Function function) {
  if (type.bits > 64)
    decoder.failAsUnimplemented();
  return type.bits == 64 ? function(uint64_t()) : function(uint32_t());
}

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_INSTRUCTIONS_LANEWISE_H
