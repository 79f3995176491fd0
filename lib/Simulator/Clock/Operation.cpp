//===- Operation.cpp - What an instruction of PTX costs an SM -------------===//
//
// The figures here hold for every GPU since Ampere. A quarter of an SM issues
// one instruction in a cycle. It has 32 lanes for floats, of which 16 also
// multiply integers, 16 lanes for logic and 4 for special functions.
//
//===----------------------------------------------------------------------===//

#include "Clock/Operation.h"

#include "Syntax/Types.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace quartile::sim {
namespace {

constexpr float arithmeticLatency = 4.5;
constexpr float predicateLatency = 9;
constexpr float specialCycles = 8;
constexpr float specialLatency = 22;
constexpr float shuffleLatency = 24;
constexpr float mmaSyncLatency = 22;
/// Of `tcgen05.ld` and `tcgen05.st`, before two registers move in each cycle.
constexpr float tensorMemoryLatency = 43;

class Opcode {
public:
  explicit Opcode(llvm::StringRef text) : text(text) {
    text.split(words, '.');
    for (llvm::StringRef word : words)
      if (std::optional<Type> type = Type::parse(word))
        types.push_back(*type);
    if (types.empty())
      types.push_back(b32Type);
  }

  bool is(std::initializer_list<llvm::StringRef> names) const {
    return llvm::is_contained(names, words.front());
  }
  bool has(llvm::StringRef word) const {
    return llvm::is_contained(words, word);
  }
  bool startsWith(llvm::StringRef start) const {
    return text.starts_with(start);
  }
  Type getResultType() const { return types.front(); }
  Type getType() const { return types.back(); }

