//===- SumLoop.h - A K loop whose trips can run apart -----------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRID_SUMLOOP_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRID_SUMLOOP_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace quartile::tilegpu {

/// The loop around all dots of a kernel, which only adds to its accumulators.
struct SumLoop {
  mlir::scf::ForOp loop;
  /// Why there is no such loop, or nothing.
  std::string obstacle;
};

SumLoop findSumLoop(llvm::ArrayRef<mlir::Operation *> dots);

/// A constant of the type of the counter of `loop`.
mlir::Value createIndex(mlir::ImplicitLocOpBuilder &b, mlir::scf::ForOp loop,
                        int64_t value);

/// The distance between the bounds of `loop`, which is unsigned.
mlir::Value getSpan(mlir::ImplicitLocOpBuilder &b, mlir::scf::ForOp loop);

/// The number of trips of `loop`, which is unsigned.
mlir::Value countTrips(mlir::ImplicitLocOpBuilder &b, mlir::scf::ForOp loop);

/// Has `loop` run only its trips from number `first` up to `next`.
void keepTrips(mlir::scf::ForOp loop, mlir::Value first, mlir::Value next);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRID_SUMLOOP_H
