//===- Rounding.h - Conversions to narrower floats --------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_ROUNDING_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_ROUNDING_H

#include "Support/Fragment.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace quartile::lowering {

/// Rounds f32 or f64 once, to the narrower float `to`.
Fragment roundFloats(Emitter &e, Fragment source, mlir::Type to,
                     mlir::arith::RoundingMode rounding);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_ROUNDING_H
