//===- Lookahead.h - What runs ahead in a loop ------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_LOOKAHEAD_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_LOOKAHEAD_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "llvm/ADT/SetVector.h"

namespace quartile::tilegpu {

/// The furthest that a stage can be ahead.
inline constexpr unsigned mostTripsAhead = 32;

/// Some ops in the body of a loop, in their order, and where they are to run.
struct Stage {
  StageOp place;
  llvm::SmallVector<mlir::Operation *> ops;
};

/// Stages of one loop that are equally far ahead, with all that they need of
/// their trip.
struct Lookahead {
  Lookahead(mlir::scf::ForOp loop, llvm::ArrayRef<Stage> named);

  /// Those that the ops of `loop` name, the furthest ahead first.
  static llvm::SmallVector<Lookahead, 0> getAll(mlir::scf::ForOp loop);

  unsigned getDistance() { return stages.front().place.getAhead(); }

  /// Whether a trip that the loop does not make cannot simply be masked off or
  /// skipped, because a result of it would be missing.
  bool needsPeeling() const;

  /// Reports an error unless the loop can be rewritten.
  mlir::LogicalResult check();

  mlir::scf::ForOp loop;
  /// With the ops without effects that they need, each in the earliest stage.
  llvm::SmallVector<Stage> stages;
  /// The loop's arguments of which the stages keep a copy, and the further ops
  /// that compute their next values.
  llvm::SetVector<mlir::BlockArgument> carried;
  llvm::SmallVector<mlir::Operation *> updates;
  /// The ops that still run in their own trip, and the results of stages that
  /// they use.
  llvm::SmallVector<mlir::Operation *> remaining;
  llvm::SmallVector<mlir::Value> results;
  /// An op that a stage needs but cannot have, or null.
  mlir::Operation *obstacle = nullptr;
};

/// The ops of `stage` that have to be skipped for a trip that is not made. The
/// others have no effects, or take a mask.
llvm::SetVector<mlir::Operation *> findSkipped(const Stage &stage);

/// Whether the operands of `ops`, in the body of `loop`, are cheap arithmetic.
/// Only then is it worth computing them twice.
bool isCheapToRunAhead(mlir::scf::ForOp loop,
                       llvm::ArrayRef<mlir::Operation *> ops);

/// Puts `ops` in a new stage at the builder's position. Its name starts with
/// `name`.
StageOp createStage(mlir::OpBuilder &builder, const llvm::Twine &name,
                    unsigned distance, llvm::ArrayRef<mlir::Operation *> ops);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STAGES_LOOKAHEAD_H
