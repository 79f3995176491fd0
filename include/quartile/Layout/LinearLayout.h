//===- LinearLayout.h - Where a tile's elements live ------------*- C++ -*-===//
//
// A layout says which element of a tile a hardware position holds. A position
// is a few indices (register, lane and warp; an offset in shared memory; lane
// and column of tensor memory), and the map is linear over GF(2): each bit of
// each index has a basis element, and a position holds the XOR of the bases of
// its set bits.
//
// An element is named by its row-major index. Extents are powers of two, so
// each bit of that index belongs to one axis, and a reshape changes no basis.
// A zero basis means that positions differing in that bit hold copies.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_LAYOUT_LINEARLAYOUT_H
#define QUARTILE_LAYOUT_LINEARLAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <cstdint>
#include <optional>

namespace quartile {

/// An index of a position. Offsets and columns count elements, not bytes.
enum class Dim : uint8_t { Register, Lane, Warp, Offset, Column };

inline constexpr std::array allDims = {Dim::Register, Dim::Lane, Dim::Warp,
                                       Dim::Offset, Dim::Column};

llvm::StringRef getDimName(Dim dim);

/// One value for each `Dim`.
template <typename T>
struct PerDim {
  std::array<T, allDims.size()> values = {};

  T &operator[](Dim dim) { return values[static_cast<size_t>(dim)]; }
  const T &operator[](Dim dim) const {
    return values[static_cast<size_t>(dim)];
  }
  bool operator==(const PerDim &) const = default;
};

using Position = PerDim<uint32_t>;

class LinearLayout {
public:
  enum class Storage : uint8_t { Registers, SharedMemory, TensorMemory };

  /// A layout with no bases yet.
  LinearLayout(Storage storage, llvm::ArrayRef<int64_t> shape);

  Storage getStorage() const { return storage; }
  llvm::ArrayRef<int64_t> getShape() const { return shape; }
  unsigned getRank() const { return shape.size(); }
  uint32_t getNumElements() const;

  //===--- Elements -------------------------------------------------------===//

  uint32_t getElement(llvm::ArrayRef<int64_t> coordinates) const;
  /// The element at `coordinate` along `axis`, and at 0 along the others.
  uint32_t getElement(unsigned axis, int64_t coordinate) const;
  int64_t getCoordinate(uint32_t element, unsigned axis) const;
  llvm::SmallVector<int64_t> getCoordinates(uint32_t element) const;
  /// The bits of an element that hold its coordinate along `axis`.
  uint32_t getAxisMask(unsigned axis) const;

  //===--- Bases ----------------------------------------------------------===//

  llvm::ArrayRef<uint32_t> getBases(Dim dim) const { return bases[dim]; }
  /// How many values the index `dim` takes.
  uint32_t getSize(Dim dim) const { return 1u << bases[dim].size(); }

  LinearLayout &setBases(Dim dim, llvm::ArrayRef<uint32_t> elements);
  LinearLayout &append(Dim dim, uint32_t element);
  /// Appends steps along `axis` of `from`, twice that, and so on below `to`.
  /// A step that leaves the tile becomes a zero basis.
  LinearLayout &appendSteps(Dim dim, unsigned axis, int64_t from, int64_t to);
  /// Appends the steps along `axis` that no position reaches yet.
  LinearLayout &appendRest(Dim dim, unsigned axis);

  //===--- The map and its inverse ----------------------------------------===//

  uint32_t apply(Dim dim, uint32_t index) const;
  uint32_t apply(const Position &position) const;
  /// A position that holds `element`. Among copies it prefers earlier dims and
  /// lower bits, which makes the choice linear in `element`.
  std::optional<Position> find(uint32_t element) const;
  /// The index along `dim` of the position that holds `coordinates`.
  uint32_t locate(Dim dim, llvm::ArrayRef<int64_t> coordinates) const;

  bool coversTile() const;
  /// The bits of `dim` that `find` never sets: where one is set, a position
  /// holds a copy of another's element.
  uint32_t getCopyMask(Dim dim) const;
  /// How many neighbours along `axis` have consecutive indices along `dim`,
  /// in aligned groups.
  uint32_t getContiguity(Dim dim, unsigned axis) const;

  //===--- The same positions after an operation on the tile --------------===//

  LinearLayout reshape(llvm::ArrayRef<int64_t> newShape) const;
  /// Axis `i` of the result is axis `order[i]` of this layout.
  LinearLayout transpose(llvm::ArrayRef<int32_t> order) const;
  /// Takes each coordinate modulo the smaller `newShape`. Lanes and warps that
  /// then agree hold copies; registers that would are dropped.
  LinearLayout shrink(llvm::ArrayRef<int64_t> newShape) const;
  /// Merges each `factor` neighbours along `axis`, with copies as in `shrink`.
  LinearLayout coarsen(unsigned axis, int64_t factor) const;

  bool operator==(const LinearLayout &) const = default;
  friend llvm::hash_code hash_value(const LinearLayout &layout);

private:
  unsigned getAxisShift(unsigned axis) const;
  LinearLayout mapCoordinates(
      llvm::ArrayRef<int64_t> newShape,
      llvm::function_ref<void(llvm::SmallVector<int64_t> &)> update) const;

  Storage storage;
  llvm::SmallVector<int64_t, 4> shape;
  PerDim<llvm::SmallVector<uint32_t, 8>> bases;
};

} // namespace quartile

#endif // QUARTILE_LAYOUT_LINEARLAYOUT_H
