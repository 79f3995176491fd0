//===- Resources.h - What a kernel takes up ---------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESOURCES_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESOURCES_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include <functional>

namespace quartile::tilegpu {

/// The widest swizzle pattern repeats after this many bytes.
inline constexpr uint32_t patternBytes = 1024;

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

struct MemoryNeeds {
  explicit MemoryNeeds(RolesOp roles);

  Memory shared;
  Memory tensor;
  /// The bytes by which rings that reuse memory exceed what they lie over.
  /// Other rings can grow into those for free.
  uint64_t overhang = 0;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESOURCES_H
