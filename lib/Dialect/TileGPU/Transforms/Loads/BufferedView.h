//===- BufferedView.h - The buffer of a view load ---------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_BUFFEREDVIEW_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_BUFFEREDVIEW_H

#include "RingLoad.h"

#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"

#include "llvm/Support/Error.h"

namespace quartile::tilegpu {

/// How the matrix of a view load lies in shared memory, once it is copied.
///
/// Copies move whole *granules*: some bytes along the contiguous axis, or an
/// atom of a view that has them. A tile smaller than that is fetched with the
/// rest of its granule, and is then a slice of the buffer.
class BufferedView : public RingLoad {
public:
  mlir::Value read(mlir::OpBuilder &builder, mlir::Value buffer,
                   llvm::ArrayRef<int64_t> offsets,
                   llvm::ArrayRef<int64_t> shape) override;

protected:
  BufferedView(tile::ViewLoadOp load, Agent agent, unsigned innerAxis)
      : RingLoad(load, agent), load(load), innerAxis(innerAxis) {}

  /// Chooses the granules and masks, for copies of `unitBits` at a time.
  llvm::Error planGranules(int64_t unitBits, AxisAnalysis &axes);
  /// Chooses the buffer. Without atoms it gets at least `leastRows`.
  llvm::Error planBuffer(int64_t leastRows, AxisAnalysis &axes);

  tile::MakeViewOp getView() {
    return load.getView().getDefiningOp<tile::MakeViewOp>();
  }
  bool hasAtoms() { return getView().getType().hasAtoms(); }
  bool isBlocked() { return getView().getType().isBlocked(); }
  bool isPacked() { return getView().getType().isPacked(); }
  mlir::Value getOffset(unsigned axis) {
    return load.getOffsets().take_back(2)[axis];
  }
  /// Where in the view the buffer starts.
  mlir::Value getStart(mlir::OpBuilder &builder, unsigned axis);

  tile::ViewLoadOp load;
  unsigned innerAxis;
  std::array<int64_t, 2> granule = {1, 1};
  /// Whether the scales may start half-way into their first atom, which the
  /// padding at their end makes room for.
  bool isAdvanced = false;
  /// Whether FP4 is padded, as it must be to meet FP8.
  bool isPadded = false;
  /// For each axis of the view, whether the buffer may be wrong past its end.
  llvm::SmallVector<bool> needsMask;

private:
  /// Whether the tile's first row may lie within the buffer's first granule.
  bool startsWithin(unsigned axis) {
    return load.getType().getDimSize(axis) < granule[axis] ||
           (axis == 0 && isAdvanced);
  }
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_BUFFEREDVIEW_H
