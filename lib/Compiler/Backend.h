//===- Backend.h - LLVM's optimiser and code generator ----------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_BACKEND_H
#define QUARTILE_COMPILER_BACKEND_H

#include "quartile/Target/Target.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/LogicalResult.h"

namespace quartile {

/// Optimises the module that `makeModule` gives, and writes its PTX. A null
/// module stands for a failure that is reported already. What LLVM holds to be
/// fatal goes to `reportError` like any other error.
llvm::LogicalResult generatePTX(
    const Target &target,
    llvm::function_ref<std::unique_ptr<llvm::Module>(llvm::LLVMContext &)>
        makeModule,
    llvm::function_ref<void(const llvm::Twine &)> reportError,
    llvm::raw_ostream &os);

} // namespace quartile

#endif // QUARTILE_COMPILER_BACKEND_H
