//===- MatrixOperand.h - The inputs of an MMA -------------------*- C++ -*-===//
//
// Whatever its type, one MMA covers 32 bytes of each row of each operand, or 48
// in the long form of FP4. An operand is first gathered as those bytes, and
// then decoded to floats.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_INSTRUCTIONS_MATRIXOPERAND_H
#define QUARTILE_SIMULATOR_INSTRUCTIONS_MATRIXOPERAND_H

#include "Instructions/Instructions.h"
#include "Numerics/MatrixProduct.h"

#include <bitset>

namespace quartile::sim {

enum class ElementFormat : uint8_t {
  F16,
  BF16,
  TF32,
  S8,
  U8,
  E4M3,
  E5M2,
  // In these three, 16 values lie at the start of every 16 bytes.
  E2M3,
  E3M2,
  PaddedE2M1,
  PackedE2M1,
  /// The same, with K = 96.
  LongE2M1,
};

inline bool isInteger(ElementFormat format) {
  return format == ElementFormat::S8 || format == ElementFormat::U8;
}

/// The format of an operand of `mma` or `wgmma`.
ElementFormat takeElementFormat(Decoder &decoder);
/// The K of one instruction.
unsigned getDepth(ElementFormat format);
/// The bytes that hold so many values.
inline unsigned getRowBytes(ElementFormat format) {
  return format == ElementFormat::LongE2M1 ? 48 : 32;
}

/// A matrix in shared memory, as wgmma and tcgen05 describe it.
struct MatrixDescriptor {
  static MatrixDescriptor decodeForWgmma(uint64_t bits);
  static MatrixDescriptor decodeForTcgen05(uint64_t bits);

  /// The offset of byte `byte` of row `row`, where rows run along K.
  uint32_t locateKMajor(unsigned row, unsigned byte) const;
  /// The offset of byte `byte` along M or N, at index `k`.
  uint32_t locateMNMajor(unsigned byte, unsigned k) const;

  uint32_t start = 0;
  uint32_t leadingOffset = 0;
  uint32_t strideOffset = 0;
  /// The swizzle's width in bytes, or 0.
  unsigned width = 0;
  bool hasWideAtoms = false;
  /// `leadingOffset` is then the address at which a row goes on, once it has
  /// reached the end of its 128 bytes.
  bool isLeadingAbsolute = false;
};

class MatrixOperand {
public:
  static constexpr unsigned maxRows = 256;
  static constexpr unsigned maxRowBytes = 48;

  explicit MatrixOperand(ElementFormat format)
      : format(format), depth(getDepth(format)), rowBytes(getRowBytes(format)) {
  }

  // Each of these appends rows.

  /// Rows `first` to `first + count` of the matrix that `descriptor` describes.
  void gatherShared(SharedMemory &memory, const MatrixDescriptor &descriptor,
                    bool isMNMajor, unsigned first, unsigned count,
                    const Accessor &accessor);
  /// One row from each of 16 lanes.
  void gatherTensorMemory(TensorMemory::Cells cells);
  /// 8 or 16 rows from the fragment that a warp holds. With too few registers
  /// for 32 bytes, the rest is zero.
  void gatherFragment(const RegisterFile &regs, llvm::ArrayRef<Reg> fragment,
                      unsigned count);

  void decode(bool negate);

  /// Multiplies one of `blockCount` blocks of a decoded row by `scale`.
  void applyScale(unsigned row, unsigned block, unsigned blockCount,
                  float scale);

  unsigned getRowCount() const { return rowCount; }
  llvm::ArrayRef<uint8_t> getBytes() const {
    return {bytes, rowCount * rowBytes};
  }

  std::bitset<maxRows> poisoned;
  /// Of a left operand of integers: whether sums are clamped, and do not wrap.
  bool saturates = false;

  /// Updates `d[n * stride + m]`, for 16 rows of `a` from `firstRow` and
  /// `columns` rows of `b` from `firstColumn`.
  friend void multiply(const MatrixOperand &a, unsigned firstRow,
                       const MatrixOperand &b, unsigned firstColumn,
                       unsigned columns, uint32_t *d, size_t stride,
                       bool accumulate);

private:
  void gatherMNMajor(SharedMemory &memory, const MatrixDescriptor &descriptor,
                     unsigned first, unsigned count, const Accessor &accessor);
  void checkDescriptor(const MatrixDescriptor &descriptor,
                       bool isMNMajor) const;
  uint8_t *getRow(unsigned row) { return &bytes[row * rowBytes]; }
  double getExactValue(unsigned row, unsigned k) const;

  ElementFormat format;
  size_t depth;
  size_t rowBytes;
  unsigned rowCount = 0;
  alignas(64) uint8_t bytes[maxRows * maxRowBytes];
  alignas(64) float values[maxRows * maxDepth];
  /// Scales that would take `values` out of range, for each 16 along K. Empty
  /// while there are none.
  std::vector<std::array<float, maxDepth / 16>> extremeScales;
};

/// Computes `d = a * b + c`, where the 16 rows of `c` and `d` are the
/// accumulator fragments of a warp, in s32, f32 or packed f16. `c` may be
/// empty.
void multiplyFragments(RegisterFile &regs, const MatrixOperand &a,
                       const MatrixOperand &b, llvm::ArrayRef<Reg> c,
                       llvm::ArrayRef<Reg> d);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_INSTRUCTIONS_MATRIXOPERAND_H
