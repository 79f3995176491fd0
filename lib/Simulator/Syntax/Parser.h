//===- Parser.h - The syntax tree of a PTX module ---------------*- C++ -*-===//
//
// The parser knows the shape of statements but not what any instruction means.
// The tree refers to the text, which must outlive it.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_SYNTAX_PARSER_H
#define QUARTILE_SIMULATOR_SYNTAX_PARSER_H

#include "Syntax/Types.h"

#include <array>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace quartile::sim::syntax {

struct Operand {
  enum class Kind : uint8_t {
    /// `name`, `!name`, or `name + value`.
    Name,
    Integer,
    /// `value` holds the bits.
    Float32,
    Float64,
    /// `{a, b}`
    Vector,
    /// `[a + 4]`, `[map, {x, y}]`
    Address,
    /// `a|b`
    Pair,
    /// `(a, b)`, in a call.
    List,
  };

  Kind kind = Kind::Integer;
  llvm::StringRef name;
  uint64_t value = 0;
  bool negated = false;
  /// In an initialiser, `generic(name)`.
  bool isGeneric = false;
  std::vector<Operand> elements;
};

/// A place in the program that the PTX was compiled from.
struct SourceLocation {
  unsigned file = 0;
  unsigned line = 0;
};

struct Instruction {
  std::string opcode;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  unsigned line = 0;
  SourceLocation source;
  /// It comes after `.pragma "nounroll"`.
  bool forbidsUnrolling = false;
  /// What follows it on its line after `//`, with C's octal escapes undone.
  std::string comment;
};

struct Variable {
  llvm::StringRef name;
  Space space = Space::Register;
  Type type;
  unsigned alignment = 1;
  /// In bytes; 0 for an array without a size.
  uint64_t size = 0;
  bool isArray = false;
  /// `N` in `%r<N>`, or 0.
  uint64_t numbered = 0;
  std::vector<Operand> initializer;
  unsigned line = 0;
};

struct Label {
  llvm::StringRef name;
  /// Those of a `.branchtargets` directive.
  std::vector<llvm::StringRef> targets;
  unsigned line = 0;
};

struct Block;
using Statement = std::variant<Instruction, Variable, Label, Block>;

struct Block {
  std::vector<Statement> statements;
};

using Extents = std::array<unsigned, 3>;

struct Function {
  llvm::StringRef name;
  bool isEntry = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::optional<Block> body;

  std::optional<Extents> requiredThreads;
  std::optional<Extents> maxThreads;
  std::optional<Extents> requiredCluster;
  std::optional<unsigned> maxRegisters;
};

struct Module {
  /// Ten times the major version, plus the minor.
  unsigned version = 0;
  llvm::StringRef target;
  std::vector<Variable> variables;
  std::vector<Function> functions;
  std::map<unsigned, std::string> files;
};

/// Throws a `Fault` that gives the line.
Module parse(llvm::StringRef text);

} // namespace quartile::sim::syntax

#endif // QUARTILE_SIMULATOR_SYNTAX_PARSER_H
