//===- ConvertLayout.h - Move elements between threads ----------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_MOVEMENT_CONVERTLAYOUT_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_MOVEMENT_CONVERTLAYOUT_H

#include "Support/Fragment.h"

namespace quartile::lowering {

/// Takes a fragment from one layout to another. All warps of the role must run
/// the code.
Fragment convertLayout(Emitter &e, const Fragment &source,
                       const LinearLayout &from, const LinearLayout &to);

/// Gives every holder of an element the value that its first holder has.
Fragment shareFromFirstHolders(Emitter &e, const Fragment &source,
                               const LinearLayout &layout);

/// The fragment of another lane, as `Emitter::shuffle` picks it.
Fragment shuffle(Emitter &e, mlir::NVVM::ShflKind kind, const Fragment &source,
                 Int lane);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_MOVEMENT_CONVERTLAYOUT_H
