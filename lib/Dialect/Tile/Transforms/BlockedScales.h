//===- BlockedScales.h - How kernels unscramble blocked scales --*- C++ -*-===//

#ifndef QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_BLOCKEDSCALES_H
#define QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_BLOCKEDSCALES_H

#include "quartile/Dialect/Tile/IR/Tile.h"

namespace quartile::tile {

constexpr int64_t kAtomRows = 128;
constexpr int64_t kAtomColumns = 4;
constexpr int64_t kAtomSize = kAtomRows * kAtomColumns;

/// A tile of atoms that a kernel turns into a matrix of scales, as
/// `x.reshape(down, across, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(rows, -1)`.
struct UnscrambledAtoms {
  int64_t down;
  int64_t across;
  /// The last step.
  ReshapeOp matrix;
};

/// Matches a tile whose only use is to be unscrambled.
inline std::optional<UnscrambledAtoms> matchUnscrambling(mlir::Value tile) {
  auto onlyUser = [](mlir::Value value) {
    return value.hasOneUse() ? *value.user_begin() : nullptr;
  };
  if (auto reshape = mlir::dyn_cast_if_present<ReshapeOp>(onlyUser(tile)))
    tile = reshape;
  auto trans = mlir::dyn_cast_if_present<TransOp>(onlyUser(tile));
  llvm::ArrayRef<int64_t> shape = getShape(tile.getType());
  if (!trans || !trans.getOrder().equals({0, 3, 2, 1, 4}) ||
      !shape.drop_front(2).equals({32, 4, 4}))
    return std::nullopt;
  auto matrix = mlir::dyn_cast_if_present<ReshapeOp>(onlyUser(trans));
  if (!matrix || !matrix.getType().getShape().equals(
                     {shape[0] * kAtomRows, shape[1] * kAtomColumns}))
    return std::nullopt;
  return UnscrambledAtoms{shape[0], shape[1], matrix};
}

} // namespace quartile::tile

#endif // QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_BLOCKEDSCALES_H
