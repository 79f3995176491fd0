//===- Parser.cpp - Recursive descent over PTX ----------------------------===//

#include "Syntax/Parser.h"

#include "Support/Fault.h"
#include "Syntax/Lexer.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/SaveAndRestore.h"

#include <bit>

using llvm::StringRef;

namespace quartile::sim::syntax {
namespace {

constexpr unsigned maxNesting = 64;
constexpr uint64_t maxVariableBytes = 1 << 28;

/// Undoes the C escapes that compilers put in file names and comments.
std::string unescape(StringRef text) {
  std::string result;
  while (!text.empty()) {
    unsigned code = 0;
    if (text.consume_front("\\") && !text.take_front(3).getAsInteger(8, code)) {
      result += static_cast<char>(code);
      text = text.substr(3);
    } else {
      result += text.take_front();
      text = text.substr(1);
    }
  }
  return result;
}

class Parser {
public:
  explicit Parser(StringRef text) : lexer(text), token(lexer.next()) {}

  Module parseModule();

private:
  using enum Token::Kind;

  Token advance() { return std::exchange(token, lexer.next()); }
  bool at(Token::Kind kind, StringRef text) const {
    return token.kind == kind && token.text == text;
  }
  bool accept(Token::Kind kind, StringRef text);
  bool accept(StringRef punctuation) {
    return accept(Punctuation, punctuation);
  }
  [[noreturn]] void expected(StringRef what) const;
  void expect(StringRef punctuation);
  StringRef expect(Token::Kind kind, StringRef what);
  unsigned expectUnsigned();
  llvm::SaveAndRestore<unsigned> nest();
  void skipLine(unsigned line);
  void skipPast(StringRef punctuation);

  void parseHeader();
  bool parseAnnotation();
  Operand parseNumber();
  Operand parseTerm();
  Operand parseSum();
  Operand parseOperand();
  Operand parseGroup(Operand::Kind kind, StringRef close);
  void parseInitializer(std::vector<Operand> &values);
  Variable parseVariableType();
  Variable parseDeclarator(Variable variable);
  template <typename Container>
  void parseDeclaration(Container &into);
  std::vector<Variable> parseParameters();
  Extents parseExtents();
  void parseFunction();
  void parseLabel(Token name, Block &block);
  void parseInstructionOrLabel(Block &block);
  Block parseBlock();

