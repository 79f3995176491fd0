//===- Peepholes.cpp - What ptxas drops, hoists and merges ----------------===//
//
// PTX has more instructions than its machine code: copies, constants, offsets
// of addresses, and pairs that one machine instruction can do. These rules make
// them free. They change only costs, so a rule that is wrong costs accuracy and
// nothing else.
//
//===----------------------------------------------------------------------===//

#include "Clock/Peepholes.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace quartile::sim {
namespace {

class Selector {
public:
  Selector(const DataFlow &flow, const Gpu &gpu)
      : flow(flow), gpu(gpu), code(flow.program.instructions) {
    for (const Instruction &instruction : code)
      operations.push_back(classify(instruction, gpu));
  }

  std::vector<Operation> run();

private:
  bool isPure(unsigned pc) const {
    return operations[pc].effect == Effect::None && !code[pc].writes.empty();
  }
  bool writesAlone(unsigned pc) const {
    return llvm::all_of(code[pc].writes,
                        [&](Reg reg) { return flow.getOnlyWriter(reg); });
  }
  void dropUnused();
  void hoistInvariants();
  bool isAddressOffset(unsigned pc) const;
  void simplifyPack(unsigned pc);
  void absorbProducers(unsigned pc);
  void shareReciprocal(unsigned pc);
  void markAnswers();

