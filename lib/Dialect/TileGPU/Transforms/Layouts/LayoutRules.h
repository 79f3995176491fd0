//===- LayoutRules.h - Layouts that an op relates ---------------*- C++ -*-===//
//
// The layouts of an op's operands and results all follow from one, its
// principal layout: that of its largest tile. With layouts so related, an op
// that only rearranges elements moves no data.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTS_LAYOUTRULES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTS_LAYOUTRULES_H

#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// The longest run that counts as a block, of which a thread should hold whole
/// ones.
inline constexpr int64_t maxBlock = 32;

/// Whether the functions below know `op`.
bool hasLayoutRule(mlir::Operation *op);

/// The tile that has the principal layout of `op`.
mlir::Value getPrincipalTile(mlir::Operation *op);

LinearLayout getOperandLayout(mlir::OpOperand &operand,
                              const LinearLayout &principal);
LinearLayout getResultLayout(mlir::Operation *op,
                             const LinearLayout &principal);

/// The principal layout that comes closest to giving `tile`, an operand or a
/// result of `op`, this `layout`. None if `tile` says too little about it.
std::optional<LinearLayout> inferPrincipal(mlir::Operation *op,
                                           mlir::Value tile,
                                           const LinearLayout &layout);

/// Puts `bits` of an element's index into registers. A lane or warp that held
/// one takes a register's bit in its place: the next one up, or else down.
LinearLayout moveToRegisters(LinearLayout layout, uint32_t bits);

/// Gives each thread `width` neighbours along `axis`, and the next lanes and
/// warps those that follow.
LinearLayout makeCoalescedLayout(llvm::ArrayRef<int64_t> shape, unsigned axis,
                                 int64_t width, unsigned numWarps);

/// Gives each thread whole blocks along the last axis. The last lanes take the
/// bits `across`, up to five, along which memory is contiguous. With three that
/// suits `ldmatrix.trans`.
LinearLayout makeBlockLayout(llvm::ArrayRef<int64_t> shape,
                             llvm::ArrayRef<uint32_t> across,
                             unsigned numWarps);

/// The layout in which threads start `copy`.
/// Lanes lie along its axis for one line of the cache and no further, so a
/// thread holds the addresses of few rows.
LinearLayout makeCopyLayout(CopyAsyncOp copy, unsigned numWarps);

/// Whether `access` is so small, or so efficient in `layout`, that converting
/// to another would not pay.
bool suits(const LinearLayout &layout, const GlobalAccess &access);

/// The layout for `access`. If shuffles make `nearby` fit, it is that one.
/// Otherwise a thread gets at least `leastRun` neighbours.
LinearLayout chooseLayout(const GlobalAccess &access,
                          llvm::ArrayRef<int64_t> shape, unsigned numWarps,
                          const std::optional<LinearLayout> &nearby,
                          int64_t leastRun);

/// Whether `access` moves at most one vector for each thread.
bool isSmall(const GlobalAccess &access, llvm::ArrayRef<int64_t> shape,
             unsigned numWarps);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTS_LAYOUTRULES_H
