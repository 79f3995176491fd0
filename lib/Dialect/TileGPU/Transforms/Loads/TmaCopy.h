//===- TmaCopy.h - A view load as TMA copies --------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_TMACOPY_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_TMACOPY_H

#include "Support/MappedView.h"

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// How TMA brings the matrix of a view load into shared memory.
///
/// TMA moves whole *granules*: 16 bytes along the contiguous axis, or an atom
/// of a view that has them. A tile smaller than that is fetched with the rest
/// of its granule, and is then a slice of the buffer.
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
  TmaCopy(tile::ViewLoadOp load, MappedView view)
      : load(load), view(view), innerAxis(view.getInnerAxis()) {}

  bool isBlocked() { return view.isBlocked(); }
  bool isPacked() { return view.hasAtoms() && !isBlocked(); }
  mlir::Value getOffset(unsigned axis) {
    return load.getOffsets().take_back(2)[axis];
  }
  /// Whether the tile's first row may lie within the buffer's first granule.
  bool startsWithin(unsigned axis) {
    return load.getType().getDimSize(axis) < granule[axis] ||
           (axis == 0 && isAdvanced);
  }
  /// Boxes start at multiples of this many rows of the buffer.
  int64_t getLeastRows();
  void planMulticast();
  /// The part of the buffer that this CTA's instructions fill, from its start.
  llvm::SmallVector<int64_t> getFilledShape();

  tile::ViewLoadOp load;
  MappedView view;
  BufferType bufferType;
  unsigned innerAxis;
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
