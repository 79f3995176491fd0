//===- TmaStore.h - A view store as TMA copies ------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STORES_TMASTORE_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STORES_TMASTORE_H

#include "Support/MappedView.h"

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// How the matrix of a view store passes through a ring to TMA. A slot holds
/// one *piece* of it, so the ring can be far smaller than the tile.
class TmaStore {
public:
  /// Fails with the reason why TMA would not write just what `store` does.
  static llvm::Expected<TmaStore> plan(tile::ViewStoreOp store,
                                       AxisAnalysis &axes);

  tile::ViewStoreOp getStore() const { return store; }
  BufferType getPieceType() const { return pieceType; }

  /// Replaces the store. With `isOrdered`, it follows TMA's earlier stores.
  void apply(bool isOrdered);

private:
  TmaStore(tile::ViewStoreOp store, MappedView view)
      : store(store), view(view) {}

  /// Has TMA store the piece that starts at `corner` of the tile.
  void drain(mlir::OpBuilder &builder, RingOp ring, mlir::Value map,
             llvm::ArrayRef<int64_t> corner, bool isOrdered);

  tile::ViewStoreOp store;
  MappedView view;
  BufferType pieceType;
  llvm::SmallVector<int64_t> box;
  /// The tile's shape without its padding.
  llvm::SmallVector<int64_t> used;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_STORES_TMASTORE_H
