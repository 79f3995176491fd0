//===- Rings.h - Building rings ---------------------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_RINGS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_RINGS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// A builder for declarations, which go at the top of the kernel around `op`,
/// behind those already there.
mlir::OpBuilder getDeclarationBuilder(mlir::Operation *op);

/// The ops of a kernel's `entry` block other than its declarations (rings,
/// buffers, tensor maps and words to the launcher) and what those need.
llvm::SmallVector<mlir::Operation *> getProgram(mlir::Block &entry);

/// Whether `kernel` may give its loads to warps of their own.
bool allowsRoles(mlir::func::FuncOp kernel, const Target &target);

/// Whether `kernel` loops over its programs itself.
bool isPersistent(mlir::func::FuncOp kernel);

/// What a report calls the buffer that holds `value`.
std::string getLabel(mlir::Value value);

RingOp declareRing(mlir::Operation *user, llvm::ArrayRef<BufferType> buffers,
                   llvm::ArrayRef<std::string> labels);

/// Waits for a slot at the builder's position, and releases it at the end of
/// that block.
RingWaitOp consumeSlot(mlir::OpBuilder &builder, mlir::Value ring, Agent agent);

/// Whether `op` waits for an `in_place` ring. Each fill of one has a wait of
/// its own, which must stay even if nothing reads the slot.
bool isInPlaceWait(mlir::Operation *op);

/// The ops that read or write `buffers` or parts of them. A `wgmma` reads until
/// the op that takes its result, so that counts too.
llvm::SmallVector<mlir::Operation *>
findBufferAccesses(mlir::ValueRange buffers);

/// The load of global memory whose tile `store` writes as it is or transposed,
/// or null.
mlir::Operation *findStoredLoad(StoreSharedOp store);

/// The part of `buffer` of the given shape at constant `offsets`.
mlir::Value sliceBuffer(mlir::OpBuilder &builder, mlir::Value buffer,
                        llvm::ArrayRef<int64_t> offsets,
                        llvm::ArrayRef<int64_t> shape);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_RINGS_H
