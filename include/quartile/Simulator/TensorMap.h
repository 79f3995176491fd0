//===- TensorMap.h - The simulator's tensor maps ----------------*- C++ -*-===//
//
// The 128 bytes of a tensor map are opaque on a GPU, so the simulator is free
// to choose their meaning. They are the bytes of this structure.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_TENSORMAP_H
#define QUARTILE_SIMULATOR_TENSORMAP_H

#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>

namespace quartile::sim {

/// Fields have the codes and units of `cuTensorMapEncodeTiled`. Axes are listed
/// innermost first.
struct TensorMap {
  static constexpr unsigned maxRank = 5;

  enum class Element : uint8_t {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F64,
    BF16,
    F32FlushToZero,
    TF32,
    TF32FlushToZero,
    PackedU4,
    PaddedU4,
    PaddedU6,
  };

  uint64_t address = 0;
  /// CUTLASS edits this word of an encoded map, so nothing lives here.
  uint64_t scratch = 0;
  std::array<uint64_t, maxRank> extents = {};
  /// In bytes. `strides[i]` belongs to axis `i + 1`.
  std::array<uint64_t, maxRank - 1> strides = {};
  std::array<uint32_t, maxRank> box = {};
  std::array<uint8_t, maxRank> steps = {1, 1, 1, 1, 1};
  uint8_t rank = 0;
  Element element = Element::U8;
  uint8_t interleave = 0;
  uint8_t swizzle = 0;
  uint8_t fillsWithNaN = 0;
  std::array<uint8_t, 10> unused = {};

  /// The bits of one element in global memory.
  unsigned getElementBits() const;
  /// The swizzle's width in bytes, or 0.
  unsigned getSwizzleBytes() const;
  /// The code for a swizzle of `bytes`, which must be 0, 32, 64 or 128.
  static uint8_t encodeSwizzle(unsigned bytes);

  /// Says why the driver would refuse this map, if it would.
  llvm::Error verify() const;
};

static_assert(sizeof(TensorMap) == 128);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_TENSORMAP_H
