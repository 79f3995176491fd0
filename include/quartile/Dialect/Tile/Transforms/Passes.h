//===- Passes.h - Rewrites of tile programs ---------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILE_TRANSFORMS_PASSES_H
#define QUARTILE_DIALECT_TILE_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace quartile::tile {

#define GEN_PASS_DECL
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"

/// Adds the stage that is the same for every GPU to a pipeline on `func.func`.
/// Afterwards no `load_scaled`, `dot_mixed` or `precision` is left.
void buildOptimizationPipeline(mlir::OpPassManager &pipeline);

/// Registers each pass, and the whole stage as `tile-optimize`.
void registerTilePasses();

} // namespace quartile::tile

#endif // QUARTILE_DIALECT_TILE_TRANSFORMS_PASSES_H
