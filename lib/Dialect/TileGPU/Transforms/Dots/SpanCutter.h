//===- SpanCutter.h - Factors in slices of K --------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_DOTS_SPANCUTTER_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_DOTS_SPANCUTTER_H

#include "Support/WarpShares.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

namespace quartile::tilegpu {

/// A dot may take K in any order, if both factors agree.
enum class SliceOrder : uint8_t {
  Stored,
  /// In a slice, each lane of a `wgmma` has one run of neighbours.
  Dealt,
  /// A lane's runs in all the slices are neighbours too, so it loads them and
  /// their scales at once.
  Interleaved,
  /// As `Dealt`, but a lane's run keeps its order. Threads that read a plain
  /// right factor then need not shuffle it.
  Runs,
};

/// Whether no block of the left factor of `dot` is longer than a lane's run, so
/// that runs can move with their scales.
bool canInterleave(tile::DotOp dot);

/// Cuts the `span` of K that begins at `start` into slices. A span in the
/// stored order is one slice.
class SpanCutter {
public:
  SpanCutter(mlir::OpBuilder &builder, const Target &target, int64_t start,
             int64_t span, SliceOrder order, bool hasGain)
      : builder(builder), target(target), start(start), span(span),
        order(order), hasGain(hasGain) {}

  /// How much of K each slice has. Warps that multiply by themselves take the
  /// whole span at once, as they may share it.
  int64_t getDepth() const {
    return target.mma.needsFactorsInRegisters || order == SliceOrder::Stored
               ? span
               : sliceDepth;
  }

  /// The slice of `factor` that begins `offset` into the span.
  mlir::Value cut(mlir::Value factor, unsigned kAxis, int64_t offset);

private:
  mlir::Value getSpan(mlir::Value factor, unsigned kAxis);
  mlir::Value interleave(mlir::Value matrix, unsigned kAxis);
  mlir::Value dealToLanes(mlir::Value rowsByDepth);
  mlir::Value cutLeft(mlir::Value factor, int64_t offset);
  mlir::Value cutRight(mlir::Value factor, int64_t offset);

  mlir::OpBuilder &builder;
  const Target &target;
  int64_t start;
  int64_t span;
  SliceOrder order;
  /// Whether the left factor is decoded with a gain, which lets bits be moved.
  bool hasGain;

  /// What has been made of a matrix, with K along an axis.
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, mlir::Value> spans,
      interleaved;
  llvm::DenseMap<std::tuple<mlir::Value, unsigned, int64_t>, mlir::Value>
      slices;
  llvm::DenseMap<mlir::Value, mlir::Value> staged;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_DOTS_SPANCUTTER_H
