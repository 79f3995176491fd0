//===- GlobalAccess.h - How wide an access can be ---------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_ANALYSIS_GLOBALACCESS_H
#define QUARTILE_DIALECT_TILEGPU_ANALYSIS_GLOBALACCESS_H

#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Layout/LinearLayout.h"

namespace quartile::tilegpu {

/// What is known of the addresses of a load, store or atomic.
struct GlobalAccess {
  /// What one instruction moves at most, but for some streaming loads.
  static constexpr int64_t vectorBytes = 16;

  /// `mask` may be null.
  GlobalAccess(mlir::Value pointers, mlir::Value mask, const AxisAnalysis &axes,
               int64_t mostBytes = vectorBytes);

  /// The access that `op` makes through pointers, if it does.
  static std::optional<GlobalAccess> get(mlir::Operation *op,
                                         const AxisAnalysis &axes);

  /// What one instruction of `op` should move, if its addresses allow.
  static int64_t getMostBytes(mlir::Operation *op);

  /// How many elements one instruction moves for a tile in `layout`.
  unsigned getWidth(const LinearLayout &layout) const;

  unsigned elementBytes = 1;
  /// The axis along which addresses count up, and for how many elements.
  unsigned axis = 0;
  int64_t contiguity = 1;
  /// How many of those alignment and mask allow in one instruction.
  unsigned maxWidth = 1;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_ANALYSIS_GLOBALACCESS_H
