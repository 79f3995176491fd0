//===- LinearLayout.cpp - Where a tile's elements live --------------------===//

#include "quartile/Layout/LinearLayout.h"

#include "quartile/Layout/BitSpan.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace quartile;

StringRef quartile::getDimName(Dim dim) {
  switch (dim) {
  case Dim::Register:
    return "register";
  case Dim::Lane:
    return "lane";
  case Dim::Warp:
    return "warp";
  case Dim::Offset:
    return "offset";
  case Dim::Column:
    return "column";
  }
  llvm_unreachable("unknown dim");
}

static BitSpan getSpan(const LinearLayout &layout) {
  BitSpan span;
  for (Dim dim : allDims)
    for (uint32_t basis : layout.getBases(dim))
      span.insert(basis);
  return span;
}

LinearLayout::LinearLayout(Storage storage, ArrayRef<int64_t> shape)
    : storage(storage), shape(shape) {
  assert(all_of(shape, isPowerOf2_64) && "extents must be powers of two");
}

uint32_t LinearLayout::getNumElements() const { return product_of(shape); }

unsigned LinearLayout::getAxisShift(unsigned axis) const {
  return Log2_64(product_of(getShape().drop_front(axis + 1)));
}

uint32_t LinearLayout::getElement(unsigned axis, int64_t coordinate) const {
  return (coordinate & (shape[axis] - 1)) << getAxisShift(axis);
}

uint32_t LinearLayout::getElement(ArrayRef<int64_t> coordinates) const {
  uint32_t element = 0;
  for (auto [axis, coordinate] : enumerate(coordinates))
    element |= getElement(axis, coordinate);
  return element;
}

int64_t LinearLayout::getCoordinate(uint32_t element, unsigned axis) const {
  return (element >> getAxisShift(axis)) & (shape[axis] - 1);
}

SmallVector<int64_t> LinearLayout::getCoordinates(uint32_t element) const {
  SmallVector<int64_t> coordinates;
  for (unsigned axis = 0; axis < getRank(); ++axis)
    coordinates.push_back(getCoordinate(element, axis));
  return coordinates;
}

uint32_t LinearLayout::getAxisMask(unsigned axis) const {
  return getElement(axis, shape[axis] - 1);
}

LinearLayout &LinearLayout::setBases(Dim dim, ArrayRef<uint32_t> elements) {
  bases[dim] = SmallVector<uint32_t, 8>(elements);
  return *this;
}

LinearLayout &LinearLayout::append(Dim dim, uint32_t element) {
  bases[dim].push_back(element);
  return *this;
}

LinearLayout &LinearLayout::appendSteps(Dim dim, unsigned axis, int64_t from,
                                        int64_t to) {
  for (int64_t step = from; step < to; step *= 2)
    append(dim, getElement(axis, step));
  return *this;
}

LinearLayout &LinearLayout::appendRest(Dim dim, unsigned axis) {
  BitSpan span = getSpan(*this);
  for (int64_t step = 1; step < shape[axis]; step *= 2)
    if (span.insert(getElement(axis, step)))
      append(dim, getElement(axis, step));
  return *this;
}

uint32_t LinearLayout::apply(Dim dim, uint32_t index) const {
  uint32_t element = 0;
  for (auto [bit, basis] : enumerate(bases[dim]))
    if (index >> bit & 1)
      element ^= basis;
  return element;
}

uint32_t LinearLayout::apply(const Position &position) const {
  uint32_t element = 0;
  for (Dim dim : allDims)
    element ^= apply(dim, position[dim]);
  return element;
}

std::optional<Position> LinearLayout::find(uint32_t element) const {
  std::optional<uint64_t> terms = getSpan(*this).solve(element);
  if (!terms)
    return std::nullopt;
  Position position;
  for (Dim dim : allDims) {
    position[dim] = *terms & (getSize(dim) - 1);
    *terms >>= bases[dim].size();
  }
  return position;
}

uint32_t LinearLayout::locate(Dim dim, ArrayRef<int64_t> coordinates) const {
  assert(coversTile() && "some elements have no position");
  return find(getElement(coordinates)).value_or(Position())[dim];
}

bool LinearLayout::coversTile() const {
  return getSpan(*this).getRank() == Log2_32(getNumElements());
}

uint32_t LinearLayout::getCopyMask(Dim dim) const {
  BitSpan span;
  Position masks;
  for (Dim each : allDims)
    for (auto [bit, basis] : enumerate(bases[each]))
      if (!span.insert(basis))
        masks[each] |= 1u << bit;
  return masks[dim];
}

uint32_t LinearLayout::getContiguity(Dim dim, unsigned axis) const {
  auto onlyBasisWith = [&](uint32_t bit) {
    unsigned count = 0;
    for (Dim each : allDims)
      count += count_if(bases[each], [&](uint32_t b) { return b & bit; });
    return count == 1;
  };
  uint32_t run = 1;
  for (uint32_t basis : bases[dim]) {
    if (basis != getElement(axis, run) || !onlyBasisWith(basis))
      break;
    run *= 2;
  }
  return run;
}

LinearLayout LinearLayout::reshape(ArrayRef<int64_t> newShape) const {
  LinearLayout result(storage, newShape);
  assert(result.getNumElements() == getNumElements());
  result.bases = bases;
  return result;
}

LinearLayout LinearLayout::mapCoordinates(
    ArrayRef<int64_t> newShape,
    function_ref<void(SmallVector<int64_t> &)> update) const {
  LinearLayout result(storage, newShape);
  BitSpan registers;
  for (Dim dim : allDims) {
    for (uint32_t basis : bases[dim]) {
      SmallVector<int64_t> coordinates = getCoordinates(basis);
      update(coordinates);
      uint32_t element = result.getElement(coordinates);
      if (dim != Dim::Register || registers.insert(element))
        result.append(dim, element);
    }
  }
  return result;
}

LinearLayout LinearLayout::transpose(ArrayRef<int32_t> order) const {
  auto permute = [&](ArrayRef<int64_t> values) {
    SmallVector<int64_t> permuted;
    for (int32_t axis : order)
      permuted.push_back(values[axis]);
    return permuted;
  };
  return mapCoordinates(permute(shape), [&](SmallVector<int64_t> &coordinates) {
    coordinates = permute(coordinates);
  });
}

LinearLayout LinearLayout::shrink(ArrayRef<int64_t> newShape) const {
  return mapCoordinates(newShape, [](SmallVector<int64_t> &) {});
}

LinearLayout LinearLayout::coarsen(unsigned axis, int64_t factor) const {
  SmallVector<int64_t> newShape(getShape());
  newShape[axis] /= factor;
  return mapCoordinates(newShape, [&](SmallVector<int64_t> &coordinates) {
    coordinates[axis] /= factor;
  });
}

namespace quartile {
hash_code hash_value(const LinearLayout &layout) {
  hash_code hash = hash_combine(layout.storage, layout.getShape());
  for (Dim dim : allDims)
    hash = hash_combine(hash, layout.getBases(dim));
  return hash;
}
} // namespace quartile
