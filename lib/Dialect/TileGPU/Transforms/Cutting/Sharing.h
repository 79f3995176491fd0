//===- Sharing.h - One program on several CTAs ------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_SHARING_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_SHARING_H

#include "TileCut.h"

#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// The ops in `kernel` that read or write global memory.
llvm::SmallVector<mlir::Operation *> findAccesses(mlir::func::FuncOp kernel);

bool isAtomic(mlir::Operation *op);

/// Whether it may matter which of two accesses comes first.
bool mustStayInOrder(mlir::Operation *first, mlir::Operation *second);

/// Why the parts of `cut` cannot go to different CTAs, or nothing. The CTAs run
/// out of step, so no element may be written by one and touched by another.
/// The cut may grow by loads of what it writes.
std::string findSharingObstacle(mlir::func::FuncOp kernel, TileCut &cut,
                                const AxisAnalysis &axes);

/// Begins `cut` with this CTA's position along `axis`, which it returns, and
/// leaves the effects that are not cut to the first CTA.
mlir::Value beginSharing(mlir::func::FuncOp kernel, TileCut &cut,
                         ClusterAxis axis);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_SHARING_H
