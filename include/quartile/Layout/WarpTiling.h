//===- WarpTiling.h - The layouts of mma.sync -------------------*- C++ -*-===//
//
// One instruction multiplies 16 rows by 8 columns. Which rows and columns of
// the tile those are is free, as long as all of its operands agree.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_LAYOUT_WARPTILING_H
#define QUARTILE_LAYOUT_WARPTILING_H

#include "quartile/Layout/LinearLayout.h"

namespace quartile {

/// How warps divide a product, and the layouts that follow. A side is 0 for the
/// rows and the left factor, and 1 for the columns and the right one.
class WarpTiling {
public:
  /// The first `shares` warps divide K. Further ones halve the side that each
  /// of `cuts` names, or else the other. A side `inAtoms` is ordered so that
  /// `ldmatrix` reads its blocked scales.
  WarpTiling(std::array<int64_t, 2> sides, int64_t shares,
             llvm::ArrayRef<int32_t> cuts, std::array<bool, 2> inAtoms,
             unsigned numWarps);

  /// The sums of each share lie below those of the one before.
  LinearLayout getAccumulatorLayout() const;
  /// Four lanes share a row or column, and each takes `run` neighbours along K.
  LinearLayout getFactorLayout(unsigned side, int64_t depth, int64_t run) const;
  /// Those four lanes hold the scales of four different groups of 8.
  LinearLayout getScaleLayout(unsigned side, int64_t blocks) const;

private:
  /// Adds the warps to the layout of an operand that has K along `1 - side`.
  void appendWarps(LinearLayout &layout, unsigned side) const;

  std::array<int64_t, 2> sides;
  int64_t shares;
  /// The distances between the groups of 8 that one warp has on each side. The
  /// first of the rows' is within an instruction.
  std::array<llvm::SmallVector<int64_t>, 2> steps;
  /// How far the tile of each further bit of a warp's number is moved.
  llvm::SmallVector<std::array<int64_t, 2>> warps;
};

} // namespace quartile

#endif // QUARTILE_LAYOUT_WARPTILING_H
