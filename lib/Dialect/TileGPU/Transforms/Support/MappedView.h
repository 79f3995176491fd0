//===- MappedView.h - A view as TMA sees it ---------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_MAPPEDVIEW_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_MAPPEDVIEW_H

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"

#include "llvm/Support/Error.h"

namespace quartile::tilegpu {

/// TMA addresses memory in units of this size.
inline constexpr int64_t tmaUnitBits = 128;
/// A box must start on a whole swizzle pattern, which has this many rows.
inline constexpr int64_t patternRows = 8;

/// A view that a tensor map can describe, for the matrices of one load or
/// store.
class MappedView {
public:
  /// Fails with the reason why TMA cannot move the `tile` of `access`.
  static llvm::Expected<MappedView>
  get(mlir::Operation *access, mlir::RankedTensorType tile, AxisAnalysis &axes);

  bool isBlocked() { return view.getType().isBlocked(); }
  bool hasAtoms() { return view.getType().hasAtoms(); }
  std::array<int64_t, 2> getAtomShape();
  /// Whether the view is picked at run time, as the entry of a list is.
  bool isPicked() const { return alternatives > 1; }
  mlir::ValueRange getShape() { return view.getShape(); }
  /// The contiguous one of the matrix's two axes.
  unsigned getInnerAxis() const { return innerAxis; }

  /// Has TMA pad the view's FP4 for a tile of `shape` at `offsets`, if it can.
  bool pad(llvm::ArrayRef<int64_t> shape, mlir::ValueRange offsets,
           AxisAnalysis &axes);

  /// The largest box that divides a part of a buffer that has `shape`.
  llvm::SmallVector<int64_t> getBoxShape(llvm::ArrayRef<int64_t> shape);
  mlir::Value createMap(mlir::OpBuilder &builder, llvm::ArrayRef<int64_t> box);
  /// The map's coordinates for the view's `offsets`.
  llvm::SmallVector<mlir::Value> getCoordinates(mlir::OpBuilder &builder,
                                                mlir::ValueRange offsets) {
    return toMapAxes(builder, offsets, /*roundUp=*/false);
  }

private:
  MappedView(mlir::Operation *access, unsigned bits)
      : access(access), bits(bits) {}

  /// An atom is described as words, as a box cannot be 512 elements wide.
  int64_t getAtomWords() {
    return llvm::product_of(getAtomShape()) * bits / 32;
  }
  /// Of an element in shared memory.
  unsigned getHeldBits() const { return bits << isPadded; }

  /// `operands` are a view's base, extents and strides.
  mlir::Value declareMap(llvm::ArrayRef<mlir::Value> operands,
                         llvm::ArrayRef<int64_t> shape);
  /// Declares a map for each view that `operands` may describe, and selects
  /// among the maps as they do.
  mlir::Value pickMap(mlir::OpBuilder &builder,
                      llvm::ArrayRef<mlir::Value> operands,
                      llvm::ArrayRef<int64_t> box);
  /// Puts per-axis `values` of the view in the order and units of the map.
  /// `roundUp` is for extents, which must cover a last, partial atom.
  llvm::SmallVector<mlir::Value>
  toMapAxes(mlir::OpBuilder &builder, mlir::ValueRange values, bool roundUp);

  mlir::Operation *access;
  tile::MakeViewOp view;
  unsigned bits;
  unsigned innerAxis = 1;
  unsigned alternatives = 0;
  bool isPadded = false;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_MAPPEDVIEW_H
