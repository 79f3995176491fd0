//===- Passes.h - Passes that schedule a tile program -----------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace quartile::tilegpu {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H
