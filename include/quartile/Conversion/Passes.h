//===- Passes.h - Passes between dialects -----------------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_PASSES_H
#define QUARTILE_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace quartile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "quartile/Conversion/Passes.h.inc"

} // namespace quartile

#endif // QUARTILE_CONVERSION_PASSES_H
