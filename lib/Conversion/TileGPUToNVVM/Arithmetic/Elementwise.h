//===- Elementwise.h - Apply an op to each element --------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_ELEMENTWISE_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_ELEMENTWISE_H

#include "Support/Patterns.h"

namespace quartile::lowering {

/// Computes one element from one of each operand.
using ScalarFunction =
    std::function<mlir::Value(Emitter &, mlir::Operation *, mlir::ValueRange)>;

/// What an op does with the packed elements of a tile.
enum class Packing : uint8_t {
  /// Takes them one at a time.
  Single,
  /// Takes 16-bit floats in vectors of two.
  Pairs,
  /// Takes 16-bit floats one at a time, as f32.
  Widened,
  /// Takes whole words.
  Words,
};

/// Lowers an op with one result by `function`, once for each distinct
/// combination of operands.
Lowered lowerElementwise(Emitter &e, mlir::Operation *op,
                         llvm::ArrayRef<mlir::ValueRange> operands,
                         Packing packing, const ScalarFunction &function);

void addElementwise(Patterns &patterns, llvm::StringRef opName, Packing packing,
                    ScalarFunction function);

/// Creates the LLVM op `name`, whose result has the type of its first operand.
/// It may be contracted if `source` may.
mlir::Value createLike(Emitter &e, llvm::StringRef name,
                       mlir::Operation *source, mlir::ValueRange operands);

/// Whether `op` has one of the fast-math `flags`.
bool allows(mlir::Operation *op, mlir::arith::FastMathFlags flags);

/// Lowers `Source` to the LLVM op `Target`, which has the same operands.
template <typename Source, typename Target>
void addDirect(Patterns &patterns, Packing packing = Packing::Single) {
  addElementwise(
      patterns, Source::getOperationName(), packing,
      [](Emitter &e, mlir::Operation *op, mlir::ValueRange operands) {
        return createLike(e, Target::getOperationName(), op, operands);
      });
}

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_ELEMENTWISE_H
