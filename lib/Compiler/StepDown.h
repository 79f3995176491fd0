//===- StepDown.h - Further tries for a kernel that does not fit *- C++ -*-===//

#ifndef QUARTILE_COMPILER_STEPDOWN_H
#define QUARTILE_COMPILER_STEPDOWN_H

#include "mlir/IR/BuiltinOps.h"

namespace quartile {

/// Changes the options of `module`, which is yet to be scheduled, to those of
/// its `step`th slower schedule, and says so in a remark. Steps count from 0.
/// Fails if the kernel has no such step.
mlir::LogicalResult stepDown(mlir::ModuleOp module, unsigned step);

} // namespace quartile

#endif // QUARTILE_COMPILER_STEPDOWN_H
