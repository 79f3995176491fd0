//===- LaunchValues.h - What the host can know before a launch --*- C++ -*-===//
//
// A launch value is integer arithmetic over the kernel's arguments, the grid's
// extents and constants. A rewrite may depend on such a value being
// non-negative, because the launcher checks that and has a variant to fall back
// on. It does so too where a value's own arithmetic overflows. Values that
// differ between programs are bounded by launch values.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_LAUNCHVALUES_H
#define QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_LAUNCHVALUES_H

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace quartile::tile {

/// Inclusive bounds, as i64 launch values. One that is unknown is null.
struct Bounds {
  mlir::Value lower;
  mlir::Value upper;
};

/// Computes launch values at the top of a function, and collects the conditions
/// that one rewrite needs. Until `commit` it has only added dead code.
class LaunchValues {
public:
  /// `user` is the op to be rewritten. The variant that does without the
  /// rewrite has the attribute `fallback`.
  explicit LaunchValues(mlir::Operation *user,
                        llvm::StringRef fallback = kNoTMAAttr);

  bool isLaunchValue(mlir::Value value);

  /// The launch value `value`, recomputed at the top of the function.
  mlir::Value hoist(mlir::Value value);

  Bounds getBounds(mlir::Value value);

  /// The bounds of how many trips `loop` has finished, seen from inside it.
  Bounds getTripBounds(mlir::scf::ForOp loop);

  /// Bounds a product, on condition that neither factor is negative.
  Bounds multiply(Bounds lhs, Bounds rhs);

  mlir::Value getConstant(int64_t value);

  /// Applies an `arith` op to two launch values; null if either is.
  template <typename Op>
  mlir::Value apply(mlir::Value lhs, mlir::Value rhs) {
    return lhs && rhs ? builder.createOrFold<Op>(lhs, rhs) : mlir::Value();
  }

  /// Adds the condition `value >= least`. Fails if that can never be checked,
  /// or never holds.
  bool requireAtLeast(mlir::Value value, int64_t least);
  bool requireAtMost(mlir::Value value, int64_t most);
  bool requireEqual(mlir::Value value, int64_t constant);

  /// Requires those of `bounds` that are known to be at most `most` from zero.
  bool requireWithin(Bounds bounds, int64_t most);

  /// Has the launcher check the conditions. Fails, changing nothing, if there
  /// are some and this is the variant that a failed check falls back on.
  mlir::LogicalResult commit();

  bool isFallbackVariant() { return function->hasAttr(fallback); }

  mlir::ImplicitLocOpBuilder &getBuilder() { return builder; }

private:
  /// The minimum or maximum of those of two bounds that are known.
  template <typename Op>
  mlir::Value tighten(mlir::Value a, mlir::Value b) {
    return apply<Op>(a ? a : b, b ? b : a);
  }

  Bounds computeBounds(mlir::Value value);
  Bounds boundArithmetic(mlir::Operation *op);
  mlir::Value divide(mlir::Value dividend, mlir::Value divisor);

  mlir::func::FuncOp function;
  llvm::StringRef fallback;
  mlir::ImplicitLocOpBuilder builder;
  mlir::IRMapping hoisted;
  llvm::DenseMap<mlir::Value, bool> launchValues;
  llvm::DenseMap<mlir::Value, Bounds> bounds;
  llvm::SmallVector<mlir::Value> conditions;
  unsigned depth = 0;
};

} // namespace quartile::tile

#endif // QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_LAUNCHVALUES_H
