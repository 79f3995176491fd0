//===- Emitter.h - Write the code of one thread -----------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_EMITTER_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_EMITTER_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace quartile::lowering {

inline constexpr unsigned globalSpace = 1;
inline constexpr unsigned sharedSpace = 3;
inline constexpr unsigned clusterSpace = 7;

/// The array that stands for all dynamic shared memory.
inline constexpr llvm::StringLiteral sharedMemoryName = "quartile_shared";

/// An integer operand, which may be a constant of the other operand's type.
struct Int {
  Int(mlir::Value value) : value(value) {}
  template <std::integral T>
  Int(T constant) : constant(static_cast<int64_t>(constant)) {}

  mlir::Value value;
  int64_t constant = 0;
};

/// A builder that knows which warps run the code it writes.
class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  /// Inserts where `builder` does, with the location and the role of `op`.
  Emitter(mlir::OpBuilder &builder, mlir::Operation *op, const Target &target);

  const Target &target;
  /// Null outside the roles, where the whole CTA counts as one.
  tilegpu::RoleOp role;
  tilegpu::ClusterAttr cluster;

  //===--- Scalars. Trivial operands fold. --------------------------------===//

  mlir::Value constant(mlir::Type type, int64_t value);
  mlir::Value i1(bool value) { return constant(getI1Type(), value); }
  mlir::Value i32(int64_t value) { return constant(getI32Type(), value); }
  mlir::Value i64(int64_t value) { return constant(getI64Type(), value); }
  mlir::Value f32(float value);

  mlir::Value add(mlir::Value lhs, Int rhs);
  mlir::Value sub(mlir::Value lhs, Int rhs);
  mlir::Value mul(mlir::Value lhs, Int rhs);
  mlir::Value bitAnd(mlir::Value lhs, Int rhs);
  mlir::Value bitOr(mlir::Value lhs, Int rhs);
  mlir::Value bitXor(mlir::Value lhs, Int rhs);
  mlir::Value shl(mlir::Value lhs, Int rhs);
  mlir::Value lshr(mlir::Value lhs, Int rhs);
  mlir::Value compare(mlir::LLVM::ICmpPredicate predicate, mlir::Value lhs,
                      Int rhs);
  mlir::Value eq(mlir::Value lhs, Int rhs);
  mlir::Value ne(mlir::Value lhs, Int rhs);
  /// The conjunction of two conditions, where null means true.
  mlir::Value both(mlir::Value lhs, mlir::Value rhs);
  mlir::Value select(mlir::Value condition, mlir::Value yes, mlir::Value no);
  mlir::Value bitcast(mlir::Value value, mlir::Type type);
  /// Truncates an integer, or extends it with zeros.
  mlir::Value resize(mlir::Value value, unsigned bits);
  /// A vector that starts with `elements`, and has `size` of them if given.
  mlir::Value vector(mlir::ValueRange elements, size_t size = 0);
  /// Each nibble of `selector` picks one of the eight bytes of two words.
  mlir::Value permute(mlir::Value low, mlir::Value high, Int selector);

  //===--- Threads --------------------------------------------------------===//

  /// The thread's and the warp's numbers count from the start of the role.
  mlir::Value getThreadId();
  mlir::Value getWarpId();
  mlir::Value getLaneId();

  /// The XOR of those of `bases` whose bits are set in `index`.
  mlir::Value applyLinear(mlir::Value index, llvm::ArrayRef<uint32_t> bases);
  /// `map`, which is linear, of the element in this thread's first register.
  mlir::Value applyToThread(const LinearLayout &layout,
                            llvm::function_ref<uint32_t(uint32_t)> map);
  /// Whether this thread is the first to hold its elements. Null if all are.
  mlir::Value isFirstHolder(const LinearLayout &layout);

  /// Joins the warps of the role.
  void barrier();
  /// Joins that many threads at the hardware barrier `number`.
  void barrier(unsigned number, unsigned threads);
  mlir::Value shuffle(mlir::NVVM::ShflKind kind, mlir::Value word, Int lane);
  /// Writes `body` so that it runs only if `condition` holds, or is null.
  void when(mlir::Value condition, llvm::function_ref<void()> body);

  /// Stops the kernel. The reason is left in the PTX, as a comment.
  void trap(llvm::StringRef reason);

  //===--- Memory and instructions ----------------------------------------===//

  /// The i32 address of byte `offset` of dynamic shared memory.
  mlir::Value getSharedAddress(uint32_t offset = 0);
  mlir::Value toSharedPointer(mlir::Value address);
  /// A pointer that may lead to any CTA of the cluster.
  mlir::Value toClusterPointer(mlir::Value address);

  mlir::Value intrinsic(llvm::StringRef name, mlir::Type result,
                        mlir::ValueRange operands);
  /// Inline PTX, in which `$0`... name the results and then the operands.
  /// Constraints follow from the types. The last `numTied` operands are the
  /// initial values of the first results.
  llvm::SmallVector<mlir::Value> ptx(const llvm::Twine &text,
                                     mlir::TypeRange results,
                                     mlir::ValueRange operands, bool hasEffects,
                                     unsigned numTied = 0);
  /// The same with constraints as LLVM spells them.
  llvm::SmallVector<mlir::Value>
  assembly(llvm::StringRef text, llvm::StringRef constraints,
           mlir::TypeRange results, mlir::ValueRange operands, bool hasEffects);

private:
  mlir::Value materialize(Int operand, mlir::Value like);
  template <typename Op>
  mlir::Value binary(mlir::Value lhs, Int rhs, int64_t identity);
};

/// Spells `{$first, ...}` for `count` operands of inline PTX.
std::string formatOperands(unsigned first, unsigned count);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_EMITTER_H
