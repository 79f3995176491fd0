//===- Lexer.cpp - Split PTX into tokens ----------------------------------===//

#include "Syntax/Lexer.h"

#include "Support/Fault.h"

#include "llvm/ADT/StringExtras.h"

namespace quartile::sim {

static bool isWordCharacter(char c) {
  return llvm::isAlnum(c) || c == '_' || c == '$';
}

void Lexer::skipSpaceAndComments() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = rest.find('\n');
    } else if (rest.starts_with("/*")) {
      length = rest.find("*/", 2);
      if (length == llvm::StringRef::npos)
        fail("PTX line {0}: this comment never ends", line);
      length += 2;
    } else if (!llvm::isSpace(rest.front()) && rest != llvm::StringRef("", 1)) {
      return;
    }
    line += rest.take_front(length).count('\n');
    rest = rest.substr(length);
  }
}

size_t Lexer::measureWord(size_t start, bool allowDots) const {
  size_t end = start;
  while (end < rest.size()) {
    if (isWordCharacter(rest[end]) || (allowDots && rest[end] == '.'))
      ++end;
    else if (rest.substr(end).starts_with("::"))
      end += 2;
    else
      break;
  }
  return end;
}

size_t Lexer::measureNumber() const {
  size_t end = measureWord(0, /*allowDots=*/true);
  llvm::StringRef digits = rest.take_front(end);
  bool hasSignedExponent =
      digits.ends_with_insensitive("e") &&
      digits.drop_back().find_first_not_of("0123456789.") == digits.npos &&
      end < rest.size() && (rest[end] == '-' || rest[end] == '+');
  return hasSignedExponent ? measureWord(end + 1, /*allowDots=*/false) : end;
}

size_t Lexer::measureString() const {
  for (size_t end = 1; end < rest.size() && rest[end] != '\n'; ++end) {
    if (rest[end] == '"')
      return end + 1;
    if (rest[end] == '\\')
      ++end;
  }
  fail("PTX line {0}: this string never ends", line);
}

Token Lexer::take(Token::Kind kind, size_t length) {
  Token token{kind, rest.take_front(length), line};
  rest = rest.drop_front(length);
  return token;
}

llvm::StringRef Lexer::peekComment() const {
  llvm::StringRef text = rest.ltrim(" \t");
  return text.consume_front("//") ? text.split('\n').first.trim() : "";
}

Token Lexer::next() {
  using enum Token::Kind;
  skipSpaceAndComments();
  if (rest.empty())
    return take(End, 0);

  char first = rest.front();
  if (llvm::isDigit(first))
    return take(Number, measureNumber());
  if (isWordCharacter(first) || first == '%')
    return take(Word, measureWord(1, /*allowDots=*/true));
  if (first == '.') {
    rest = rest.drop_front();
    return take(Directive, measureWord(0, /*allowDots=*/false));
  }
  if (first == '"') {
    Token token = take(String, measureString());
    token.text = token.text.drop_front().drop_back();
    return token;
  }
  if (!llvm::isPunct(first))
    fail("PTX line {0}: unexpected byte {1:x}", line,
         static_cast<unsigned>(static_cast<uint8_t>(first)));
  return take(Punctuation, 1);
}

} // namespace quartile::sim
