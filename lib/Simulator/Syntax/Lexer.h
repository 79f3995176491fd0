//===- Lexer.h - Split PTX into tokens --------------------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_SYNTAX_LEXER_H
#define QUARTILE_SIMULATOR_SYNTAX_LEXER_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace quartile::sim {

struct Token {
  enum class Kind : uint8_t {
    End,
    /// A name or an opcode, with any dots inside it: `%tid.x`, `add.s32`.
    Word,
    /// `text` leaves out the dot.
    Directive,
    Number,
    /// `text` leaves out the quotes, and keeps the escapes.
    String,
    Punctuation,
  };

  Kind kind = Kind::End;
  llvm::StringRef text;
  unsigned line = 1;
};

class Lexer {
public:
  explicit Lexer(llvm::StringRef text) : rest(text) {}

  Token next();
  /// The `//` comment that follows the last token on its line, if any.
  llvm::StringRef peekComment() const;

private:
  void skipSpaceAndComments();
  size_t measureWord(size_t start, bool allowDots) const;
  size_t measureNumber() const;
  size_t measureString() const;
  Token take(Token::Kind kind, size_t length);

  llvm::StringRef rest;
  unsigned line = 1;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_SYNTAX_LEXER_H
