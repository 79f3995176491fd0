//===- NamedLayouts.cpp - The layouts hardware asks for -------------------===//

#include "quartile/Layout/NamedLayouts.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace quartile;

using Storage = LinearLayout::Storage;

static constexpr unsigned rows = 0;
static constexpr unsigned columns = 1;
static constexpr unsigned unitBits = 128;

unsigned quartile::getSwizzleWidth(int64_t innerExtent, unsigned elementBits) {
  return std::min<int64_t>(128, innerExtent * elementBits / 8);
}

LinearLayout quartile::makeSwizzledLayout(ArrayRef<int64_t> shape,
                                          unsigned innerAxis,
                                          unsigned elementBits) {
  LinearLayout layout(Storage::SharedMemory, shape);
  unsigned outerAxis = 1 - innerAxis;
  int64_t width = getSwizzleWidth(shape[innerAxis], elementBits);
  layout.appendSteps(Dim::Offset, innerAxis, 1, width * 8 / elementBits);
  for (int64_t row = 1; row < shape[outerAxis]; row *= 2) {
    // The hardware XORs the address bits from 7 up into those from 4 up.
    int64_t unit = (row * width / 128) % std::max<int64_t>(width / 16, 1);
    layout.append(
        Dim::Offset,
        layout.getElement(outerAxis, row) |
            layout.getElement(innerAxis, unit * unitBits / elementBits));
  }
  return layout.appendRest(Dim::Offset, innerAxis);
}

/// The bit of an offset in FP4 that leads from a unit's values to its gap.
static constexpr unsigned gapBit = 4;

LinearLayout quartile::makePaddedLayout(ArrayRef<int64_t> shape,
                                        unsigned innerAxis) {
  LinearLayout layout = makeSwizzledLayout(shape, innerAxis, /*elementBits=*/8);
  SmallVector<uint32_t> bases(layout.getBases(Dim::Offset));
  bases.insert(bases.begin() + gapBit, 0);
  return layout.setBases(Dim::Offset, bases);
}

bool quartile::isPadded(const LinearLayout &layout) {
  ArrayRef<uint32_t> bases = layout.getBases(Dim::Offset);
  return bases.size() > gapBit && bases[gapBit] == 0;
}

LinearLayout quartile::removePadding(const LinearLayout &layout) {
  SmallVector<uint32_t> bases(layout.getBases(Dim::Offset));
  bases.erase(bases.begin() + gapBit);
  return LinearLayout(layout).setBases(Dim::Offset, bases);
}

LinearLayout quartile::makePartialSumsLayout(ArrayRef<int64_t> shape) {
  constexpr int64_t banks = 32;
  if (shape[columns] < banks)
    return makeSwizzledLayout(shape, columns, /*elementBits=*/32);
  LinearLayout layout(Storage::SharedMemory, shape);
  // Columns 4 to 7 go to the far half of the banks, so that the first loads of
  // two neighbouring runs of 8 share a sector.
  for (int64_t column : {1, 2, 8, 16, 4})
    layout.append(Dim::Offset, layout.getElement(columns, column));
  auto appendSwizzled = [&](unsigned axis, int64_t step,
                            ArrayRef<int64_t> shifts) {
    for (size_t i = 0; step < shape[axis]; ++i, step *= 2)
      layout.append(
          Dim::Offset,
          layout.getElement(axis, step) |
              layout.getElement(columns, i < shifts.size() ? shifts[i] : 0));
  };
  appendSwizzled(columns, banks, {4, 8});
  appendSwizzled(rows, 1, {4 + 8, 16, 8});
  return layout;
}

LinearLayout quartile::makeScaleAtomLayout(ArrayRef<int64_t> shape) {
  return LinearLayout(Storage::SharedMemory, shape)
      .appendSteps(Dim::Offset, columns, 1, scaleAtomColumns)
      .appendSteps(Dim::Offset, rows, 32, scaleAtomRows)
      .appendSteps(Dim::Offset, rows, 1, 32)
      .appendRest(Dim::Offset, columns)
      .appendRest(Dim::Offset, rows);
}

std::array<int64_t, 2> quartile::getPackedAtomShape(unsigned elementBits) {
  return {16, elementBits == 4 ? 64 : 4};
}

LinearLayout quartile::makePackedLayout(ArrayRef<int64_t> shape,
                                        unsigned elementBits) {
  LinearLayout layout(Storage::SharedMemory, shape);
  // Neighbours lie 16 bits apart, as they do once decoded. The rows come before
  // the last column, so that a lane with FP8 operands reads whole words too.
  if (elementBits == 4)
    layout.appendSteps(Dim::Offset, columns, 16, 64)
        .appendSteps(Dim::Offset, columns, 1, 2)
        .appendSteps(Dim::Offset, rows, 8, 16)
        .appendSteps(Dim::Offset, columns, 8, 16)
        .appendSteps(Dim::Offset, columns, 2, 8);
  else
    layout.appendSteps(Dim::Offset, rows, 8, 16)
        .appendSteps(Dim::Offset, columns, 1, 4);
  return layout.appendSteps(Dim::Offset, rows, 1, 8)
      .appendRest(Dim::Offset, columns)
      .appendRest(Dim::Offset, rows);
}

