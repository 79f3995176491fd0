//===- InputChecks.h - What the passes take for granted ---------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_INPUTCHECKS_H
#define QUARTILE_COMPILER_INPUTCHECKS_H

#include "mlir/Pass/PassManager.h"

namespace quartile {

/// Makes `pipeline` refuse IR that MLIR's verifiers accept but Quartile's
/// passes do not expect, or that would take them minutes.
void addInputChecks(mlir::PassManager &pipeline);

/// Whether PTX, or the lowering, has its own use for a symbol.
bool isReservedName(llvm::StringRef name);

} // namespace quartile

#endif // QUARTILE_COMPILER_INPUTCHECKS_H
