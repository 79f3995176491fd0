//===- Translation.h - What a lowered module becomes ------------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_TRANSLATION_H
#define QUARTILE_COMPILER_TRANSLATION_H

#include "mlir/IR/BuiltinOps.h"

namespace quartile {

/// Writes the PTX for a module in the `llvm` and `nvvm` dialects. Afterwards
/// the module's locations hold debug scopes.
mlir::LogicalResult translateToPTX(mlir::ModuleOp module,
                                   llvm::raw_ostream &os);

/// Writes the module's launch manifest.
mlir::LogicalResult translateToManifest(mlir::ModuleOp module,
                                        llvm::raw_ostream &os);

} // namespace quartile

#endif // QUARTILE_COMPILER_TRANSLATION_H
