//===- Aliasing.h - Which accesses may meet ---------------------*- C++ -*-===//
//
// An address is traced back to the kernel's pointer arguments. Different
// arguments are taken not to overlap, unless the kernel is marked
// `tile.may_alias`; the manifest makes the launcher check that.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_ANALYSIS_ALIASING_H
#define QUARTILE_DIALECT_TILEGPU_ANALYSIS_ALIASING_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/SetVector.h"

namespace quartile::tilegpu {

/// The pointers, view or tensor map through which `op` reaches global memory,
/// or null.
mlir::Value getAddress(mlir::Operation *op);

/// Whether `op` itself, not counting its regions, may write global memory.
bool writesGlobalMemory(mlir::Operation *op);

/// Whether `root`, or an op within it, may read or write global memory.
bool accessesGlobalMemory(mlir::Operation *root);

/// The numbers of the arguments that `address` may point into, if known.
std::optional<llvm::SmallSetVector<unsigned, 2>> getRoots(mlir::Value address);

/// Whether two accesses to global memory may touch the same bytes.
bool mayAlias(mlir::Operation *lhs, mlir::Operation *rhs);

/// Whether `second` may run after `first` has.
bool mayPrecede(mlir::Operation *first, mlir::Operation *second);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_ANALYSIS_ALIASING_H
