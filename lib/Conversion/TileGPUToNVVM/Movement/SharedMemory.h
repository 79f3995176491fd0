//===- SharedMemory.h - Tiles in shared memory ------------------*- C++ -*-===//
//
// `origin` is the address of the tile's first element, and `memory` the layout
// of the buffer that the tile is a part of. Bits of an element's index that
// `memory` lacks are ignored.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_MOVEMENT_SHAREDMEMORY_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_MOVEMENT_SHAREDMEMORY_H

#include "Support/Fragment.h"

namespace quartile::lowering {

Fragment loadShared(Emitter &e, mlir::Value origin, const LinearLayout &memory,
                    const LinearLayout &layout, mlir::Type type);

/// The same where `origin` may lie in any CTA of the cluster.
Fragment loadRemote(Emitter &e, mlir::Value origin, const LinearLayout &memory,
                    const LinearLayout &layout, mlir::Type type);

/// Of the threads that hold an element, the first writes it. FP4 elements that
/// share a byte must lie in one thread.
void storeShared(Emitter &e, mlir::Value origin, const LinearLayout &memory,
                 const LinearLayout &layout, const Fragment &fragment);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_MOVEMENT_SHAREDMEMORY_H