LinearLayout quartile::makeTensorAccumulatorLayout(ArrayRef<int64_t> shape) {
  return LinearLayout(Storage::TensorMemory, shape)
      .appendSteps(Dim::Lane, rows, 1, tensorMemoryLanes)
      .appendRest(Dim::Column, columns)
      .appendRest(Dim::Column, rows);
}

LinearLayout quartile::makeTensorScaleLayout(ArrayRef<int64_t> shape) {
  // Each quarter of the lanes holds a copy. The atoms of one step along K are
  // adjacent, because an MMA wider than 128 runs on into the next.
  return LinearLayout(Storage::TensorMemory, shape)
      .appendSteps(Dim::Lane, rows, 1, 32)
      .append(Dim::Lane, 0)
      .append(Dim::Lane, 0)
      .appendSteps(Dim::Column, columns, 1, scaleAtomColumns)
      .appendRest(Dim::Column, rows)
      .appendRest(Dim::Column, columns);
}

/// Gives further warps the halves of the rows, down to `leastRows`, then those
/// of the columns, down to `leastColumns`. Any others hold copies.
static void appendWarpgroups(LinearLayout &layout, unsigned numWarps,
                             int64_t leastRows, int64_t leastColumns) {
  int64_t height = layout.getShape()[rows];
  int64_t width = layout.getShape()[columns];
  while (layout.getSize(Dim::Warp) < numWarps) {
    uint32_t basis = 0;
    if (height > leastRows)
      basis = layout.getElement(rows, height /= 2);
    else if (width > leastColumns)
      basis = layout.getElement(columns, width /= 2);
    layout.append(Dim::Warp, basis);
  }
}

LinearLayout quartile::makeTensorLoadLayout(ArrayRef<int64_t> shape,
                                            unsigned numWarps) {
  LinearLayout layout(Storage::Registers, shape);
  layout.appendSteps(Dim::Lane, rows, 1, warpSize)
      .appendSteps(Dim::Warp, rows, warpSize, tensorMemoryLanes);
  appendWarpgroups(layout, numWarps, tensorMemoryLanes, 8);
  return layout.appendRest(Dim::Register, columns)
      .appendRest(Dim::Register, rows);
}

/// The pattern of `wgmma` registers: four lanes share a row, and each takes
/// `run` neighbours.
static LinearLayout makeFragmentLayout(ArrayRef<int64_t> shape, int64_t run,
                                       unsigned numWarps,
                                       int64_t leastColumns) {
  LinearLayout layout(Storage::Registers, shape);
  layout.appendSteps(Dim::Register, columns, 1, run)
      .appendSteps(Dim::Register, rows, 8, 16)
      .appendSteps(Dim::Lane, columns, run, 4 * run)
      .appendSteps(Dim::Lane, rows, 1, 8)
      .appendSteps(Dim::Warp, rows, 16, 64);
  appendWarpgroups(layout, numWarps, 64, leastColumns);
  return layout.appendRest(Dim::Register, columns)
      .appendRest(Dim::Register, rows);
}

LinearLayout quartile::makeWgmmaAccumulatorLayout(ArrayRef<int64_t> shape,
                                                  unsigned numWarps) {
  return makeFragmentLayout(shape, 2, numWarps, /*leastColumns=*/64);
}

LinearLayout quartile::makeWgmmaOperandLayout(ArrayRef<int64_t> shape,
                                              unsigned elementBits,
                                              unsigned numWarps) {
  return makeFragmentLayout(shape, 32 / elementBits, numWarps, shape[columns]);
}

LinearLayout quartile::makeRowPerThreadLayout(const LinearLayout &shared,
                                              ArrayRef<int64_t> shape,
                                              unsigned elementBits,
                                              unsigned numWarps) {
  LinearLayout layout(Storage::Registers, shape);

  // Sort the tile's bits, in address order, into the first 16 bytes, the rest
  // of that row, and the other rows.
  SmallVector<uint32_t> alongRow, acrossRows;
  uint32_t seen = 0, rowAxis = 0;
  for (auto [bit, basis] : enumerate(shared.getBases(Dim::Offset))) {
    uint32_t fresh = basis & ~seen;
    seen |= basis;
    uint32_t step = layout.getElement(shared.getCoordinates(fresh));
    if (bit == 0)
      rowAxis = shared.getCoordinate(fresh, rows) ? rows : columns;
    if (!step)
      continue;
    if ((elementBits << bit) < unitBits)
      layout.append(Dim::Register, step);
    else if (step & layout.getAxisMask(rowAxis))
      alongRow.push_back(step);
    else
      acrossRows.push_back(step);
  }

  SmallVector<uint32_t> steps = acrossRows;
  append_range(steps, reverse(alongRow));
  ArrayRef<uint32_t> left = steps;
  for (auto [dim, size] :
       {std::pair(Dim::Lane, warpSize), {Dim::Warp, numWarps}})
    while (layout.getSize(dim) < size)
      layout.append(dim, left.empty() ? 0 : left.consume_front());
  return layout.appendRest(Dim::Register, rowAxis)
      .appendRest(Dim::Register, 1 - rowAxis);
}

LinearLayout quartile::makePairsLayout(const LinearLayout &halves,
                                       ArrayRef<int64_t> shape) {
  LinearLayout pairs(Storage::Registers, shape);
  pairs.append(Dim::Register, 1);
  for (Dim dim : allDims)
    for (uint32_t basis : halves.getBases(dim))
      pairs.append(dim, 2 * basis);
  return pairs;
}
