//===- Passes.h - Passes that schedule a tile program -----------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace quartile::tilegpu {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"

/// Describes for a reader the schedule of a kernel whose memory is allocated.
mlir::LogicalResult explain(mlir::ModuleOp module, llvm::raw_ostream &os);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H
