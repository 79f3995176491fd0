//===- Symbols.h - Give names their registers and addresses -----*- C++ -*-===//
//
// Registers, literals and the module's variables get their storage when they
// are first used, so a kernel pays only for what it touches.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_DECODE_SYMBOLS_H
#define QUARTILE_SIMULATOR_DECODE_SYMBOLS_H

#include "Machine/Program.h"
#include "Syntax/Parser.h"

#include "llvm/ADT/StringMap.h"

#include <deque>
#include <map>

namespace quartile::sim {

struct Symbol {
  Space space = Space::Register;
  /// The register itself, or one that holds the variable's address.
  Reg reg;
};

class Symbols {
public:
  Symbols(const syntax::Module &module, Program &program);

  /// The scope of a function hides those of its callers.
  void pushScope(bool isFunction);
  void popScope();

  void declare(const syntax::Variable &variable);
  void declareKernelParameter(const syntax::Variable &variable);
  void bind(llvm::StringRef name, Symbol symbol);
  Symbol lookUp(llvm::StringRef name);

  /// Labels are declared on entry to their block, and placed when reached.
  void declareLabel(const syntax::Label &label);
  unsigned createLabel();
  void placeLabel(unsigned label);
  unsigned lookUpLabel(llvm::StringRef name) const;
  llvm::SmallVector<unsigned> lookUpBranchTargets(llvm::StringRef name) const;

  /// A register without a name.
  Reg allocate(unsigned bits);
  Reg getConstant(uint64_t value, unsigned bits);
  /// A register to write what nobody reads.
  Reg getSink(unsigned bits) const { return {sink.slot, bits}; }
  /// A register that can hold a copy of `reg` during one instruction.
  Reg getShadow(Reg reg);
  Reg getCarryFlag() const { return carry; }

  /// Places dynamic shared memory after all that is static.
  void finishLayout();

  Program &program;

private:
  struct Scope {
    bool isFunction = false;
    unsigned localTop = 0;
    llvm::StringMap<Symbol> symbols;
    /// Declarations such as `%r<8>`, by stem.
    llvm::StringMap<const syntax::Variable *> numbered;
    llvm::StringMap<std::pair<unsigned, const syntax::Label *>> labels;
  };

  Reg addPreset(Preset preset, unsigned bits);
  Symbol place(const syntax::Variable &variable);
  uint64_t placeData(const syntax::Variable &variable);
  std::optional<Symbol> findIn(Scope &scope, llvm::StringRef name);
  std::pair<unsigned, const syntax::Label *>
  findLabel(llvm::StringRef name) const;

  std::deque<Scope> scopes;
  llvm::StringMap<const syntax::Variable *> moduleVariables;
  llvm::StringMap<Symbol> globals;
  std::map<const syntax::Variable *, uint64_t> dataOffsets;
  /// A function's shared variables exist once, however often it is inlined.
  std::map<const syntax::Variable *, uint64_t> sharedOffsets;
  std::map<std::pair<uint64_t, bool>, Reg> constants;
  std::map<uint32_t, Reg> shadows;
  Reg sink;
  Reg carry;
  unsigned localTop = 0;
  unsigned sharedTop = Program::sharedBase;
  unsigned dynamicAlignment = 16;
  unsigned dataNesting = 0;
};

/// The bits of a literal as a value of `type`.
uint64_t convertLiteral(const syntax::Operand &literal, Type type);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_DECODE_SYMBOLS_H
