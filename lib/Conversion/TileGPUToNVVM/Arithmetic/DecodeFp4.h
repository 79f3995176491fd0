//===- DecodeFp4.h - FP4 without a conversion instruction -------*- C++ -*-===//
//
// Each function takes values whose registers are ordered as `from`, and gives
// its results in the order of `to`. That costs nothing if `from` is the order
// that it names.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_DECODEFP4_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_DECODEFP4_H

#include "Support/Fragment.h"

namespace quartile::lowering {

/// The bits of `chosen` that `mask` has, and otherwise those of `rest`, in one
/// instruction. LLVM would take it apart to merge the mask with later ones.
mlir::Value selectBits(Emitter &e, mlir::Value chosen, mlir::Value rest,
                       uint32_t mask);

/// Moves the fields of each code to the lowest exponents of f16 or bf16.
/// Subnormals line up, so each value comes out exactly `2^(1 - bias)` times its
/// size. The values of a result's word should lie four apart.
Fragment moveFp4Fields(Emitter &e, const Fragment &values, mlir::Type type,
                       const LinearLayout &from, const LinearLayout &to);

/// Gives f16 that are `1 / relabelGain` of their size, by way of e4m3. The
/// values of a result's word should lie two apart.
Fragment relabelFp4(Emitter &e, const Fragment &values,
                    const LinearLayout &from, const LinearLayout &to);

/// The largest e4m3 scale times this is still an f16.
inline constexpr double relabelGain = 64;

/// Looks up each value, times its coded scale and 32, as an e4m3. `getCode`
/// gives that of an element, as an i32. `blockBits` are the bits of an element
/// that lie within a block. Fails unless a thread has eight values of each.
std::optional<Fragment>
lookUpFp8(Emitter &e, const Fragment &values, const LinearLayout &from,
          const LinearLayout &to, uint32_t blockBits,
          llvm::function_ref<mlir::Value(uint32_t)> getCode);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_DECODEFP4_H
