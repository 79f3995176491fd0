//===- Gather.h - A load of gathered rows as cp.async copies ----*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_GATHER_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_GATHER_H

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// `cp.async` moves no fewer bytes than this.
inline constexpr unsigned leastCopyBytes = 4;

/// Whether what `load` masks off is what `cp.async` would leave there.
bool fillsWithZeroBits(tile::LoadOp load);

/// How `cp.async` brings a matrix into shared memory that a loop loads through
/// pointers which come from memory themselves.
class Gather {
public:
  /// Nothing unless `op` is such a load, and has runs that are long enough.
  static std::optional<Gather> plan(mlir::Operation *op,
                                    const AxisAnalysis &axes);

  /// The loaded matrix, or the FP4 values that its bytes are unpacked to.
  mlir::Value getTile() const { return tile; }
  BufferType getBufferType() const { return bufferType; }

  /// Starts filling `buffer`.
  void fill(mlir::OpBuilder &builder, mlir::Value buffer);

private:
  Gather(tile::LoadOp load, mlir::Value tile, BufferType bufferType,
         unsigned axis, unsigned width)
      : load(load), tile(tile), bufferType(bufferType), axis(axis),
        width(width) {}

  tile::LoadOp load;
  mlir::Value tile;
  BufferType bufferType;
  unsigned axis;
  unsigned width;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_GATHER_H
