//===- Pipeline.h - The order of the passes ---------------------*- C++ -*-===//

#ifndef QUARTILE_COMPILER_PIPELINE_H
#define QUARTILE_COMPILER_PIPELINE_H

#include "mlir/Pass/PassManager.h"

namespace quartile {

/// From `tile` to `tilegpu` in which every decision is made.
void buildTileToTileGPUPipeline(mlir::OpPassManager &pipeline,
                                llvm::StringRef target);

/// From there to the `llvm` and `nvvm` dialects.
void buildTileGPUToNVVMPipeline(mlir::OpPassManager &pipeline);

/// Makes every pass and pipeline known by its name.
void registerPassesAndPipelines();

} // namespace quartile

#endif // QUARTILE_COMPILER_PIPELINE_H
