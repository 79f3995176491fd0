//===- CutRules.h - How each op is computed in parts ------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_CUTRULES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_CUTRULES_H

#include "mlir/IR/Builders.h"

namespace quartile::tilegpu {

/// For each operand of an op, the axis to cut it along, if any.
using OperandAxes = llvm::SmallVector<std::optional<unsigned>, 5>;

/// One of `count` equal parts along `axis`, chosen by the i32 `index`.
struct Part {
  unsigned axis;
  int64_t count;
  mlir::Value index;
};

/// The shape whose axes name the cuts of `op`: that of its result, or of what
/// it writes.
llvm::ArrayRef<int64_t> getCutShape(mlir::Operation *op);

mlir::RankedTensorType divideType(mlir::Type tile, unsigned axis,
                                  int64_t parts);

/// What one of `parts` parts of `op` along `axis` needs, if there is a way.
std::optional<OperandAxes> getOperandAxes(mlir::Operation *op, unsigned axis,
                                          int64_t parts);

/// The axis of the user that needs `use` cut along `axis`, if one does.
std::optional<unsigned> findCutAxis(mlir::OpOperand &use, unsigned axis,
                                    int64_t parts);

/// A copy of `op` that computes `part` of it from `operands`, which have been
/// cut as `getOperandAxes` says.
mlir::Operation *copyForPart(mlir::OpBuilder &builder, mlir::Operation *op,
                             mlir::ValueRange operands, const Part &part);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_CUTRULES_H
