//===- Forecast.h - Shared memory, before tiles have layouts ----*- C++ -*-===//
//
// Only layouts say how much scratch memory a kernel takes, so what is decided
// before them leaves room for the most that a role can take. A choice that only
// makes room counts the main role's. One that takes room counts every role's,
// since it must never get a kernel refused.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_FORECAST_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_FORECAST_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// Before a kernel has rings: the bytes that a slot of each of `groups` of
/// staged factors may take, beside a pipeline of all that the kernel loads.
int64_t forecastStagingRoom(mlir::func::FuncOp kernel, const Target &target,
                            int64_t groups);

/// Whether there is room for that many slots of each ring.
bool hasRoomForSlots(mlir::func::FuncOp kernel, const Target &target,
                     unsigned slots);

/// Whether new rings with one of `buffers` each leave room for the scratch
/// memory of every role, and for two slots in each ring that a loop fills.
bool hasRoomForRings(mlir::func::FuncOp kernel, const Target &target,
                     llvm::ArrayRef<BufferType> buffers);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_FORECAST_H
