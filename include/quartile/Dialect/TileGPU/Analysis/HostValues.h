//===- HostValues.h - What the launcher can compute -------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_ANALYSIS_HOSTVALUES_H
#define QUARTILE_DIALECT_TILEGPU_ANALYSIS_HOSTVALUES_H

#include "quartile/Runtime/Manifest.h"

#include "mlir/IR/Value.h"

namespace quartile::tilegpu {

/// The integer or address `value` as arithmetic over the kernel's arguments and
/// grid, if it is that.
std::optional<HostExpr> getHostExpr(mlir::Value value);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_ANALYSIS_HOSTVALUES_H