  Lexer lexer;
  Token token;
  Module module;
  SourceLocation source;
  bool forbidsUnrolling = false;
  unsigned depth = 0;
  bool inCall = false;
};

bool Parser::accept(Token::Kind kind, StringRef text) {
  if (!at(kind, text))
    return false;
  advance();
  return true;
}

void Parser::expected(StringRef what) const {
  if (token.kind == End)
    fail("PTX line {0}: expected {1}, but the text ends", token.line, what);
  fail("PTX line {0}: expected {1}, found '{2}{3}'", token.line, what,
       token.kind == Directive ? "." : "", token.text.take_front(60));
}

void Parser::expect(StringRef punctuation) {
  if (!accept(punctuation))
    expected(format("'{0}'", punctuation));
}

StringRef Parser::expect(Token::Kind kind, StringRef what) {
  if (token.kind != kind)
    expected(what);
  return advance().text;
}

unsigned Parser::expectUnsigned() {
  unsigned value = 0;
  if (token.kind != Number || token.text.getAsInteger(0, value))
    expected("a 32-bit number");
  advance();
  return value;
}

llvm::SaveAndRestore<unsigned> Parser::nest() {
  if (depth == maxNesting)
    fail("PTX line {0}: nested more than {1} deep", token.line, maxNesting);
  return {depth, depth + 1};
}

void Parser::skipLine(unsigned line) {
  while (token.kind != End && token.line == line)
    advance();
}

void Parser::skipPast(StringRef punctuation) {
  while (token.kind != End && !at(Punctuation, punctuation))
    advance();
  expect(punctuation);
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

Operand Parser::parseNumber() {
  StringRef text = token.text;
  Operand number;
  bool isBad = false;
  if (text.consume_front_insensitive("0f")) {
    number.kind = Operand::Kind::Float32;
    isBad = text.size() != 8 || text.getAsInteger(16, number.value);
  } else if (text.consume_front_insensitive("0d")) {
    number.kind = Operand::Kind::Float64;
    isBad = text.size() != 16 || text.getAsInteger(16, number.value);
  } else if (text.rtrim('U').getAsInteger(0, number.value)) {
    double value = 0;
    isBad = text.find_first_of(".eE") == StringRef::npos ||
            text.starts_with_insensitive("0x") || !llvm::to_float(text, value);
    number.kind = Operand::Kind::Float64;
    number.value = std::bit_cast<uint64_t>(value);
  }
  if (isBad)
    expected("a number of at most 64 bits");
  advance();
  return number;
}

Operand Parser::parseTerm() {
  auto nesting = nest();
  if (token.kind == Number)
    return parseNumber();
  if (token.kind == Word)
    return {.kind = Operand::Kind::Name, .name = advance().text};
  if (accept("(")) {
    Operand inner = parseSum();
    expect(")");
    return inner;
  }
  if (accept("!")) {
    Operand inner = parseTerm();
    if (inner.kind == Operand::Kind::Name)
      inner.negated = !inner.negated;
    else
      inner.value = !inner.value;
    return inner;
  }
  bool isComplement = accept("~");
  if (!isComplement && !accept("-"))
    expected("an operand");
  Operand inner = parseTerm();
  if (inner.kind == Operand::Kind::Integer)
    inner.value = isComplement ? ~inner.value : -inner.value;
  else if (inner.kind == Operand::Kind::Name || isComplement)
    fail("PTX line {0}: this operand cannot be negated", token.line);
  else
    inner.value ^= 1ULL << (inner.kind == Operand::Kind::Float32 ? 31 : 63);
  return inner;
}

Operand Parser::parseSum() {
  Operand sum = parseTerm();
  while (accept("+") || at(Punctuation, "-")) {
    Operand term = parseTerm();
    if (term.kind != Operand::Kind::Integer ||
        sum.kind > Operand::Kind::Integer)
      fail("PTX line {0}: an offset must be an integer", token.line);
    sum.value += term.value;
  }
  return sum;
}

Operand Parser::parseGroup(Operand::Kind kind, StringRef close) {
  auto nesting = nest();
  Operand group{.kind = kind};
  if (kind == Operand::Kind::List && accept(close))
    return group;
  do
    group.elements.push_back(parseOperand());
  while (accept(","));
  expect(close);
  return group;
}

Operand Parser::parseOperand() {
  if (accept("{"))
    return parseGroup(Operand::Kind::Vector, "}");
  if (accept("["))
    return parseGroup(Operand::Kind::Address, "]");
  if (inCall && accept("("))
    return parseGroup(Operand::Kind::List, ")");
  Operand first = parseSum();
  if (!accept("|"))
    return first;
  return {.kind = Operand::Kind::Pair, .elements = {first, parseSum()}};
}

//===----------------------------------------------------------------------===//
// Variables
//===----------------------------------------------------------------------===//

void Parser::parseInitializer(std::vector<Operand> &values) {
  auto nesting = nest();
  if (accept("{")) {
    do
      parseInitializer(values);
    while (accept(","));
    expect("}");
  } else if (accept(Word, "generic")) {
    values.push_back(parseSum());
    values.back().isGeneric = true;
  } else {
    values.push_back(parseSum());
  }
}

Variable Parser::parseVariableType() {
  std::optional<Space> space = parseSpace(token.text);
  if (token.kind != Directive || !space || space == Space::SharedCluster)
    expected("a declaration");
  Variable variable{.space = *space, .line = advance().line};

  unsigned elements = 1;
  bool describesPointee = false;
  while (token.kind == Directive) {
    if (accept(Directive, "align")) {
      unsigned alignment = expectUnsigned();
      if (!llvm::isPowerOf2_32(alignment) || alignment > 4096)
        fail("PTX line {0}: bad alignment {1}", variable.line, alignment);
      if (!describesPointee)
        variable.alignment = alignment;
      continue;
    }
    if (std::optional<Type> type = Type::parse(token.text)) {
      variable.type = *type;
      variable.size = uint64_t(type->getBytes()) * elements;
    } else if (token.text == "ptr") {
      describesPointee = true;
    } else if (*space != Space::Register &&
               (token.text == "v2" || token.text == "v4")) {
      elements = token.text.back() - '0';
    } else if (!describesPointee || !parseSpace(token.text)) {
      expected("a type");
    }
    advance();
  }
  if (variable.size == 0)
    expected("a type");
  variable.alignment = std::max<unsigned>(variable.alignment, variable.size);
  return variable;
}

Variable Parser::parseDeclarator(Variable variable) {
  variable.name = expect(Word, "a name");
  if (variable.space == Space::Register) {
    if (accept("<")) {
      variable.numbered = expectUnsigned();
      expect(">");
    }
    return variable;
  }
  while (accept("[")) {
    variable.isArray = true;
    variable.size *= token.kind == Number ? expectUnsigned() : 0;
    if (variable.size > maxVariableBytes)
      fail("PTX line {0}: '{1}' is too large", variable.line, variable.name);
    expect("]");
  }
  if (accept("=")) {
    parseInitializer(variable.initializer);
    uint64_t bytes = variable.initializer.size() * variable.type.getBytes();
    if (variable.size == 0)
      variable.size = bytes;
    if (bytes > variable.size)
      fail("PTX line {0}: too many values for '{1}'", variable.line,
           variable.name);
  }
  return variable;
}

template <typename Container>
void Parser::parseDeclaration(Container &into) {
  Variable common = parseVariableType();
  do
    into.emplace_back(parseDeclarator(common));
  while (accept(","));
  expect(";");
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

bool Parser::parseAnnotation() {
  unsigned line = token.line;
  if (accept(Directive, "pragma")) {
    forbidsUnrolling |= token.text == "nounroll";
    skipPast(";");
  } else if (accept(Directive, "loc")) {
    source.file = expectUnsigned();
    source.line = expectUnsigned();
    expectUnsigned();
    if (at(Punctuation, ","))
      skipLine(line);
  } else if (accept(Directive, "file")) {
    std::string &name = module.files[expectUnsigned()];
    name = unescape(expect(String, "a file name"));
    if (token.kind == String)
      name += "/" + unescape(advance().text);
    if (at(Punctuation, ","))
      skipLine(line);
  } else {
    return false;
  }
  return true;
}

void Parser::parseLabel(Token name, Block &block) {
  Label label{.name = name.text, .line = name.line};
  if (accept(Directive, "branchtargets")) {
    do
      label.targets.push_back(expect(Word, "a label"));
    while (accept(","));
    expect(";");
  }
  block.statements.emplace_back(std::move(label));
}

void Parser::parseInstructionOrLabel(Block &block) {
  Instruction instruction{.line = token.line,
                          .source = source,
                          .forbidsUnrolling =
                              std::exchange(forbidsUnrolling, false)};
  if (accept("@"))
    instruction.guard = parseTerm();
  Token first = token;
  instruction.opcode = expect(Word, "an instruction");
  if (!instruction.guard && accept(":"))
    return parseLabel(first, block);

  while (token.kind == Directive)
    instruction.opcode += "." + advance().text.str();
  inCall = first.text.split('.').first == "call";
  if (!at(Punctuation, ";")) {
    do
      instruction.operands.push_back(parseOperand());
    while (accept(","));
  }
  instruction.comment = unescape(lexer.peekComment());
  expect(";");
  block.statements.emplace_back(std::move(instruction));
}

Block Parser::parseBlock() {
  auto nesting = nest();
  Block block;
  expect("{");
  while (!accept("}")) {
    if (parseAnnotation() || accept(";"))
      continue;
    if (at(Punctuation, "{"))
      block.statements.emplace_back(parseBlock());
    else if (token.kind == Directive)
      parseDeclaration(block.statements);
    else
      parseInstructionOrLabel(block);
  }
  return block;
}

std::vector<Variable> Parser::parseParameters() {
  std::vector<Variable> parameters;
  if (!accept("(") || accept(")"))
    return parameters;
  do
    parameters.push_back(parseDeclarator(parseVariableType()));
  while (accept(","));
  expect(")");
  return parameters;
}

Extents Parser::parseExtents() {
  Extents extents = {expectUnsigned(), 1, 1};
  for (unsigned axis = 1; axis < 3 && accept(","); ++axis)
    extents[axis] = expectUnsigned();
  return extents;
}

void Parser::parseFunction() {
  Function function{.isEntry = advance().text == "entry"};
  if (!function.isEntry)
    function.results = parseParameters();
  function.name = expect(Word, "a function name");
  function.parameters = parseParameters();

  while (token.kind == Directive) {
    if (accept(Directive, "reqntid"))
      function.requiredThreads = parseExtents();
    else if (accept(Directive, "maxntid"))
      function.maxThreads = parseExtents();
    else if (accept(Directive, "reqnctapercluster"))
      function.requiredCluster = parseExtents();
    else if (accept(Directive, "maxnreg"))
      function.maxRegisters = expectUnsigned();
    else if (accept(Directive, "minnctapersm") ||
             accept(Directive, "maxclusterrank"))
      expectUnsigned();
    else if (!accept(Directive, "explicitcluster") &&
             !accept(Directive, "noreturn") && !parseAnnotation())
      expected("a function body");
  }
  source = {};
  if (!accept(";"))
    function.body = parseBlock();
  module.functions.push_back(std::move(function));
}

void Parser::parseHeader() {
  if (!accept(Directive, "version"))
    expected("'.version'");
  auto [majorText, minorText] = token.text.split('.');
  uint8_t major = 0;
  uint8_t minor = 0;
  if (majorText.getAsInteger(10, major) || minorText.getAsInteger(10, minor))
    expected("a version such as 8.8");
  module.version = 10 * major + minor;
  advance();

  if (!accept(Directive, "target"))
    expected("'.target'");
  if (!token.text.starts_with("sm_"))
    expected("a target such as sm_100a");
  module.target = advance().text;
  while (accept(","))
    expect(Word, "a target option");
  if (!accept(Directive, "address_size") || !accept(Number, "64"))
    expected("'.address_size 64'");
}

Module Parser::parseModule() {
  parseHeader();
  while (token.kind != End) {
    if (parseAnnotation() || accept(Directive, "visible") ||
        accept(Directive, "extern") || accept(Directive, "weak") ||
        accept(Directive, "common"))
      continue;
    if (accept(Directive, "section"))
      skipPast("}");
    else if (at(Directive, "entry") || at(Directive, "func"))
      parseFunction();
    else
      parseDeclaration(module.variables);
  }
  return std::move(module);
}

} // namespace

Module parse(StringRef text) { return Parser(text).parseModule(); }

} // namespace quartile::sim::syntax
