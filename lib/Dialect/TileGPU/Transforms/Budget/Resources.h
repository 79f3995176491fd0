//===- Resources.h - What a kernel takes up ---------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESOURCES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESOURCES_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include <functional>

namespace quartile::tilegpu {

/// A piece of shared or tensor memory that the kernel needs throughout.
struct Reservation {
  std::string description;
  /// Bytes of shared memory, or columns of tensor memory.
  uint64_t size;
  uint32_t alignment;
  /// Records in the IR where the piece goes.
  std::function<void(uint32_t)> place;
  /// Lower ranks come first among pieces of one alignment.
  unsigned rank = 2;
};

/// The pieces of one memory. They are ordered by falling alignment, so they
/// pack without gaps.
struct Memory {
  llvm::SmallVector<Reservation, 8> reservations;

  uint64_t getSize() const;
  /// Lines for a report, each after a line break: the total, then the pieces.
  std::string tabulate(llvm::StringRef name, uint64_t limit,
                       llvm::StringRef unit) const;
};

/// All the shared and tensor memory of a kernel. A ring with no depth counts as
/// one slot, and scratch memory counts once the kernel has roles.
class MemoryNeeds {
public:
  explicit MemoryNeeds(mlir::func::FuncOp kernel);

  /// Counts again, with the depths that the rings have now.
  void update();

  Memory shared;
  Memory tensor;

private:
  llvm::SmallVector<mlir::Operation *> declarations;
  llvm::SmallVector<Reservation> scratch;
  RolesOp roles;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESOURCES_H