  llvm::StringRef text;
  llvm::SmallVector<llvm::StringRef, 8> words;
  llvm::SmallVector<Type, 4> types;
};

/// `count` machine instructions, each of which holds `unit` for `cycles`.
Operation on(Unit unit, float cycles, float count = 1,
             Shape shape = Shape::Other) {
  Operation operation{.latency = arithmeticLatency * std::sqrt(count),
                      .shape = shape};
  operation.usage[Unit::Issue] = count;
  operation.usage[unit] = count * cycles;
  return operation;
}

Operation onLogic(float count = 1, Shape shape = Shape::Other) {
  return on(Unit::Logic, 2, count, shape);
}

/// ptxas gives moves, additions and left shifts to whichever unit has room.
Operation onEither(float count = 1, Shape shape = Shape::Other) {
  Operation operation = on(Unit::Logic, 1, count, shape);
  operation.usage[Unit::Multiply] = count;
  return operation;
}

/// `count` special functions, among `others` ordinary instructions.
Operation onSpecial(float count, float others, float cycles = specialCycles) {
  Operation operation = on(Unit::Multiply, 1, others);
  operation.usage[Unit::Logic] = others / 2;
  operation.usage[Unit::Issue] += count;
  operation.usage[Unit::Special] = count * cycles;
  operation.latency = specialLatency + (others * arithmeticLatency * 0.7F);
  return operation;
}

Operation withLatency(Operation operation, double latency) {
  operation.latency = latency;
  return operation;
}

Operation acting(Effect effect, double delay = 0, Queue queue = Queue::Copies) {
  Operation operation = withLatency(on(Unit::Issue, 1), delay);
  operation.effect = effect;
  operation.queue = queue;
  return operation;
}

Operation classifyConversion(const Opcode &opcode, const Gpu &gpu) {
  Type to = opcode.getResultType();
  Type from = opcode.getType();
  if (to.isInteger() && from.isInteger())
    return to.bits <= from.bits ? Operation{.shape = Shape::Copy} : onEither();
  if (to.bits == 64 || from.bits == 64)
    return onSpecial(1, 0, 2 * specialCycles);
  if (from.isInteger())
    return from.bits == 32 ? onLogic() : onSpecial(1, 0);
  if (to.isInteger() || to == from)
    return onSpecial(1, 0);
  if (to == f32Type)
    return from.kind == Type::BFloat ? onEither()
                                     : on(Unit::Multiply, gpu.halfCycles);
  if (to.getElementBits() < 16)
    return on(Unit::Logic, gpu.narrowingCycles);
  if (from.getElementBits() < 16)
    return on(Unit::Logic, gpu.wideningCycles);
  return on(Unit::Logic, gpu.packingCycles, 1,
            to.bits == 16 && from == f32Type ? Shape::Round : Shape::Other);
}

Operation classifyFloat(const Opcode &opcode, const Gpu &gpu) {
  Type type = opcode.getType();
  bool isDouble = type == f64Type;
  bool isFast = opcode.has("approx") || opcode.has("full");
  bool keepsSubnormals = type == f32Type && !opcode.has("ftz");
  if (opcode.is({"div", "rcp", "sqrt", "rsqrt"}) && isDouble)
    return on(Unit::Multiply, gpu.doubleCycles, 10);
  if (opcode.is({"div"}) && isFast) {
    Operation operation = onSpecial(1, 5);
    operation.shape = Shape::FastDivide;
    return operation;
  }
  if (opcode.is({"div", "rcp", "sqrt"}) && !isFast)
    return onSpecial(1, 9);
  if (opcode.is({"ex2"}))
    return onSpecial(type.count, keepsSubnormals ? 3 : 0, gpu.exponentCycles);
  if (opcode.is({"rcp", "sqrt", "rsqrt", "lg2"}))
    return onSpecial(1, keepsSubnormals ? 3 : 0);
  if (opcode.is({"sin", "cos", "tanh"}))
    return onSpecial(type.count, opcode.is({"tanh"}) ? 0 : 1);
  if (opcode.is({"min", "max", "copysign", "testp"}))
    return onLogic(1, Shape::FloatOther);

  Shape shape = Shape::FloatOther;
  if (opcode.is({"neg", "abs"}))
    shape = Shape::Sign;
  else if (opcode.is({"mul", "add", "sub"}) && !opcode.has("rn"))
    shape = opcode.is({"mul"}) ? Shape::FloatMultiply : Shape::FloatAdd;
  double cycles = type.getElementBits() == 16 ? gpu.halfCycles : type.count;
  return on(Unit::Multiply, isDouble ? gpu.doubleCycles : cycles, 1, shape);
}

Operation classifyInteger(const Opcode &opcode,
                          const Instruction &instruction) {
  float words = opcode.getType().bits > 32 ? 2 : 1;
  bool hasConstant = instruction.reads.size() <= 1U + bool(instruction.guard);
  if (opcode.is({"add", "sub", "neg"}))
    return onEither(words, Shape::IntegerAdd);
  if (opcode.is({"shl"}) && hasConstant)
    return onEither(words, Shape::IntegerMultiply);
  if (opcode.is({"mul", "mad", "madc", "mul24", "mad24", "dp4a", "dp2a"}))
    return on(Unit::Multiply, opcode.has("wide") || opcode.has("hi") ? 4 : 2,
              words * words,
              opcode.is({"mul"}) ? Shape::IntegerMultiply : Shape::Other);
  if (opcode.is({"div", "rem"}))
    return hasConstant ? onEither(4 * words) : onSpecial(3, 18 * words * words);
  if (opcode.is({"popc", "clz", "bfind", "brev"}))
    return onSpecial(words, 0);
  if (!opcode.is({"and", "or", "xor", "not", "lop3"}))
    return onLogic(words);
  Operation operation = onLogic(words, Shape::Logic);
  operation.inputs = opcode.is({"not"}) ? 1 : 2 + opcode.is({"lop3"});
  return operation;
}

Operation classifyMove(const Instruction &instruction) {
  auto hasHalves = [](llvm::ArrayRef<Reg> regs) {
    return llvm::any_of(regs,
                        [](Reg reg) { return reg.bits > 1 && reg.bits < 32; });
  };
  if (instruction.writes.size() > 1)
    return {.shape = Shape::Unpack};
  if (hasHalves(instruction.reads) && !hasHalves(instruction.writes))
    return onLogic(llvm::divideCeil(instruction.reads.size(), 2), Shape::Pack);
  return {.shape = Shape::Copy};
}

Operation classifyMmaSync(const Opcode &opcode, const Gpu &gpu) {
  // The types are those of D, A, B and C. FP4 and FP6 may not parse as types.
  bool isHalfDepth = opcode.has("m16n8k4") ||
                     (opcode.has("m16n8k8") && !opcode.has("tf32")) ||
                     (opcode.has("m16n8k16") && opcode.text.contains(".e"));
  double cycles = 2.0 * 16 * 8 * 16 * quarterCount / gpu.mmaSyncFlops;
  if (opcode.getResultType() == f32Type && !opcode.has("block_scale"))
    cycles *= gpu.floatSumFactor;
  if (isHalfDepth)
    cycles /= 2;
  return withLatency(on(Unit::Tensor, cycles), mmaSyncLatency + cycles);
}

Operation classifyAccess(const Opcode &opcode, const Instruction &instruction) {
  if (opcode.startsWith("st.async"))
    return acting(Effect::Send);
  // Parameters and constants become operands, and calls are inlined.
  if (opcode.text.contains(".param") || opcode.has("const"))
    return {.shape = Shape::Parameter};
  Operation operation = acting(
      opcode.is({"st", "stmatrix", "red"}) ? Effect::Store : Effect::Load);
  if (opcode.has("local"))
    operation.usage[Unit::LoadStore] = std::max<size_t>(
        instruction.writes.size(), instruction.reads.size() - 1);
  return operation;
}

Operation classifyCopy(const Opcode &opcode) {
  Queue queue = opcode.has("bulk") ? Queue::BulkStores : Queue::Copies;
  if (opcode.has("commit_group"))
    return acting(Effect::Commit, 0, queue);
  if (opcode.has("wait_group") || opcode.has("wait_all"))
    return acting(Effect::Retire, 0, queue);
  if (opcode.has("arrive"))
    return acting(Effect::ArriveAfterCopies);
  bool isEnqueued = !opcode.has("bulk") || opcode.has("bulk_group");
  return acting(isEnqueued ? Effect::Enqueue : Effect::Send, 0, queue);
}

Operation classifyTensorCore(const Opcode &opcode,
                             const Instruction &instruction, const Gpu &gpu) {
  Queue queue = opcode.is({"wgmma"}) ? Queue::Wgmma : Queue::TensorMemory;
  llvm::StringRef verb = opcode.words[1];
  if (verb == "mma_async")
    return acting(Effect::Enqueue, gpu.mmaIssueCycles, queue);
  if (verb == "commit_group")
    return acting(Effect::Commit, 0, queue);
  if (verb.starts_with("wait"))
    return acting(Effect::Retire, 0, queue);
  if (verb == "ld" || verb == "st") {
    Operation operation = acting(Effect::Enqueue, tensorMemoryLatency, queue);
    operation.transferCycles =
        0.5F * std::max(instruction.writes.size(), instruction.reads.size());
    return operation;
  }
  if (verb == "mma" || verb == "cp")
    return acting(Effect::Pipe, gpu.mmaIssueCycles);
  if (verb == "commit")
    return acting(Effect::ArriveAfterPipe, gpu.mmaIssueCycles);
  return acting(Effect::Fence, verb.ends_with("alloc") ? 64 : 0);
}

Operation classifyFence(const Opcode &opcode, const Gpu &gpu) {
  if (opcode.text.contains("tensormap"))
    return acting(Effect::Fence, gpu.tensorMapLatency);
  if (opcode.has("proxy") || opcode.has("cta") || opcode.has("mbarrier_init") ||
      opcode.text.contains("sync_restrict"))
    return acting(Effect::Fence, gpu.proxyFenceLatency);
  return acting(Effect::GlobalFence,
                opcode.has("cluster") ? gpu.releaseLatency : gpu.fenceLatency);
}

Operation classifyBarrier(const Opcode &opcode, const Gpu &gpu) {
  if (opcode.is({"mbarrier"})) {
    if (opcode.words[1].ends_with("_wait"))
      return acting(Effect::Poll);
    bool releasesFar = opcode.has("release") && opcode.has("cluster");
    return releasesFar ? acting(Effect::Release, gpu.releaseLatency)
                       : acting(Effect::Arrive, 2);
  }
  if (opcode.has("warp"))
    return on(Unit::Issue, 1);
  if (!opcode.has("arrive"))
    return acting(Effect::Block);
  return opcode.has("cluster") && !opcode.has("relaxed")
             ? acting(Effect::Release, gpu.releaseLatency)
             : acting(Effect::Arrive);
}

} // namespace

