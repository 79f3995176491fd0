//===- NamedLayouts.h - The layouts hardware asks for -----------*- C++ -*-===//
//
// Constructors for `LinearLayout`. Every shape here has two axes.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_LAYOUT_NAMEDLAYOUTS_H
#define QUARTILE_LAYOUT_NAMEDLAYOUTS_H

#include "quartile/Layout/LinearLayout.h"

namespace quartile {

inline constexpr unsigned warpSize = 32;
inline constexpr unsigned warpgroupWarps = 4;
inline constexpr unsigned tensorMemoryLanes = 128;

/// Scales travel in atoms of 128 rows by 4 one-byte scales.
inline constexpr int64_t scaleAtomRows = 128;
inline constexpr int64_t scaleAtomColumns = 4;

//===--- Shared memory ----------------------------------------------------===//

/// The bytes in a row of `makeSwizzledLayout`: 128 at most. Longer rows are
/// cut into slabs of that width.
unsigned getSwizzleWidth(int64_t innerExtent, unsigned elementBits);

/// The layout that TMA writes and both kinds of MMA read: rows along
/// `innerAxis` whose 16-byte units are permuted to spread over the banks.
LinearLayout makeSwizzledLayout(llvm::ArrayRef<int64_t> shape,
                                unsigned innerAxis, unsigned elementBits);

/// The same for FP4 that meets FP8: a unit has 8 bytes of values, then a gap.
LinearLayout makePaddedLayout(llvm::ArrayRef<int64_t> shape,
                              unsigned innerAxis);

/// Whether `layout` has those gaps.
bool isPadded(const LinearLayout &layout);

/// A padded layout, as that of bytes at the same units.
LinearLayout removePadding(const LinearLayout &layout);

/// For f32 that is written as either tensor core's accumulator holds it, and
/// read along the rows in runs of 4, 8 or 16 for each lane. Neither conflicts,
/// and runs of 4 or 8 are read in whole sectors, which another CTA sends whole.
LinearLayout makePartialSumsLayout(llvm::ArrayRef<int64_t> shape);

/// Whole atoms of blocked scales, ordered as in global memory.
LinearLayout makeScaleAtomLayout(llvm::ArrayRef<int64_t> shape);

//===--- Tensor memory ----------------------------------------------------===//

/// The extents of an atom of a packed view, which holds FP4 or bytes.
std::array<int64_t, 2> getPackedAtomShape(unsigned elementBits);

/// Whole atoms of a packed view, ordered as in global memory. What one lane
/// needs for a left factor of 16 rows by 64 lies together.
LinearLayout makePackedLayout(llvm::ArrayRef<int64_t> shape,
                              unsigned elementBits);

/// A `tcgen05.mma` accumulator of a multiple of 128 rows.
LinearLayout makeTensorAccumulatorLayout(llvm::ArrayRef<int64_t> shape);

/// Whole atoms of scales, as `tcgen05.mma` reads them.
LinearLayout makeTensorScaleLayout(llvm::ArrayRef<int64_t> shape);

//===--- Registers --------------------------------------------------------===//

/// What the 32x32b form of `tcgen05.ld` makes of an accumulator.
LinearLayout makeTensorLoadLayout(llvm::ArrayRef<int64_t> shape,
                                  unsigned numWarps);

/// A `wgmma` accumulator. Warpgroups divide the rows first, then the columns.
LinearLayout makeWgmmaAccumulatorLayout(llvm::ArrayRef<int64_t> shape,
                                        unsigned numWarps);

/// A `wgmma` left operand, to go with that accumulator.
LinearLayout makeWgmmaOperandLayout(llvm::ArrayRef<int64_t> shape,
                                    unsigned elementBits, unsigned numWarps);

/// A layout from which the tile of `shape` at the start of `shared` is written
/// 16 bytes at a time without bank conflicts. Threads take whole rows while
/// there are enough rows, which keeps a block's elements with their scale.
LinearLayout makeRowPerThreadLayout(const LinearLayout &shared,
                                    llvm::ArrayRef<int64_t> shape,
                                    unsigned elementBits, unsigned numWarps);

/// Makes two elements of each, in neighbouring registers. `shape` has any rank.
LinearLayout makePairsLayout(const LinearLayout &halves,
                             llvm::ArrayRef<int64_t> shape);

} // namespace quartile

#endif // QUARTILE_LAYOUT_NAMEDLAYOUTS_H
