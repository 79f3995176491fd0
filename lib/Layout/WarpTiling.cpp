//===- WarpTiling.cpp - The layouts of mma.sync ---------------------------===//

#include "quartile/Layout/WarpTiling.h"

#include "quartile/Layout/NamedLayouts.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace quartile;

using Storage = LinearLayout::Storage;

static constexpr int64_t groupSize = 8;
static constexpr int64_t lanesPerRow = 4;

WarpTiling::WarpTiling(std::array<int64_t, 2> sides, int64_t shares,
                       ArrayRef<int32_t> cuts, std::array<bool, 2> inAtoms,
                       unsigned numWarps)
    : sides(sides), shares(shares) {
  for (unsigned side : {0, 1}) {
    for (int64_t step = groupSize; step < sides[side]; step *= 2)
      steps[side].push_back(step);
    // An atom has the scales of rows 0, 32, 64 and 96 in neighbouring words.
    if (inAtoms[side] && sides[side] >= scaleAtomRows)
      std::rotate(steps[side].begin(), steps[side].begin() + 2,
                  steps[side].begin() + 4);
  }
  auto canHalve = [&](unsigned side) {
    return steps[side].size() > (side == 0);
  };
  for (int64_t count = shares; count < numWarps; count *= 2) {
    unsigned side = cuts.empty() ? 0 : cuts.consume_front();
    side ^= !canHalve(side);
    warps.emplace_back()[side] =
        canHalve(side) ? steps[side].pop_back_val() : 0;
  }
}

LinearLayout WarpTiling::getAccumulatorLayout() const {
  LinearLayout layout(Storage::Registers, {shares * sides[0], sides[1]});
  layout.appendSteps(Dim::Register, 1, 1, 2)
      .append(Dim::Register, layout.getElement(0, steps[0].front()))
      .appendSteps(Dim::Lane, 1, 2, groupSize)
      .appendSteps(Dim::Lane, 0, 1, groupSize)
      .appendSteps(Dim::Warp, 0, sides[0], shares * sides[0]);
  for (auto [row, column] : warps)
    layout.append(Dim::Warp, layout.getElement({row, column}));
  return layout.appendRest(Dim::Register, 1).appendRest(Dim::Register, 0);
}

void WarpTiling::appendWarps(LinearLayout &layout, unsigned side) const {
  int64_t depth = layout.getShape()[1 - side];
  layout.appendSteps(Dim::Warp, 1 - side, depth / shares, depth);
  for (std::array<int64_t, 2> moved : warps)
    layout.append(Dim::Warp, layout.getElement(side, moved[side]));
}

static LinearLayout makeOperand(unsigned side, int64_t extent, int64_t depth) {
  return side == 0 ? LinearLayout(Storage::Registers, {extent, depth})
                   : LinearLayout(Storage::Registers, {depth, extent});
}

LinearLayout WarpTiling::getFactorLayout(unsigned side, int64_t depth,
                                         int64_t run) const {
  unsigned kAxis = 1 - side;
  LinearLayout layout = makeOperand(side, sides[side], depth);
  layout.appendSteps(Dim::Register, kAxis, 1, run)
      .appendSteps(Dim::Lane, kAxis, run, lanesPerRow * run)
      .appendSteps(Dim::Lane, side, 1, groupSize);
  appendWarps(layout, side);
  // The words of an instruction come first, so that one `ldmatrix` gives them.
  if (side == 0)
    layout.append(Dim::Register, layout.getElement(side, steps[side].front()));
  return layout.appendRest(Dim::Register, kAxis)
      .appendRest(Dim::Register, side);
}

LinearLayout WarpTiling::getScaleLayout(unsigned side, int64_t blocks) const {
  LinearLayout layout = makeOperand(side, sides[side], blocks);
  for (unsigned bit : {0, 1})
    layout.append(Dim::Lane, bit < steps[side].size()
                                 ? layout.getElement(side, steps[side][bit])
                                 : 0);
  layout.appendSteps(Dim::Lane, side, 1, groupSize);
  appendWarps(layout, side);
  return layout.appendRest(Dim::Register, 1 - side)
      .appendRest(Dim::Register, side);
}
