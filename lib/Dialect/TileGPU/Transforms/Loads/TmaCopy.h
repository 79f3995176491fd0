//===- TmaCopy.h - A view load as TMA copies --------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_TMACOPY_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_TMACOPY_H

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "llvm/Support/Error.h"

namespace quartile::tilegpu {

/// How TMA brings the matrix of a view load into shared memory.
///
/// TMA moves whole *granules*: 16 bytes along the contiguous axis, or an atom
/// of blocked scales. A tile smaller than that is fetched with the rest of its
/// granule, and is then a slice of the buffer.
class TmaCopy {
public:
  /// Fails with the reason why TMA cannot serve `load`.
  static llvm::Expected<TmaCopy> plan(tile::ViewLoadOp load,
                                      AxisAnalysis &axes);

  tile::ViewLoadOp getLoad() const { return load; }
  BufferType getBufferType() const { return bufferType; }

  /// Starts filling `buffer`, which belongs to `slot`.
  void fill(mlir::OpBuilder &builder, mlir::Value buffer, mlir::Value slot);

  /// Reads from the filled `buffer` the part of the load's result that has
  /// `shape` and starts at `offsets`.
  mlir::Value read(mlir::OpBuilder &builder, mlir::Value buffer,
                   llvm::ArrayRef<int64_t> offsets,
                   llvm::ArrayRef<int64_t> shape);

private:
  explicit TmaCopy(tile::ViewLoadOp load) : load(load) {}

  bool isBlocked() { return view.getType().getBlocked(); }
  mlir::Value getOffset(unsigned axis) {
    return load.getOffsets().take_back(2)[axis];
  }
  /// Whether the tile's first row may lie within the buffer's first granule.
  bool startsWithin(unsigned axis) {
    return load.getType().getDimSize(axis) < granule[axis] ||
           (axis == 0 && isAdvanced);
  }
  void planMulticast();
  /// The part of the buffer that this CTA's instructions fill, from its start.
  llvm::SmallVector<int64_t> getFilledShape();
  /// The part of the buffer that one instruction fills.
  llvm::SmallVector<int64_t> getBoxShape();
  /// The view's base, extents and strides.
  llvm::SmallVector<mlir::Value> getOperands() { return view->getOperands(); }
  mlir::Value declareMap(llvm::ArrayRef<mlir::Value> operands);
  /// Declares a map for each view that `operands` may describe, and selects
  /// among the maps as they do.
  mlir::Value pickMap(mlir::OpBuilder &builder,
                      llvm::ArrayRef<mlir::Value> operands);
  /// Puts per-axis `values` of the view in the order and units of the map.
  /// `roundUp` is for extents, which must cover a last, partial atom.
  llvm::SmallVector<mlir::Value>
  toMapAxes(mlir::OpBuilder &builder, mlir::ValueRange values, bool roundUp);

  tile::ViewLoadOp load;
  tile::MakeViewOp view;
  BufferType bufferType;
  unsigned innerAxis = 1;
  std::array<int64_t, 2> granule = {1, 1};
  /// Whether the scales may start half-way into their first atom, which the
  /// padding at their end makes room for.
  bool isAdvanced = false;
  /// The axis along which each part of the program loads half for both.
  std::optional<unsigned> multicastAxis;
  /// For each axis of the view, whether the buffer may be wrong past its end.
  llvm::SmallVector<bool> needsMask;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_TMACOPY_H