Operation classify(const Instruction &instruction, const Gpu &gpu) {
  Opcode opcode(instruction.opcode);
  if (instruction.endsBlock)
    return acting(Effect::Branch, gpu.branchLatency);
  if (opcode.is({"mov", "cvta"}))
    return classifyMove(instruction);
  if (opcode.is({"cvt"}))
    return classifyConversion(opcode, gpu);
  if (opcode.is({"ld", "ldu", "st", "ldmatrix", "stmatrix", "atom", "red"}))
    return classifyAccess(opcode, instruction);
  if (opcode.is({"cp"}))
    return classifyCopy(opcode);
  if (opcode.is({"wgmma", "tcgen05"}))
    return classifyTensorCore(opcode, instruction, gpu);
  if (opcode.is({"mma"}))
    return classifyMmaSync(opcode, gpu);
  if (opcode.is({"bar", "barrier", "mbarrier"}))
    return classifyBarrier(opcode, gpu);
  if (opcode.is({"fence", "membar"}) || opcode.has("cp_fenceproxy"))
    return classifyFence(opcode, gpu);
  if (opcode.has("try_cancel") ||
      (opcode.is({"prefetch"}) && opcode.has("tensormap")))
    return acting(Effect::Send);
  if (opcode.is({"shfl", "movmatrix", "redux", "match", "tensormap"}))
    return withLatency(on(Unit::LoadStore, 1), shuffleLatency);
  if (opcode.is({"setp", "set", "vote", "elect"}))
    return withLatency(
        onLogic(opcode.getType().bits > 32 ? 2 : 1, Shape::Compare),
        predicateLatency);
  if (opcode.is({"selp", "slct"}))
    return onLogic(opcode.getResultType().bits > 32 ? 2 : 1);
  return opcode.getType().isFloat() ? classifyFloat(opcode, gpu)
                                    : classifyInteger(opcode, instruction);
}

} // namespace quartile::sim