  const DataFlow &flow;
  const Gpu &gpu;
  llvm::ArrayRef<Instruction> code;
  std::vector<Operation> operations;
  /// The block and the slot of each divisor so far.
  llvm::DenseSet<std::pair<unsigned, unsigned>> divisors;
};

void Selector::dropUnused() {
  llvm::BitVector isDead(code.size());
  for (unsigned pc : llvm::reverse(llvm::seq<unsigned>(code.size()))) {
    isDead[pc] =
        isPure(pc) && llvm::all_of(code[pc].writes, [&](Reg reg) {
          return llvm::all_of(flow.readers[reg.slot],
                              [&](unsigned reader) { return isDead[reader]; });
        });
    if (isDead[pc])
      operations[pc].makeFree();
  }
}

/// Constants cost nothing, and what a loop does not change is done before it.
void Selector::hoistInvariants() {
  std::vector<std::optional<DataFlow::Loop>> innermost(code.size());
  for (DataFlow::Loop loop : flow.findLoops())
    std::fill(&innermost[loop.first], &innermost[loop.last] + 1, loop);

  llvm::BitVector isConstant(code.size());
  llvm::BitVector isHoisted(code.size());
  for (auto [pc, instruction] : llvm::enumerate(code)) {
    if (!isPure(pc) || !writesAlone(pc) ||
        instruction.convergence != Instruction::Convergence::None)
      continue;
    isConstant[pc] = llvm::all_of(instruction.reads, [&](Reg reg) {
      std::optional<unsigned> writer = flow.getOnlyWriter(reg);
      return writer && isConstant[*writer];
    });
    std::optional<DataFlow::Loop> loop = innermost[instruction.order];
    auto isOutside = [&](unsigned writer) {
      return isHoisted[writer] || !loop->contains(code[writer].order);
    };
    isHoisted[pc] = loop && llvm::all_of(instruction.reads, [&](Reg reg) {
                      return llvm::all_of(flow.writers[reg.slot], isOutside);
                    });
    if (isConstant[pc] || isHoisted[pc])
      operations[pc].makeFree();
  }
}

bool Selector::isAddressOffset(unsigned pc) const {
  if (operations[pc].shape != Shape::IntegerAdd || code[pc].reads.size() != 1 ||
      !writesAlone(pc) || !isPure(pc))
    return false;
  return llvm::all_of(
      flow.readers[code[pc].writes.front().slot], [&](unsigned reader) {
        const Operation &use = operations[reader];
        return use.effect == Effect::Load || use.effect == Effect::Store ||
               use.effect == Effect::Poll || use.effect == Effect::Arrive ||
               (use.effect == Effect::Enqueue && use.queue == Queue::Copies);
      });
}

/// Halves that were unpacked together are still in place, and one instruction
/// rounds two floats and packs them.
void Selector::simplifyPack(unsigned pc) {
  if (operations[pc].shape != Shape::Pack || code[pc].reads.size() != 2)
    return;
  std::optional<unsigned> low = flow.getOnlyWriter(code[pc].reads[0]);
  std::optional<unsigned> high = flow.getOnlyWriter(code[pc].reads[1]);
  if (!low || !high)
    return;
  if (low == high)
    return operations[pc].makeFree();
  for (unsigned half : {*low, *high})
    if (operations[half].shape == Shape::Round)
      operations[half].makeFree();
}

bool canAbsorb(Shape consumer, Shape producer) {
  switch (consumer) {
  case Shape::FloatAdd:
    return producer == Shape::FloatMultiply;
  case Shape::IntegerAdd:
    return producer == Shape::IntegerMultiply || producer == Shape::IntegerAdd;
  case Shape::Logic:
    return producer == Shape::Logic || producer == Shape::Compare;
  default:
    return false;
  }
}

/// A machine instruction has three inputs, and changes a float's sign for free.
void Selector::absorbProducers(unsigned pc) {
  Operation &consumer = operations[pc];
  for (Reg reg : code[pc].reads) {
    std::optional<unsigned> writer = flow.getOnlyWriter(reg);
    if (!writer || consumer.isFree() || operations[*writer].isFree() ||
        flow.readers[reg.slot].size() > 1 ||
        flow.leaders[*writer] != flow.leaders[pc])
      continue;
    Operation &producer = operations[*writer];
    if (producer.shape == Shape::Sign && consumer.effect == Effect::None) {
      producer.makeFree();
    } else if (canAbsorb(consumer.shape, producer.shape) &&
               consumer.inputs + producer.inputs - 1 <= 3) {
      consumer.inputs += producer.inputs - 1;
      if (producer.shape == Shape::IntegerMultiply)
        consumer.usage = producer.usage;
      producer.makeFree();
    }
  }
}

/// Dividing by the same value again takes two multiplications.
void Selector::shareReciprocal(unsigned pc) {
  Operation &operation = operations[pc];
  if (operation.shape != Shape::FastDivide || operation.isFree())
    return;
  llvm::ArrayRef<Reg> reads = code[pc].reads;
  if (reads.size() == 2 &&
      !divisors.insert({flow.leaders[pc], reads.back().slot}).second) {
    operation.usage = {};
    operation.usage[Unit::Issue] = operation.usage[Unit::Multiply] = 2;
  }
}

/// Finds the branches that depend on a poll. A poll without any must block.
void Selector::markAnswers() {
  for (auto [pc, poll] : llvm::enumerate(operations)) {
    if (poll.effect != Effect::Poll)
      continue;
    llvm::BitVector answers(flow.program.slotCount);
    for (Reg reg : code[pc].writes)
      answers.set(reg.slot);
    flow.spread(answers, [&](unsigned reader) { return isPure(reader); });
    poll.effect = Effect::Block;
    for (unsigned slot : answers.set_bits())
      for (unsigned reader : flow.readers[slot])
        if (operations[reader].effect == Effect::Branch) {
          operations[reader].needsAnswer = true;
          poll.effect = Effect::Poll;
        }
  }
}

std::vector<Operation> Selector::run() {
  dropUnused();
  hoistInvariants();
  for (unsigned pc : llvm::seq<unsigned>(code.size())) {
    if (isAddressOffset(pc))
      operations[pc].makeFree();
    simplifyPack(pc);
    absorbProducers(pc);
    shareReciprocal(pc);
  }
  // The uniform data path does integer work that all lanes share.
  for (auto [operation, instruction] : llvm::zip(operations, code)) {
    bool isInteger = operation.shape >= Shape::IntegerMultiply ||
                     operation.shape == Shape::Other;
    if (isInteger && !instruction.writes.empty() &&
        !flow.varying[instruction.writes.front().slot] &&
        operation.effect == Effect::None && !operation.isFree()) {
      operation.usage[Unit::Logic] = operation.usage[Unit::Multiply] = 0;
      operation.latency =
          std::max<float>(operation.latency, gpu.uniformLatency);
    }
  }
  markAnswers();
  return std::move(operations);
}

} // namespace

std::vector<Operation> selectOperations(const DataFlow &flow, const Gpu &gpu) {
  return Selector(flow, gpu).run();
}

} // namespace quartile::sim
