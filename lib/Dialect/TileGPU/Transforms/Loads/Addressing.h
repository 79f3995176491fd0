//===- Addressing.h - A tile of a view as pointers and a mask ---*- C++ -*-===//
//
// A tile's address is a scalar base plus one offset for each axis, and its mask
// is one comparison for each axis. Those stay rows and columns until a last
// broadcast, so a thread computes each once, however many elements it holds.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_ADDRESSING_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_ADDRESSING_H

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace quartile::tilegpu {

inline bool isFP4(mlir::Type type) {
  return llvm::isa<mlir::Float4E2M1FNType>(mlir::getElementTypeOrSelf(type));
}

/// Builds the pointers and the mask for one access. FP4 is addressed as bytes.
class Addressing {
public:
  /// Offsets that change within `loop` are added last, so that the rest can
  /// leave it.
  Addressing(mlir::ImplicitLocOpBuilder &builder, tile::MakeViewOp view,
             mlir::ValueRange offsets, llvm::ArrayRef<int64_t> tileShape,
             mlir::LoopLikeOpInterface loop = {});

  /// Masks off all but the corner `used` of the tile.
  void confine(llvm::ArrayRef<int64_t> used);

  /// The bytes between neighbouring pointers along each axis of the tile, in a
  /// view without atoms.
  llvm::SmallVector<mlir::Value> getByteStrides();

  mlir::Value pointers;
  mlir::Value mask;
  /// For packed FP4, `pointers` lead to the even values, which start at this
  /// bit of their bytes. Each odd one starts at the same bit of a later byte.
  mlir::Value firstBit;

private:
  void addressBytes();
  void addAxis(unsigned axis);
  mlir::Value getBlockedOffset(mlir::Value index, unsigned axis);
  mlir::Value getPackedOffset(mlir::Value index, unsigned axis);
  mlir::Value getSteps(unsigned axis);
  void advance(mlir::Value offset);
  void require(mlir::Value condition);

  mlir::Value constant(mlir::Type type, int64_t value);
  mlir::Value expand(mlir::Value value, llvm::ArrayRef<int64_t> to);
  mlir::Value times(mlir::Value index, mlir::Value stride);
  template <typename Op>
  mlir::Value apply(mlir::Value lhs, int64_t rhs) {
    return builder.createOrFold<Op>(lhs, constant(lhs.getType(), rhs));
  }

  mlir::ImplicitLocOpBuilder &builder;
  tile::ViewType type;
  llvm::SmallVector<mlir::Value> offsets, extents, strides;
  llvm::SmallVector<int64_t> shape;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_ADDRESSING_H
