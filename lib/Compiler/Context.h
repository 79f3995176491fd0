//===- Context.h - What the entries into the library share ------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_CONTEXT_H
#define QUARTILE_COMPILER_CONTEXT_H

#include "quartile/Compiler/Compiler.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/MLIRContext.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace quartile {

/// Registers the dialects of every stage, and their translations to LLVM.
void registerDialects(mlir::DialectRegistry &registry);

/// A context for one thread. It knows every dialect, but has loaded none.
std::unique_ptr<mlir::MLIRContext> createContext();

/// Parses and verifies text or bytecode, and reports to `context` what is
/// wrong.
mlir::OwningOpRef<mlir::ModuleOp> parseModule(llvm::MemoryBufferRef source,
                                              mlir::MLIRContext *context);

/// The places in source files that `location` names, innermost first.
std::vector<SourceLocation> getSourceLocations(mlir::Location location);

Diagnostic exportDiagnostic(const mlir::Diagnostic &diagnostic);

/// The text of `op` with its locations, which parses back to the same IR.
std::string printWithLocations(mlir::Operation *op);

} // namespace quartile

#endif // QUARTILE_COMPILER_CONTEXT_H
