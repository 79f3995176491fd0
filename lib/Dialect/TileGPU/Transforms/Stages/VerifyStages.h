//===- VerifyStages.h - Check what runs ahead -------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_VERIFYSTAGES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_VERIFYSTAGES_H

#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// Removes the new `stages` of one loop again, unless `tilegpu-verify-stages`
/// would accept them. Reports nothing.
bool keepIfValid(llvm::ArrayRef<StageOp> stages,
                 const ReplicationAnalysis &replication);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_VERIFYSTAGES_H
