//===- LoopCounters.h - Loops that end near a type's limit ------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_KERNEL_LOOPCOUNTERS_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_KERNEL_LOOPCOUNTERS_H

#include "mlir/IR/Operation.h"

namespace quartile::lowering {

/// Marks the loops whose last step may overflow. Runs before ops are lowered.
void markOverflowingLoops(mlir::Operation *root);

/// Makes the marked loops count their trips. Runs after ops are lowered.
void countTripsOfMarkedLoops(mlir::Operation *root);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_KERNEL_LOOPCOUNTERS_H
