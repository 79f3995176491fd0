//===- AssemblerFaults.h - PTX that ptxas gets wrong ------------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_ASSEMBLERFAULTS_H
#define QUARTILE_COMPILER_ASSEMBLERFAULTS_H

#include "llvm/IR/PassManager.h"

namespace quartile {

/// Removes inline accesses whose predicate is constantly false.
struct DropMaskedAccesses : llvm::PassInfoMixin<DropMaskedAccesses> {
  llvm::PreservedAnalyses run(llvm::Function &function,
                              llvm::FunctionAnalysisManager &analyses);
};

/// Rewrites what would become valid PTX that `ptxas` translates wrongly. Runs
/// last, as other passes can make such code.
struct AvoidAssemblerFaults : llvm::PassInfoMixin<AvoidAssemblerFaults> {
  llvm::PreservedAnalyses run(llvm::Function &function,
                              llvm::FunctionAnalysisManager &analyses);
};

} // namespace quartile

#endif // QUARTILE_COMPILER_ASSEMBLERFAULTS_H
