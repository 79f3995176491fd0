//===- Steps.h - The instructions of tcgen05 MMAs ---------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_STEPS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_STEPS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// Decides how much of K each instruction of the kernel's MMAs takes, and which
/// take their left factor from the collector.
void chooseSteps(mlir::func::FuncOp kernel, const Target &target);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_STEPS_H
