//===- Factors.h - Rewriting the factors of dots ----------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_FACTORS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_FACTORS_H

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/Builders.h"

namespace quartile::tilegpu {

/// The transpose of a matrix in registers or in a buffer.
mlir::Value transposeMatrix(mlir::OpBuilder &builder, mlir::Value matrix);

/// The ops from which `factor` is computed element by element.
llvm::SmallVector<tile::ApplyScaleOp> getDecodings(mlir::Value factor);

/// Whether `factor` has any such decoding.
bool isDecoded(mlir::Value factor);

/// Whether `factor` is decoded, or the transpose of what is, with its blocks
/// along `axis`.
bool isDecodedAlong(mlir::Value factor, unsigned axis);

/// Whether each trip of a loop decodes `factor` to 16 bits.
bool isDecodedInLoop(mlir::Value factor);

/// Whether `factor` is decoded from a packed view, and so lies in the order
/// that lanes need.
bool isPacked(mlir::Value factor);

/// Whether the factor on `side` of `dot` has narrower elements than the other.
bool meetsWiderFactor(mlir::Operation *dot, unsigned side);

/// The loads of matrices from global memory, in `block`, that `factor` needs.
llvm::SmallVector<mlir::Operation *> findMatrixLoads(mlir::Value factor,
                                                     mlir::Block *block);

/// Whether `load` gives a matrix that serves only as block scales.
bool loadsScales(mlir::Operation *load);

/// The axis of the source of `op` that starts at the same high bit as `axis`.
std::optional<unsigned> findSourceAxis(tile::ReshapeOp op, unsigned axis);

/// How much of `factor` along `axis` is known to be more than padding.
int64_t getUsedExtent(mlir::Value factor, unsigned axis);

/// How many columns of `dot` matter, or null if all do.
mlir::IntegerAttr getUsedColumns(mlir::Operation *dot);
void setUsedColumns(mlir::Operation *dot, int64_t columns);

/// A run of `extent` indices along one axis of a matrix.
struct Window {
  unsigned axis;
  int64_t offset;
  int64_t extent;

  llvm::SmallVector<int64_t> getShape(mlir::Value matrix) const;
};

/// Computes a window of `factor` by repeating its transposes and its decoding
/// on windows of their sources, which `cutSource` provides.
mlir::Value
cutFactor(mlir::OpBuilder &builder, mlir::Value factor, Window window,
          llvm::function_ref<mlir::Value(mlir::Value, Window)> cutSource);

/// A window of a matrix, as a `tile.slice`.
mlir::Value takeWindow(mlir::OpBuilder &builder, mlir::Value matrix,
                       Window window);

/// `cutFactor`, with slices for the windows of the sources.
mlir::Value sliceFactor(mlir::OpBuilder &builder, mlir::Value factor,
                        Window window);

/// Which elements of a tile of `shape` lie below `extent` along `axis`, if the
/// first is at `start`. An axis that the tile lacks has no value in `axis`.
mlir::Value createBoundsMask(mlir::OpBuilder &builder, mlir::Location loc,
                             mlir::Value start, mlir::Value extent,
                             std::optional<unsigned> axis,
                             llvm::ArrayRef<int64_t> shape);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_FACTORS_H
