//===- Extern.h - Calls to the functions of libraries -----------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_EXTERN_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_EXTERN_H

#include "Support/Patterns.h"

namespace quartile::lowering {

/// See `tile.extern_elementwise`.
struct ExternalFunction {
  std::string symbol;
  llvm::SmallVector<llvm::StringRef> libraries;
  bool flushes = false;
  bool contracts = true;
};

/// Declares `function` in the module around `user` if need be, and calls it.
mlir::Value callExternal(Emitter &e, mlir::Operation *user,
                         const ExternalFunction &function, mlir::Type result,
                         mlir::ValueRange arguments);

void populateExternPatterns(Patterns &patterns);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_EXTERN_H
