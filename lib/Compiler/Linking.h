//===- Linking.h - The bodies of external functions -------------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_LINKING_H
#define QUARTILE_COMPILER_LINKING_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace quartile {

/// Inlines the functions that `module` declares as ExternalFunctions.h says.
/// `optimize` gets a module of their bodies first, and must run NVVMReflect.
llvm::Error
linkExternalFunctions(llvm::Module &module,
                      llvm::function_ref<void(llvm::Module &)> optimize);

} // namespace quartile

#endif // QUARTILE_COMPILER_LINKING_H
