//===- WarpShares.h - How much of a dot each warp multiplies ----*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_WARPSHARES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_WARPSHARES_H

#include "quartile/Cost/DotRules.h"

#include "mlir/IR/Operation.h"

namespace quartile::tilegpu {

/// What a warp spends on an element of each factor of `dot`.
cost::Sides getFactorWork(mlir::Operation *dot);

/// Into how many shares warps that multiply by themselves should divide the K
/// of `dot`. A share of a decoded factor is whole slices of `sliceDepth`.
int64_t countShares(mlir::Operation *dot);

/// How much of K threads decode at one time.
inline constexpr int64_t sliceDepth = 64;

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_WARPSHARES_H
