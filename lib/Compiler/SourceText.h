//===- SourceText.h - IR files as people save them --------------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_SOURCETEXT_H
#define QUARTILE_COMPILER_SOURCETEXT_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace quartile {

/// A copy of `source` that MLIR's parser can read: UTF-8, without a byte-order
/// mark or carriage returns. Refuses what is too large, and what would crash
/// the parser, such as deep nesting. Bytecode is copied as it is.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
prepareSourceText(llvm::MemoryBufferRef source);

} // namespace quartile

#endif // QUARTILE_COMPILER_SOURCETEXT_H
