//===- Casts.h - Conversions between floats ---------------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_CASTS_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_CASTS_H

#include "Support/Fragment.h"

namespace quartile::lowering {

/// Converts to the element type of `type`, rounding once, to nearest. Floats of
/// 8 bits or less saturate, and e8m0 takes the magnitude.
Fragment convertFloats(Emitter &e, const Fragment &source, mlir::Type type);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_CASTS_H
