//===- Families.h - The ops of each tensor core -----------------*- C++ -*-===//
//
// Each function replaces every dot of a kernel by the ops of one family, and
// decides where their factors and accumulators lie.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_FAMILIES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_FAMILIES_H

#include "Staging.h"

#include "quartile/Dialect/TileGPU/Analysis/Replication.h"

namespace quartile::tilegpu {

void selectMmaSync(mlir::func::FuncOp kernel, ReplicationAnalysis &replication);

void selectWgmma(mlir::func::FuncOp kernel, Stager &stager,
                 ReplicationAnalysis &replication);
void selectTcgen05(mlir::func::FuncOp kernel, const Target &target,
                   Stager &stager, ReplicationAnalysis &replication);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_FAMILIES_H
