//===- ExternalFunctions.h - What is left to link ---------------*- C++ -*-===//
//
// The lowering declares each function of a library with these LLVM attributes.
// The declaration's own name only tells it from the others.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_CONVERSION_EXTERNALFUNCTIONS_H
#define QUARTILE_CONVERSION_EXTERNALFUNCTIONS_H

#include "llvm/ADT/StringRef.h"

namespace quartile {

/// The function's name in its library.
inline constexpr llvm::StringLiteral externSymbolAttr = "quartile-symbol";
/// The files to search before libdevice, one on each line.
inline constexpr llvm::StringLiteral externLibrariesAttr = "quartile-libraries";
/// Present if subnormal f32 count as zero.
inline constexpr llvm::StringLiteral externFtzAttr = "quartile-ftz";
/// Present if products and sums may be fused.
inline constexpr llvm::StringLiteral externContractAttr = "quartile-contract";

} // namespace quartile

#endif // QUARTILE_CONVERSION_EXTERNALFUNCTIONS_H
