//===- Symbols.cpp - Give names their registers and addresses -------------===//

#include "Decode/Symbols.h"

#include "Decode/SpecialRegisters.h"
#include "Machine/Cluster.h"
#include "Numerics/Formats.h"

#include "llvm/Support/SaveAndRestore.h"

using llvm::StringRef;

namespace quartile::sim {

static constexpr unsigned maxSlots = 1 << 20;
static constexpr unsigned maxLocalBytes = 512 << 10;
static constexpr unsigned maxParameterBytes = 32764;
static constexpr unsigned maxStaticSharedBytes = 48 << 10;
static constexpr unsigned maxDataBytes = 1 << 28;

uint64_t convertLiteral(const syntax::Operand &literal, Type type) {
  using enum syntax::Operand::Kind;
  if (literal.kind == Integer && type.kind == Type::Pred)
    return literal.value != 0;
  if (literal.kind == Float64 && type.bits == 32)
    return encode(formats::f32, decode(formats::f64, literal.value));
  if (literal.kind == Float32 && type == f64Type)
    return encode(formats::f64, decode(formats::f32, literal.value));
  if (literal.kind != Integer && literal.kind != Float32 &&
      literal.kind != Float64)
    fail("expected a register or a number");
  return literal.value & lowBits(type.bits);
}

/// Takes room for `variable` at `top`, which may not pass `limit`.
static uint64_t bump(unsigned &top, const syntax::Variable &variable,
                     unsigned limit) {
  uint64_t offset = llvm::alignTo(top, variable.alignment);
  if (offset + variable.size > limit)
    fail("'{0}' does not fit in its state space", variable.name);
  top = offset + variable.size;
  return offset;
}

Symbols::Symbols(const syntax::Module &module, Program &program)
    : program(program), sink(allocate(128)), carry(allocate(32)) {
  for (const syntax::Variable &variable : module.variables)
    moduleVariables[variable.name] = &variable;
}

void Symbols::pushScope(bool isFunction) {
  scopes.push_back({isFunction, localTop});
}

void Symbols::popScope() {
  localTop = scopes.back().localTop;
  scopes.pop_back();
}

Reg Symbols::allocate(unsigned bits) {
  Reg reg{program.slotCount, bits};
  program.slotCount += reg.getSlotCount();
  if (program.slotCount > maxSlots)
    fail("the kernel uses too many registers");
  return reg;
}

Reg Symbols::getShadow(Reg reg) {
  auto [entry, isNew] = shadows.try_emplace(reg.slot);
  if (isNew)
    entry->second = allocate(reg.bits);
  return entry->second;
}

Reg Symbols::addPreset(Preset preset, unsigned bits) {
  preset.reg = allocate(bits);
  return program.presets.emplace_back(std::move(preset)).reg;
}

Reg Symbols::getConstant(uint64_t value, unsigned bits) {
  if (bits > 64)
    fail("a literal has at most 64 bits");
  auto [entry, isNew] = constants.try_emplace({value, bits > 32});
  if (isNew)
    entry->second =
        addPreset({.value = [=](const Warp &, unsigned) { return value; }},
                  std::max(bits, 32U));
  return {entry->second.slot, bits};
}

//===----------------------------------------------------------------------===//
// Variables
//===----------------------------------------------------------------------===//

uint64_t Symbols::placeData(const syntax::Variable &variable) {
  if (auto known = dataOffsets.find(&variable); known != dataOffsets.end())
    return known->second;
  llvm::SaveAndRestore nesting(dataNesting, dataNesting + 1);
  if (dataNesting > 64)
    fail("initialisers refer to each other too deeply");

  unsigned top = program.data.bytes.size();
  uint64_t offset = dataOffsets[&variable] = bump(top, variable, maxDataBytes);
  program.data.bytes.resize(top);

  uint64_t position = offset;
  for (const syntax::Operand &element : variable.initializer) {
    uint64_t value = 0;
    if (element.kind == syntax::Operand::Kind::Name) {
      const syntax::Variable *target = moduleVariables.lookup(element.name);
      if (!target || variable.type.bits != 64 ||
          (target->space != Space::Global && target->space != Space::Const))
        fail("'{0}' cannot be initialised with '{1}'", variable.name,
             element.name);
      value = placeData(*target) + element.value;
      program.data.relocations.push_back(position);
    } else {
      value = convertLiteral(element, variable.type);
    }
    std::memcpy(&program.data.bytes[position], &value,
                std::min(variable.type.getBytes(), 8U));
    position += variable.type.getBytes();
  }
  return offset;
}

Symbol Symbols::place(const syntax::Variable &variable) {
  auto at = [&](auto address) {
    return Symbol{variable.space, addPreset({.value = address}, 64)};
  };
  switch (variable.space) {
  case Space::Register:
    return {Space::Register, allocate(variable.type.bits)};
  case Space::Local:
  case Space::Param: {
    uint64_t offset = bump(localTop, variable, maxLocalBytes);
    program.localBytes = std::max(program.localBytes, localTop);
    return {variable.space, getConstant(offset, 64)};
  }
  case Space::Shared:
    if (variable.size == 0) {
      dynamicAlignment = std::max(dynamicAlignment, variable.alignment);
      return at([](const Warp &warp, unsigned) {
        return warp.cta.getSharedAddress(
            warp.cluster.grid.program.dynamicSharedOffset);
      });
    }
    if (!sharedOffsets.contains(&variable))
      sharedOffsets[&variable] =
          bump(sharedTop, variable, Program::sharedBase + maxStaticSharedBytes);
    return at([offset = sharedOffsets[&variable]](const Warp &warp, unsigned) {
      return warp.cta.getSharedAddress(offset);
    });
  default:
    return at([offset = placeData(variable)](const Warp &warp, unsigned) {
      return warp.cluster.grid.dataAddress + offset;
    });
  }
}

void Symbols::bind(StringRef name, Symbol symbol) {
  if (!scopes.back().symbols.try_emplace(name, symbol).second)
    fail("'{0}' is declared twice", name);
}

void Symbols::declare(const syntax::Variable &variable) {
  if (variable.numbered)
    scopes.back().numbered[variable.name] = &variable;
  else
    bind(variable.name, place(variable));
}

void Symbols::declareKernelParameter(const syntax::Variable &variable) {
  using enum Parameter::Kind;
  Type type = variable.type;
  Parameter::Kind kind = type.isFloat() ? Float : Integer;
  if (variable.isArray || variable.size > 8)
    kind = Bytes;
  else if (type.kind == Type::Bits)
    kind = Bits;

  uint64_t offset = bump(program.parameterBytes, variable, maxParameterBytes);
  program.parameters.push_back(
      {variable.name.str(), kind, static_cast<unsigned>(variable.size)});
  program.parameterOffsets.push_back(offset);
  auto address = [offset](const Warp &warp, unsigned) {
    return warp.cluster.grid.parameterAddress + offset;
  };
  bind(variable.name, {Space::Param, addPreset({.value = address}, 64)});
}

std::optional<Symbol> Symbols::findIn(Scope &scope, StringRef name) {
  if (auto known = scope.symbols.find(name); known != scope.symbols.end())
    return known->second;
  StringRef stem = name.rtrim("0123456789");
  const syntax::Variable *family = scope.numbered.lookup(stem);
  uint64_t number = 0;
  if (!family || name.substr(stem.size()).getAsInteger(10, number) ||
      number >= family->numbered)
    return std::nullopt;
  return scope.symbols[name] = place(*family);
}

Symbol Symbols::lookUp(StringRef name) {
  for (Scope &scope : llvm::reverse(scopes)) {
    if (std::optional<Symbol> symbol = findIn(scope, name))
      return *symbol;
    if (scope.isFunction)
      break;
  }
  if (auto known = globals.find(name); known != globals.end())
    return known->second;
  if (const syntax::Variable *variable = moduleVariables.lookup(name))
    return globals[name] = place(*variable);
  if (std::optional<Preset> special = getSpecialRegister(name)) {
    if (name.contains("cluster") && program.target.capacities.clusterSize == 1)
      fail("the target {0} lacks '{1}'", program.target.name, name);
    return globals[name] = {Space::Const, addPreset(*special, 64)};
  }
  fail("'{0}' is not declared", name);
}

void Symbols::finishLayout() {
  program.dynamicSharedOffset = llvm::alignTo(sharedTop, dynamicAlignment);
}

//===----------------------------------------------------------------------===//
// Labels
//===----------------------------------------------------------------------===//

unsigned Symbols::createLabel() {
  program.labels.push_back(0);
  return program.labels.size() - 1;
}

void Symbols::declareLabel(const syntax::Label &label) {
  if (!scopes.back()
           .labels.try_emplace(label.name, createLabel(), &label)
           .second)
    fail("the label '{0}' is declared twice", label.name);
}

void Symbols::placeLabel(unsigned label) {
  program.labels[label] = program.instructions.size();
}

std::pair<unsigned, const syntax::Label *>
Symbols::findLabel(StringRef name) const {
  for (const Scope &scope : llvm::reverse(scopes)) {
    if (auto known = scope.labels.find(name); known != scope.labels.end())
      return known->second;
    if (scope.isFunction)
      break;
  }
  fail("the label '{0}' is not declared", name);
}

unsigned Symbols::lookUpLabel(StringRef name) const {
  return findLabel(name).first;
}

llvm::SmallVector<unsigned> Symbols::lookUpBranchTargets(StringRef name) const {
  llvm::SmallVector<unsigned> targets;
  for (StringRef target : findLabel(name).second->targets)
    targets.push_back(lookUpLabel(target));
  return targets;
}

} // namespace quartile::sim
