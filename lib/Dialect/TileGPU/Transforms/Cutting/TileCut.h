//===- TileCut.h - Computing a tile in parts --------------------*- C++ -*-===//
//
// Cuts one axis of some tiles into equal parts, and rewrites the program to
// compute only the part that a run-time index names. The cut spreads forward to
// the writes that the tiles end in, and backward to all that they need along
// that axis. The parts may go to different CTAs, or be the trips of a loop.
//
// Ops are copied, so a value may still be used whole elsewhere. Only what a
// loop or branch passes on changes its type in place.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_TILECUT_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_TILECUT_H

#include "CutRules.h"

namespace quartile::tilegpu {

class TileCut {
public:
  explicit TileCut(int64_t parts) : parts(parts) {}

  //===--- Planning, which changes no IR ----------------------------------===//

  /// `tile`, and all that is computed from it, is to exist only in parts.
  void cutAll(mlir::Value tile, unsigned axis);
  /// The same for tiles whose parts the caller will give to `setPart`.
  void provide(mlir::ValueRange tiles, unsigned axis);
  /// The caller will ask `getPart` for this.
  void need(mlir::Value tile, unsigned axis);
  /// Like `need` for the value of `use`, which the caller will then set.
  void needFor(llvm::ArrayRef<mlir::OpOperand *> uses, unsigned axis);

  /// Why the cut is impossible, or nothing.
  const std::string &getObstacle() const { return obstacle; }
  bool crossesControlFlow() const { return !carried.empty(); }
  /// The ops without results in which the cut ends.
  llvm::ArrayRef<mlir::Operation *> getWrites() const { return writes; }
  /// The axes along which `op` is computed in parts.
  llvm::SmallVector<unsigned, 1> getAxes(mlir::Operation *op) const;
  /// Whether the two ops access the same elements, in the same parts.
  bool keepToOnePart(mlir::Operation *first, mlir::Operation *second) const;

  //===--- Rewriting ------------------------------------------------------===//

  /// Copies of ops go next to their originals, or else to `builder`.
  void begin(mlir::Value partIndex, mlir::OpBuilder *builder = nullptr);
  mlir::RankedTensorType getPartType(mlir::Value tile, unsigned axis) const;
  void setPart(mlir::Value tile, unsigned axis, mlir::Value part);
  mlir::Value getPart(mlir::Value tile, unsigned axis);
  /// Replaces the writes, and erases the originals that nothing else needs.
  void finish(mlir::Operation *kernel);

private:
  using Key = std::pair<mlir::Value, unsigned>;

  void spread();
  void spreadForward(mlir::Value tile, unsigned axis);
  void spreadBackward(mlir::Value tile, unsigned axis);
  void follow(mlir::Value tile, unsigned axis);
  void addOp(mlir::Operation *op, unsigned axis);
  void fail(mlir::Operation *op);
  mlir::Operation *copy(mlir::Operation *op, unsigned axis);

  int64_t parts;
  std::string obstacle;
  /// The tiles that exist only in parts, and their axes.
  llvm::DenseMap<mlir::Value, unsigned> followed;
  llvm::DenseSet<mlir::Value> provided;
  llvm::DenseSet<mlir::OpOperand *> callersUses;
  llvm::DenseSet<Key> needed;
  llvm::SmallVector<Key> forward, backward;
  llvm::SmallVector<mlir::Value> carried;
  llvm::SmallVector<mlir::Operation *> writes;
  llvm::DenseMap<mlir::Operation *, unsigned> writeAxes;
  llvm::DenseMap<std::pair<mlir::Operation *, unsigned>, OperandAxes> rules;

  mlir::Value index;
  mlir::OpBuilder *destination = nullptr;
  llvm::DenseMap<Key, mlir::Value> results;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_CUTTING_TILECUT_H
