//===- Loader.cpp - Turn a syntax tree into a program ---------------------===//

#include "Loader/Loader.h"

#include "Instructions/Instructions.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace quartile::sim {
namespace {

constexpr size_t maxStatements = 1 << 21;
constexpr size_t maxCallDepth = 32;

const syntax::Function &findEntry(const syntax::Module &module,
                                  StringRef name) {
  llvm::SmallVector<const syntax::Function *> matches;
  llvm::SmallVector<StringRef> names;
  for (const syntax::Function &function : module.functions) {
    if (!function.isEntry || !function.body)
      continue;
    names.push_back(function.name);
    if (name.empty() || function.name == name)
      matches.push_back(&function);
  }
  if (matches.size() == 1)
    return *matches.front();
  if (names.empty())
    fail("the PTX has no entry");
  if (name.empty())
    fail("the PTX has several entries; choose one of {0}",
         llvm::join(names, ", "));
  fail("the PTX has no single entry named '{0}'; it has {1}", name,
       llvm::join(names, ", "));
}

/// Numbers the instructions in reverse post-order.
void orderInstructions(Program &program) {
  std::vector<Instruction> &code = program.instructions;
  for (unsigned target : program.labels)
    code[target].isBranchTarget = true;

  // Visiting later successors first keeps the order close to the text's.
  std::vector<bool> isSeen(code.size());
  std::vector<std::pair<unsigned, llvm::SmallVector<unsigned, 2>>> stack;
  auto visit = [&](unsigned pc) {
    isSeen[pc] = true;
    auto &successors = stack.emplace_back(pc, 0).second;
    for (unsigned label : code[pc].targets)
      successors.push_back(program.labels[label]);
    if (!code[pc].endsBlock || code[pc].guard)
      successors.push_back(pc + 1);
    llvm::sort(successors);
  };

  unsigned order = code.size();
  for (visit(0); !stack.empty();) {
    auto &[pc, successors] = stack.back();
    if (successors.empty()) {
      code[pc].order = --order;
      stack.pop_back();
    } else if (unsigned next = successors.pop_back_val(); !isSeen[next]) {
      visit(next);
    }
  }
}

/// Labels that only debug information names do not start a block.
void measureBlocks(Program &program) {
  std::vector<Instruction> &code = program.instructions;
  std::vector<bool> isLeader(code.size() + 1);
  for (auto [pc, instruction] : llvm::enumerate(code)) {
    if (instruction.endsBlock)
      isLeader[pc + 1] = true;
    for (unsigned label : instruction.targets)
      isLeader[program.labels[label]] = true;
  }
  unsigned leader = 0;
  for (unsigned pc = 0; pc < code.size(); ++pc) {
    if (isLeader[pc])
      leader = pc;
    ++code[leader].blockLength;
  }
}

class Loader {
public:
  explicit Loader(const syntax::Module &module)
      : module(module), symbols(module, program) {}

  Program load(const syntax::Function &entry);

private:
  struct Frame {
    const syntax::Function *function;
    unsigned returnLabel;
  };

  template <typename Function>
  void atLine(unsigned line, Function function);
  Instruction begin(const syntax::Instruction &statement) const;
  void addJump(Instruction instruction, unsigned label);
  llvm::SmallVector<Symbol> takeArguments(Decoder &decoder);
  void addCall(Decoder &decoder);
  void addInstruction(const syntax::Instruction &statement);
  void addBlock(const syntax::Block &block);

