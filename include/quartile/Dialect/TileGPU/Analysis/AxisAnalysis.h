//===- AxisAnalysis.h - Runs and alignment in integers ----------*- C++ -*-===//
//
// Finds what makes wide accesses legal: which neighbours in a tile of integers
// or pointers count up by one, which are equal, and what divides them. Every
// figure is a power of two, and every run is aligned to its length.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_ANALYSIS_AXISANALYSIS_H
#define QUARTILE_DIALECT_TILEGPU_ANALYSIS_AXISANALYSIS_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"

namespace quartile::tilegpu {

/// What is known of a value. A scalar counts as one axis of extent one.
struct AxisInfo {
  /// Stands for the divisibility of zero.
  static constexpr int64_t maxDivisibility = int64_t{1} << 30;

  struct Axis {
    /// Runs of this many elements count up by one.
    int64_t contiguity = 1;
    /// Divides the first element of each of those runs; bytes for pointers.
    int64_t divisibility = 1;
    /// Runs of this many elements are equal.
    int64_t constancy = 1;

    bool operator==(const Axis &) const = default;
  };

  llvm::SmallVector<Axis, 2> axes;
  /// What counting up by one adds: the bytes pointed to, or else 1.
  int64_t unit = 1;
  /// The value of every element, if there is one.
  std::optional<int64_t> constant;
  bool isNonNegative = false;

  /// Divides every element whose index along `axis` is a multiple of `run`.
  int64_t getDivisibility(unsigned axis, int64_t run) const;
  /// Divides every element.
  int64_t getDivisibility() const;

  bool operator==(const AxisInfo &) const = default;
};

class AxisAnalysis {
public:
  explicit AxisAnalysis(mlir::Operation *function);

  /// Nothing is known of a value made after the analysis ran.
  AxisInfo lookup(mlir::Value value) const;

  /// Divides the scalar or every element; bytes for pointers.
  int64_t getDivisibility(mlir::Value value) const {
    return lookup(value).getDivisibility();
  }

private:
  void visit(mlir::Block &block);
  void visit(mlir::Operation *op);
  void assign(mlir::ValueRange to, mlir::ValueRange from);
  bool merge(mlir::ValueRange into, mlir::ValueRange from);

  llvm::DenseMap<mlir::Value, AxisInfo> infos;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_ANALYSIS_AXISANALYSIS_H
