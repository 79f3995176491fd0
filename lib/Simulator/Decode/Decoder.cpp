//===- Decoder.cpp - Take an instruction apart ----------------------------===//

#include "Decode/Decoder.h"

using llvm::StringRef;

namespace quartile::sim {

using Kind = syntax::Operand::Kind;

Decoder::Decoder(Symbols &symbols, const syntax::Instruction &syntax,
                 Instruction &instruction)
    : symbols(symbols), instruction(instruction), syntax(syntax) {
  StringRef(syntax.opcode).split(modifiers, '.');
  name = modifiers.front();
  modifiers.erase(modifiers.begin());
  if (syntax.guard) {
    instruction.guard = getPredicate(*syntax.guard);
    instruction.guardName = syntax.guard->name;
  }
}

static bool hasFeature(const Target &target, Feature feature) {
  unsigned architecture = target.architecture;
  switch (feature) {
  case Feature::XorSign:
    return architecture >= 86;
  case Feature::FP8:
    return architecture >= 89;
  case Feature::Hopper:
    return architecture >= 90;
  case Feature::HopperSpecific:
    return architecture >= 90 && target.isSpecific;
  case Feature::Wgmma:
    return architecture == 90 && target.isSpecific;
  case Feature::Blackwell:
    return architecture >= 100;
  case Feature::BlackwellSpecific:
    return architecture >= 100 && target.isSpecific;
  case Feature::Tcgen05:
    return architecture >= 100 && architecture < 120 && target.isSpecific;
  case Feature::Tcgen05Chip:
    return hasFeature(target, Feature::Tcgen05) && !target.isFamily;
  case Feature::NarrowMmaSync:
    return architecture / 10 == 12 && target.isSpecific;
  }
  llvm_unreachable("unknown feature");
}

void Decoder::require(Feature feature) const {
  if (!hasFeature(symbols.program.target, feature))
    fail("the target {0} lacks '{1}'", symbols.program.target.name,
         syntax.opcode);
}

void Decoder::requireVersion(unsigned version) const {
  if (symbols.program.target.version < version)
    fail("'{0}' needs PTX version {1}.{2}", syntax.opcode, version / 10,
         version % 10);
}

void Decoder::failAsUnimplemented() const {
  fail("the instruction '{0}' is not implemented", syntax.opcode);
}

void Decoder::finish() const {
  if (!modifiers.empty())
    fail("'.{0}' in '{1}' is not implemented", modifiers.front(),
         syntax.opcode);
  if (hasOperand())
    fail("'{0}' has too many operands", syntax.opcode);
}

Action Decoder::withSourcesSaved(Action action) const {
  if (saved.empty())
    return action;
  return
      [copies = saved, action = std::move(action)](Warp &warp, LaneMask lanes) {
        for (auto [copy, original] : copies)
          warp.regs.copy(copy, original, allLanes);
        action(warp, lanes);
      };
}

//===----------------------------------------------------------------------===//
// Modifiers
//===----------------------------------------------------------------------===//

/// Removes the first modifier of which `parse` makes something.
template <typename Parse>
static auto takeFirst(llvm::SmallVectorImpl<StringRef> &modifiers, Parse parse)
    -> decltype(parse(StringRef())) {
  for (const StringRef &modifier : modifiers) {
    if (auto parsed = parse(modifier)) {
      modifiers.erase(&modifier);
      return parsed;
    }
  }
  return std::nullopt;
}

bool Decoder::accept(StringRef modifier) {
  return acceptOneOf({modifier}).has_value();
}

std::optional<unsigned> Decoder::acceptOneOf(Choices choices) {
  return takeFirst(modifiers, [&](StringRef text) -> std::optional<unsigned> {
    const auto *choice = llvm::find(choices, text);
    if (choice == choices.end())
      return std::nullopt;
    return choice - choices.begin();
  });
}

unsigned Decoder::expectOneOf(Choices choices) {
  if (std::optional<unsigned> choice = acceptOneOf(choices))
    return *choice;
  failAsUnimplemented();
}

std::optional<StringRef> Decoder::acceptPrefixed(StringRef prefix) {
  return takeFirst(modifiers, [&](StringRef text) {
    return text.consume_front(prefix) ? std::optional(text) : std::nullopt;
  });
}

std::optional<Type> Decoder::acceptType() {
  return takeFirst(modifiers, Type::parse);
}

Type Decoder::type() {
  if (std::optional<Type> type = acceptType())
    return *type;
  failAsUnimplemented();
}

Space Decoder::space() {
  Space space = takeFirst(modifiers, parseSpace).value_or(Space::Generic);
  if (space == Space::Register)
    failAsUnimplemented();
  if (space == Space::SharedCluster)
    require(Feature::Hopper);
  return space;
}

unsigned Decoder::vectorLength() {
  std::optional<unsigned> choice = acceptOneOf({"v2", "v4", "v8"});
  return choice ? 2 << *choice : 1;
}

void Decoder::expectAligned() {
  expect("sync");
  expect("aligned");
  instruction.convergence = Instruction::Convergence::Warp;
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

const syntax::Operand &Decoder::peek() const {
  if (!hasOperand())
    fail("'{0}' has too few operands", syntax.opcode);
  return syntax.operands[next];
}

const syntax::Operand &Decoder::take() {
  const syntax::Operand &operand = peek();
  ++next;
  return operand;
}

static void checkFit(StringRef name, Reg reg, Type type, Fit fit) {
  bool fits = reg.bits == type.bits || (fit == Fit::Wider && type.bits > 1 &&
                                        reg.bits > type.bits && reg.bits <= 64);
  if (!fits)
    fail("'{0}' has {1} bits, but the instruction needs {2}", name, reg.bits,
         +type.bits);
}

/// PTX puts an instruction's results before its sources, so all are known.
Reg Decoder::protect(Reg source) {
  if (llvm::none_of(instruction.writes,
                    [&](Reg result) { return result.slot == source.slot; }))
    return source;
  return saved.emplace_back(symbols.getShadow(source), source).first;
}

Reg Decoder::getSource(const syntax::Operand &operand, Type type, Fit fit) {
  if (operand.kind == Kind::Vector && operand.elements.size() == 1)
    return getSource(operand.elements.front(), type, fit);
  if (operand.kind != Kind::Name)
    return symbols.getConstant(convertLiteral(operand, type), type.bits);
  if (operand.negated || operand.value)
    fail("'{0}' must stand alone here", operand.name);

  Symbol symbol = symbols.lookUp(operand.name);
  checkFit(operand.name, symbol.reg, type,
           symbol.space == Space::Register ? fit : Fit::Wider);
  instruction.reads.emplace_back(symbol.reg.slot, type.bits);
  return {protect(symbol.reg).slot, type.bits};
}

Reg Decoder::getResult(const syntax::Operand &operand, Type type, Fit fit) {
  if (operand.kind == Kind::Vector && operand.elements.size() == 1)
    return getResult(operand.elements.front(), type, fit);
  if (operand.kind != Kind::Name || operand.negated || operand.value)
    fail("the result of '{0}' must be a register", syntax.opcode);
  if (operand.name == "_")
    return symbols.getSink(type.bits);

  Symbol symbol = symbols.lookUp(operand.name);
  if (symbol.space != Space::Register)
    fail("'{0}' is not a register that can be written", operand.name);
  checkFit(operand.name, symbol.reg, type, fit);
  return instruction.writes.emplace_back(symbol.reg);
}

Predicate Decoder::getPredicate(const syntax::Operand &operand) {
  syntax::Operand plain = operand;
  plain.negated = false;
  return {getSource(plain, predType), operand.negated};
}

llvm::ArrayRef<syntax::Operand> Decoder::takeVector(unsigned count) {
  const syntax::Operand &operand = take();
  llvm::ArrayRef<syntax::Operand> elements = operand;
  if (operand.kind == Kind::Vector)
    elements = operand.elements;
  if (elements.size() != count)
    fail("'{0}' needs a vector of {1} here, not {2}", syntax.opcode, count,
         elements.size());
  return elements;
}

std::vector<Reg> Decoder::sources(Type type, unsigned count, Fit fit) {
  std::vector<Reg> regs;
  for (const syntax::Operand &element : takeVector(count))
    regs.push_back(getSource(element, type, fit));
  return regs;
}

std::vector<Reg> Decoder::results(Type type, unsigned count, Fit fit) {
  std::vector<Reg> regs;
  for (const syntax::Operand &element : takeVector(count))
    regs.push_back(getResult(element, type, fit));
  return regs;
}

std::pair<Reg, Reg> Decoder::resultAndPredicate(Type type) {
  const syntax::Operand &operand = take();
  if (operand.kind != Kind::Pair)
    return {getResult(operand, type), symbols.getSink(1)};
  return {getResult(operand.elements[0], type),
          getResult(operand.elements[1], predType)};
}

uint64_t Decoder::immediate() {
  const syntax::Operand &operand = take();
  if (operand.kind != Kind::Integer)
    fail("'{0}' needs a literal integer as operand {1}", syntax.opcode, next);
  return operand.value;
}

Address Decoder::getAddress(const syntax::Operand &operand, Space space) {
  if (operand.kind == Kind::Integer)
    return {space, symbols.getConstant(operand.value, 64)};
  if (operand.kind != Kind::Name || operand.negated)
    fail("'{0}' has a malformed address", syntax.opcode);

  Symbol symbol = symbols.lookUp(operand.name);
  if (symbol.reg.bits != 32 && symbol.reg.bits != 64)
    fail("the address '{0}' must have 32 or 64 bits", operand.name);
  instruction.reads.push_back(symbol.reg);
  uint64_t window = space == Space::Generic ? getWindow(symbol.space) : 0;
  return {space, protect(symbol.reg), operand.value + window};
}

Address Decoder::address(Space space) {
  const syntax::Operand &operand = take();
  if (operand.kind != Kind::Address || operand.elements.size() != 1)
    fail("'{0}' needs an address as operand {1}", syntax.opcode, next);
  return getAddress(operand.elements.front(), space);
}

unsigned Decoder::label() {
  return instruction.targets.emplace_back(symbols.lookUpLabel(take().name));
}

Reg Decoder::memberMask() {
  instruction.convergence = Instruction::Convergence::Members;
  Reg mask = source(b32Type);
  // Convergence is judged before any copy is made.
  bool isSaved = !saved.empty() && saved.back().first.slot == mask.slot;
  instruction.memberMask = isSaved ? saved.back().second : mask;
  return mask;
}

} // namespace quartile::sim
