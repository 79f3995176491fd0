//===- AccumulatorChain.h - Dots that add up --------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_ANALYSIS_ACCUMULATORCHAIN_H
#define QUARTILE_DIALECT_TILEGPU_ANALYSIS_ACCUMULATORCHAIN_H

#include "mlir/IR/Operation.h"

namespace quartile::tilegpu {

/// Dots of one kind that pass an accumulator along, directly and through loops,
/// while nothing else looks at it. Between its ends the accumulator may take
/// any form that suits the tensor cores.
struct AccumulatorChain {
  /// Where the accumulator enters: an operand of a dot or of a loop.
  mlir::OpOperand *init = nullptr;
  /// Where it leaves, in the same block.
  mlir::Value result;
  llvm::SmallVector<mlir::Operation *> dots;
  /// Every result and loop argument that holds the accumulator.
  llvm::SmallVector<mlir::Value> values;

  /// Gives `values` another type. Returns the uses of `result`, which still
  /// expect the old one.
  llvm::SmallVector<mlir::OpOperand *> retype(mlir::Type type);

  /// The chains in `kernel`. Each dot is in exactly one.
  static std::vector<AccumulatorChain> findAll(mlir::Operation *kernel);
};

/// The operands of a `tile.dot` or `tile.dot_scaled`.
struct DotOperands {
  explicit DotOperands(mlir::Operation *dot);

  /// The left factor, M x K, then the right one, K x N. So the factor's M or N
  /// is axis `side`, and its K is axis `1 - side`.
  std::array<mlir::OpOperand *, 2> factors = {};
  std::array<mlir::OpOperand *, 2> scales = {};
  mlir::OpOperand *acc = nullptr;
};

bool isDot(mlir::Operation *op);

llvm::SmallVector<mlir::Operation *> findDots(mlir::Operation *kernel);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_ANALYSIS_ACCUMULATORCHAIN_H
