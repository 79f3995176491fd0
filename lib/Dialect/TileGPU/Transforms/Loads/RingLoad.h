//===- RingLoad.h - A load that passes through a ring -----------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_RINGLOAD_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_RINGLOAD_H

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// `cp.async` moves no fewer bytes than this.
inline constexpr unsigned leastCopyBytes = 4;

/// One way to bring a loaded matrix into shared memory, and to read it there.
class RingLoad {
public:
  virtual ~RingLoad() = default;

  mlir::Value getTile() const { return tile; }
  Agent getAgent() const { return agent; }
  BufferType getBufferType() const { return bufferType; }

  /// Starts filling `buffer`, which belongs to `slot`.
  virtual void fill(mlir::OpBuilder &builder, mlir::Value buffer,
                    mlir::Value slot) = 0;

  /// Reads from the filled `buffer` the part of the tile that has `shape` and
  /// starts at `offsets`.
  virtual mlir::Value read(mlir::OpBuilder &builder, mlir::Value buffer,
                           llvm::ArrayRef<int64_t> offsets,
                           llvm::ArrayRef<int64_t> shape);

protected:
  RingLoad(mlir::Value tile, Agent agent) : tile(tile), agent(agent) {}

  mlir::Value tile;
  Agent agent;
  BufferType bufferType;
};

/// Threads load the matrix and store it, which suits any load.
class ThreadLoad : public RingLoad {
public:
  /// The buffer has its rows along `innerAxis`.
  ThreadLoad(mlir::Value tile, unsigned innerAxis);

  void fill(mlir::OpBuilder &builder, mlir::Value buffer,
            mlir::Value slot) override;
};

/// What `load` gives, or the FP4 values that its bytes are unpacked to, if its
/// memory is contiguous along `axis`.
mlir::Value getLoadedMatrix(mlir::Operation *load, unsigned axis);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_RINGLOAD_H
