//===- Staging.h - Factors into buffers -------------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_STAGING_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_STAGING_H

#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// The tile of which `lhs` is a slice along K, or else `lhs` itself.
mlir::Value getWholeLhs(mlir::Value lhs);

/// A buffer in tensor memory for a matrix of `type`, with a row in each lane.
BufferType getTensorBufferType(mlir::Type type);

/// Gives the tensor core buffers that hold tiles. A tile that was just read
/// from a ring is used where it lies; any other is written to a new ring right
/// after it is computed. Asking twice gives the same buffer.
class Stager {
public:
  Stager(const Target &target, AxisAnalysis &axes)
      : target(target), axes(axes) {}

  /// Names the dot that the next buffers are for. With late staging, they are
  /// written right in front of it, and serve no other.
  void turnTo(mlir::Operation *dot);

  /// Whether an MMA can read `factor` without threads writing it first.
  bool isInPlace(mlir::Value factor, unsigned kAxis,
                 bool isPadded = false) const;

  /// A buffer in shared memory that an MMA can read.
  mlir::Value getFactor(mlir::Value factor, unsigned kAxis,
                        bool isPadded = false);

  /// A buffer in tensor memory with a left factor. Slices along K share one.
  mlir::Value getTensorLhs(mlir::Value lhs);

  /// The most columns of tensor memory that `getScales` takes.
  static int64_t countScaleColumns(mlir::Value scales, unsigned side);

  /// A buffer in tensor memory with the scales of the given side of `dot`, as
  /// rows by blocks.
  mlir::Value getScales(mlir::Operation *dot, mlir::Value scales,
                        unsigned side);

private:
  /// The contiguous axis of the nearest load whose elements `matrix` maps.
  std::optional<unsigned> findLoadedAxis(mlir::Value matrix);
  /// The buffer that `tile` was read from, as the tensor core sees it.
  mlir::Value reuse(mlir::OpBuilder &builder, mlir::Value tile);
  mlir::Value stage(mlir::Value tile, const LinearLayout &layout);

  const Target &target;
  AxisAnalysis &axes;
  /// Null unless staging is late.
  mlir::Operation *onlyReader = nullptr;
  llvm::DenseMap<mlir::Operation *, RingWaitOp> mmaWaits;
  llvm::DenseMap<std::tuple<mlir::Value, unsigned, unsigned>, mlir::Value>
      factors;
  llvm::DenseMap<mlir::Value, mlir::Value> tensorFactors;
  llvm::DenseMap<std::tuple<mlir::Block *, mlir::Value, unsigned>, mlir::Value>
      copies;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_STAGING_H
