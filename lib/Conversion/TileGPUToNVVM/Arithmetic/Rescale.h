//===- Rescale.h - Multiplying by factors that are mostly 1 -----*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_RESCALE_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_RESCALE_H

#include "Support/Patterns.h"

namespace quartile::lowering {

/// Whether any thread of the warp has one of `factors` that is not 1.
mlir::Value needsRescaling(Emitter &e, mlir::ValueRange factors);

void populateRescalePatterns(Patterns &patterns);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ARITHMETIC_RESCALE_H
