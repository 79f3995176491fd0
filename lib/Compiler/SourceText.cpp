//===- SourceText.cpp - IR files as people save them ----------------------===//

#include "SourceText.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

static constexpr size_t maxMebibytes = 64;
static constexpr unsigned maxNesting = 256;

static std::optional<std::string> decode(StringRef bytes) {
  ArrayRef<char> units(bytes.begin(), bytes.end());
  if (!hasUTF16ByteOrderMark(units)) {
    bytes.consume_front("\xEF\xBB\xBF");
    return bytes.str();
  }
  std::string text;
  if (!convertUTF16ToUTF8String(units, text))
    return std::nullopt;
  return text;
}

static std::string unifyLineEnds(StringRef text) {
  std::string unified;
  unified.reserve(text.size());
  for (auto [index, character] : enumerate(text)) {
    if (character != '\r')
      unified += character;
    else if (!text.substr(index).starts_with("\r\n"))
      unified += '\n';
  }
  return unified;
}

/// What on `line`, outside strings and comments, would crash MLIR's parser.
static std::optional<std::string> findHazard(StringRef line, unsigned &depth) {
  bool inString = false;
  for (; !line.empty(); line = line.substr(1)) {
    char character = line.front();
    if (character == '"')
      inString = !inString;
    else if (inString ? character == '\\' : line.starts_with("->"))
      line = line.drop_front();
    else if (inString)
      continue;
    else if (line.starts_with("//"))
      break;
    else if (line.starts_with("array<index"))
      return "an array cannot hold 'index'";
    else if (StringRef("([{<").contains(character) && ++depth > maxNesting)
      return "brackets nest more than " + std::to_string(maxNesting) + " deep";
    else if (StringRef(")]}>").contains(character) && depth > 0)
      --depth;
  }
  return std::nullopt;
}

Expected<std::unique_ptr<MemoryBuffer>>
quartile::prepareSourceText(MemoryBufferRef source) {
  StringRef name = source.getBufferIdentifier();
  if (source.getBufferSize() > maxMebibytes << 20)
    return createStringError(name + " is larger than " + Twine(maxMebibytes) +
                             " MiB");
  if (mlir::isBytecode(source))
    return MemoryBuffer::getMemBufferCopy(source.getBuffer(), name);

  std::optional<std::string> decoded = decode(source.getBuffer());
  if (!decoded || StringRef(*decoded).contains('\0'))
    return createStringError(name + " is not text; save it as UTF-8");
  std::string text = unifyLineEnds(*decoded);

  unsigned depth = 0;
  size_t number = 0;
  for (StringRef line : split(text, '\n')) {
    ++number;
    if (line.starts_with("// -----")) // Each part is parsed by itself.
      depth = 0;
    if (std::optional<std::string> hazard = findHazard(line, depth))
      return createStringError(name + ", line " + Twine(number) + ": " +
                               *hazard);
  }
  return MemoryBuffer::getMemBufferCopy(text, name);
}
