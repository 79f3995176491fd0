//===- Descriptors.h - Bit fields that MMAs read ----------------*- C++ -*-===//
//
// `ptxas` checks none of these encodings, so each is built here and nowhere
// else.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_TARGET_DESCRIPTORS_H
#define QUARTILE_TARGET_DESCRIPTORS_H

#include "quartile/Layout/LinearLayout.h"
#include "quartile/Target/Target.h"

namespace quartile {

/// An instruction always covers this many bits of K in each row.
inline constexpr unsigned mmaDepthBits = 256;
/// But a deep one, of FP4, covers this many.
inline constexpr unsigned deepMmaBits = 384;
inline constexpr int64_t maxMmaColumns = 256;

/// How an MMA or `tcgen05.cp` walks a matrix in shared memory.
struct MatrixDescriptor {
  /// The swizzle width in bytes, or 0.
  unsigned swizzle = 0;
  unsigned leadingBytes = 0;
  unsigned strideBytes = 0;
  /// Whether M or N, rather than K, is contiguous. The instruction says so,
  /// not the descriptor.
  bool transposed = false;
  /// Whether `leadingBytes` is an address: that of the row of 128 bytes in
  /// which a deep instruction ends.
  bool isAbsolute = false;

  /// The descriptor for a matrix at address 0. Adding an address in units of
  /// 16 bytes moves it.
  uint64_t encode(MmaFamily family) const;

  /// The descriptor by which an instruction reads `extent` rows of the operand
  /// that lies in `layout` with K along `kAxis`, if there is one.
  static std::optional<MatrixDescriptor> match(const LinearLayout &layout,
                                               unsigned kAxis, int64_t extent,
                                               unsigned elementBits);

  /// The descriptor by which `tcgen05.cp` reads one atom of scales.
  static MatrixDescriptor getScaleAtom() { return {.strideBytes = 128}; }

  bool operator==(const MatrixDescriptor &) const = default;
};

enum class MmaElement : uint8_t { F16, BF16, TF32, E4M3, E5M2, E2M1, S8 };
enum class MmaScale : uint8_t { None, UE4M3, UE8M0 };

/// The instruction descriptor of a `tcgen05.mma` that accumulates in float32,
/// or S8 in int32. E2M1 is packed if it is on both sides, and otherwise padded.
struct InstructionDescriptor {
  unsigned rows = 0;
  unsigned columns = 0;
  MmaElement lhs = MmaElement::F16;
  MmaElement rhs = MmaElement::F16;
  bool lhsTransposed = false;
  bool rhsTransposed = false;
  MmaScale scale = MmaScale::None;
  /// The byte of its cell at which this instruction's scales start.
  unsigned scaleByte = 0;
  bool isDeep = false;

  uint32_t encode() const;
};

/// The operands of `.L2::cache_hint`.
enum class CachePolicy : uint64_t {
  Normal = 0x1000000000000000,
  EvictFirst = 0x12F0000000000000,
  EvictLast = 0x14F0000000000000,
};

/// The address of a cell of tensor memory.
constexpr uint32_t encodeTensorAddress(unsigned lane, unsigned column) {
  return lane << 16 | column;
}

} // namespace quartile

#endif // QUARTILE_TARGET_DESCRIPTORS_H
