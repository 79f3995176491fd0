//===- Decoder.h - Take an instruction apart --------------------*- C++ -*-===//
//
// The code for an opcode takes modifiers and operands from a decoder, and
// returns a closure that executes the instruction. Whatever it leaves behind is
// an error, so a form that is not implemented is never run as another.
//
// A source that is also a result is handed out as a copy, made just before the
// closure runs. So a closure may write its results in any order.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_DECODE_DECODER_H
#define QUARTILE_SIMULATOR_DECODE_DECODER_H

#include "Decode/Symbols.h"
#include "Machine/Addressing.h"

namespace quartile::sim {

/// Loads, stores and conversions may use a register wider than their type.
enum class Fit : uint8_t { Exact, Wider };

/// Something that not every target has.
enum class Feature : uint8_t {
  /// sm_86 and later.
  XorSign,
  /// sm_89 and later.
  FP8,
  /// sm_90 and later.
  Hopper,
  /// sm_90a and later targets with `a` or `f`.
  HopperSpecific,
  /// sm_90a alone.
  Wgmma,
  /// sm_100 and later.
  Blackwell,
  /// The same, with `a` or `f`.
  BlackwellSpecific,
  /// The sm_100 and sm_110 families.
  Tcgen05,
  /// The same, with `a` alone.
  Tcgen05Chip,
  /// The sm_120 family, with `a` or `f`.
  NarrowMmaSync,
};

class Decoder {
public:
  Decoder(Symbols &symbols, const syntax::Instruction &syntax,
          Instruction &instruction);

  /// The opcode up to its first dot.
  llvm::StringRef getName() const { return name; }
  std::string getComment() const { return syntax.comment; }
  void require(Feature feature) const;
  void requireVersion(unsigned version) const;
  [[noreturn]] void failAsUnimplemented() const;
  /// Checks that everything has been taken.
  void finish() const;
  /// Makes `action` start with the copies of the sources that it overwrites.
  Action withSourcesSaved(Action action) const;

  // Modifiers may come in any order.
  using Choices = std::initializer_list<llvm::StringRef>;
  bool accept(llvm::StringRef modifier);
  void expect(llvm::StringRef modifier) { expectOneOf({modifier}); }
  /// These return the index of the choice.
  std::optional<unsigned> acceptOneOf(Choices choices);
  unsigned expectOneOf(Choices choices);
  /// Takes a modifier that starts with `prefix`, and returns the rest of it.
  std::optional<llvm::StringRef> acceptPrefixed(llvm::StringRef prefix);
  std::optional<Type> acceptType();
  Type type();
  Space space();
  /// From `.v2`, `.v4` or `.v8`; otherwise 1.
  unsigned vectorLength();

  // Operands are taken in order.
  size_t getOperandCount() const { return syntax.operands.size(); }
  bool hasOperand() const { return next < syntax.operands.size(); }
  const syntax::Operand &peek() const;
  const syntax::Operand &take();
  Reg source(Type type, Fit fit = Fit::Exact) {
    return getSource(take(), type, fit);
  }
  Reg result(Type type, Fit fit = Fit::Exact) {
    return getResult(take(), type, fit);
  }
  std::vector<Reg> sources(Type type, unsigned count, Fit fit = Fit::Exact);
  std::vector<Reg> results(Type type, unsigned count, Fit fit = Fit::Exact);
  /// `d` or `d|p`.
  std::pair<Reg, Reg> resultAndPredicate(Type type);
  Predicate predicate() { return getPredicate(take()); }
  uint64_t immediate();
  Address address(Space space);
  unsigned label();

  Reg getSource(const syntax::Operand &operand, Type type,
                Fit fit = Fit::Exact);
  Reg getResult(const syntax::Operand &operand, Type type,
                Fit fit = Fit::Exact);
  Predicate getPredicate(const syntax::Operand &operand);
  /// Takes what stands inside the brackets.
  Address getAddress(const syntax::Operand &operand, Space space);

  /// Takes `.sync.aligned`, and makes the warp converge here.
  void expectAligned();
  /// Takes a member mask, and makes its lanes converge here.
  Reg memberMask();

  Symbols &symbols;
  Instruction &instruction;

private:
  llvm::ArrayRef<syntax::Operand> takeVector(unsigned count);
  /// The register itself, or its copy if it is also a result.
  Reg protect(Reg source);

  const syntax::Instruction &syntax;
  llvm::StringRef name;
  llvm::SmallVector<llvm::StringRef, 8> modifiers;
  size_t next = 0;
  /// Each copy, and its original.
  llvm::SmallVector<std::pair<Reg, Reg>, 1> saved;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_DECODE_DECODER_H
