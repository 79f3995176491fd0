//===- Patterns.h - The families of lowerings -------------------*- C++ -*-===//
//
// Each op is lowered by one function. It takes an emitter, the op and its
// lowered operands, and returns the values that replace each result.
//
// | Type                   | Lowers to                                       |
// |------------------------|-------------------------------------------------|
// | tensor                 | a thread's registers; see Fragment.h            |
// | `buffer`               | i32: the address of its origin                  |
// | `ring`, `slot`         | i32                                             |
// | `tensor_map`           | a generic pointer to a constant parameter       |
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_PATTERNS_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_PATTERNS_H

#include "Fragment.h"

#include "mlir/Transforms/DialectConversion.h"

namespace quartile::lowering {

/// The values that replace each result of an op, or failure after an error.
struct Lowered {
  Lowered() = default;
  Lowered(mlir::Value value) : results({{value}}) {}
  Lowered(llvm::SmallVector<mlir::Value> values)
      : results({std::move(values)}) {}
  Lowered(mlir::InFlightDiagnostic &&) : isFailure(true) {}
  Lowered(mlir::LogicalResult status) : isFailure(failed(status)) {}

  llvm::SmallVector<llvm::SmallVector<mlir::Value>> results;
  bool isFailure = false;
};

template <typename Op>
using Operands =
    typename Op::template GenericAdaptor<llvm::ArrayRef<mlir::ValueRange>>;

/// Turns functions into conversion patterns.
struct Patterns {
  using Function = std::function<Lowered(Emitter &, mlir::Operation *,
                                         llvm::ArrayRef<mlir::ValueRange>)>;

  void add(llvm::StringRef opName, Function lower);

  /// `lower` is called as `lower(Emitter &, Op, Operands<Op>)`.
  template <typename Op, typename Callable>
  void addCallable(Callable lower) {
    add(Op::getOperationName(), [=](Emitter &e, mlir::Operation *op,
                                    llvm::ArrayRef<mlir::ValueRange> operands) {
      auto typed = llvm::cast<Op>(op);
      return Lowered(lower(e, typed, Operands<Op>(operands, typed)));
    });
  }

  /// Deduces the op of each function.
  template <typename... Op>
  void add(Lowered (*...lower)(Emitter &, Op, Operands<Op>)) {
    (addCallable<Op>(lower), ...);
  }

  mlir::RewritePatternSet &set;
  const mlir::TypeConverter &converter;
  const Target &target;
};

void populateProgramPatterns(Patterns &patterns);
void populateClusterPatterns(Patterns &patterns);
void populateRelayPatterns(Patterns &patterns);
void populateElementwisePatterns(Patterns &patterns);
void populateMaskPatterns(Patterns &patterns, mlir::ModuleOp module);
void populateCastPatterns(Patterns &patterns);
void populateApplyScalePatterns(Patterns &patterns);
void populateBlockDotPatterns(Patterns &patterns);
void populateCopyAsyncPatterns(Patterns &patterns);
void populateRandomRoundingPatterns(Patterns &patterns);
void populateMathPatterns(Patterns &patterns);
void populateShapePatterns(Patterns &patterns);
void populateSharedPatterns(Patterns &patterns);
void populateConvertLayoutPatterns(Patterns &patterns);
void populateReducePatterns(Patterns &patterns);
void populateIndexingPatterns(Patterns &patterns);
void populateInlineAsmPatterns(Patterns &patterns);
/// These analyse `module`, so they must come before anything is rewritten.
void populateDebugPatterns(Patterns &patterns, mlir::ModuleOp module);
void populateDivisionPatterns(Patterns &patterns, mlir::ModuleOp module);
void populateGlobalPatterns(Patterns &patterns, mlir::ModuleOp module);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_PATTERNS_H