  const syntax::Module &module;
  Program program;
  Symbols symbols;
  /// The calls that are being inlined.
  llvm::SmallVector<Frame> frames;
  size_t statementCount = 0;
  /// From the first instruction that names one.
  StringRef ctaGroup;
};

template <typename Function>
void Loader::atLine(unsigned line, Function function) {
  try {
    function();
  } catch (Fault &fault) {
    if (!std::exchange(fault.isLocated, true))
      fault.message = format("PTX line {0}: {1}", line, fault.message);
    throw;
  }
}

Instruction Loader::begin(const syntax::Instruction &statement) const {
  Instruction instruction{.forbidsUnrolling = statement.forbidsUnrolling,
                          .opcode = statement.opcode,
                          .line = statement.line};
  auto file = module.files.find(statement.source.file);
  if (file != module.files.end() && statement.source.line)
    instruction.source =
        file->second + ":" + llvm::utostr(statement.source.line);
  return instruction;
}

void Loader::addJump(Instruction instruction, unsigned label) {
  instruction.targets = {label};
  instruction.endsBlock = true;
  instruction.action = [label](Warp &warp, LaneMask lanes) {
    warp.jump(lanes, label);
  };
  program.instructions.push_back(std::move(instruction));
}

llvm::SmallVector<Symbol> Loader::takeArguments(Decoder &decoder) {
  llvm::SmallVector<Symbol> arguments;
  if (!decoder.hasOperand() ||
      decoder.peek().kind != syntax::Operand::Kind::List)
    return arguments;
  for (const syntax::Operand &operand : decoder.take().elements)
    if (arguments.emplace_back(symbols.lookUp(operand.name)).space !=
        Space::Param)
      fail("arguments of a call other than .param are not implemented");
  return arguments;
}

void Loader::addCall(Decoder &decoder) {
  decoder.accept("uni");
  llvm::SmallVector<Symbol> results = takeArguments(decoder);
  StringRef name = decoder.take().name;
  llvm::SmallVector<Symbol> arguments = takeArguments(decoder);
  if (decoder.hasOperand())
    fail("indirect calls are not implemented");
  decoder.finish();

  Instruction &call = decoder.instruction;
  auto callee = llvm::find_if(module.functions, [&](const auto &function) {
    return function.name == name && function.body && !function.isEntry;
  });
  if (callee == module.functions.end()) {
    call.action = decodeSystemCall(name, results, arguments);
    program.instructions.push_back(std::move(call));
    return;
  }
  if (frames.size() == maxCallDepth ||
      llvm::is_contained(llvm::map_range(frames, std::mem_fn(&Frame::function)),
                         &*callee))
    fail("the call of '{0}' is recursive or too deep, which is not implemented",
         name);
  if (results.size() != callee->results.size() ||
      arguments.size() != callee->parameters.size())
    fail("the call does not match the declaration of '{0}'", name);

  frames.push_back({&*callee, symbols.createLabel()});
  if (call.guard) {
    call.guard->negated = !call.guard->negated;
    addJump(std::move(call), frames.back().returnLabel);
  }
  symbols.pushScope(/*isFunction=*/true);
  for (auto [variable, symbol] : llvm::zip(callee->results, results))
    symbols.bind(variable.name, symbol);
  for (auto [variable, symbol] : llvm::zip(callee->parameters, arguments))
    symbols.bind(variable.name, symbol);
  addBlock(*callee->body);
  symbols.popScope();
  symbols.placeLabel(frames.pop_back_val().returnLabel);
}

void Loader::addInstruction(const syntax::Instruction &statement) {
  Instruction instruction = begin(statement);
  Decoder decoder(symbols, statement, instruction);
  if (decoder.getName() == "call")
    return addCall(decoder);
  if (decoder.getName() == "ret" && !frames.empty())
    return addJump(std::move(instruction), frames.back().returnLabel);

  instruction.action = decoder.withSourcesSaved(decodeInstruction(decoder));
  decoder.finish();
  program.instructions.push_back(std::move(instruction));
  program.waitsForEarlierGrids |= statement.opcode == "griddepcontrol.wait";

  StringRef group =
      StringRef(statement.opcode).split("cta_group::").second.take_front();
  if (decoder.getName() != "tcgen05" || group.empty())
    return;
  if (!ctaGroup.empty() && group != ctaGroup)
    fail("all tcgen05 instructions of a kernel must name the same cta_group");
  ctaGroup = group;
}

void Loader::addBlock(const syntax::Block &block) {
  statementCount += block.statements.size() + 1;
  if (statementCount > maxStatements)
    fail("the PTX is too large");

  symbols.pushScope(/*isFunction=*/false);
  for (const syntax::Statement &statement : block.statements)
    if (const auto *label = std::get_if<syntax::Label>(&statement))
      atLine(label->line, [&] { symbols.declareLabel(*label); });

  for (const syntax::Statement &statement : block.statements) {
    if (const auto *label = std::get_if<syntax::Label>(&statement))
      symbols.placeLabel(symbols.lookUpLabel(label->name));
    else if (const auto *variable = std::get_if<syntax::Variable>(&statement))
      atLine(variable->line, [&] { symbols.declare(*variable); });
    else if (const auto *inner = std::get_if<syntax::Instruction>(&statement))
      atLine(inner->line, [&] { addInstruction(*inner); });
    else
      addBlock(std::get<syntax::Block>(statement));
  }
  symbols.popScope();
}

Program Loader::load(const syntax::Function &entry) {
  program.name = entry.name;
  program.target = Target::parse(module.target, module.version);
  if (entry.requiredCluster && program.target.capacities.clusterSize == 1)
    fail("the target {0} lacks clusters", module.target);
  program.requiredThreads = entry.requiredThreads;
  program.maxThreads = entry.maxThreads;
  program.requiredCluster = entry.requiredCluster;
  program.maxRegisters = entry.maxRegisters;

  symbols.pushScope(/*isFunction=*/true);
  for (const syntax::Variable &parameter : entry.parameters)
    atLine(parameter.line, [&] { symbols.declareKernelParameter(parameter); });
  addBlock(*entry.body);
  addInstruction({.opcode = "exit"});

  symbols.finishLayout();
  orderInstructions(program);
  measureBlocks(program);
  guardWgmmaRegisters(program);
  return std::move(program);
}

} // namespace

Program loadProgram(const syntax::Module &module, StringRef entry) {
  return Loader(module).load(findEntry(module, entry));
}

} // namespace quartile::sim
