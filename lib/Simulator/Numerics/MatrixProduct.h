//===- MatrixProduct.h - The arithmetic of every MMA ------------*- C++ -*-===//
//
// Every MMA instruction is a number of strips of 16 rows. Products of its
// operands are exact in f32. They are summed in f32, in order of k, and the sum
// is added to the accumulator, so every host computes the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_NUMERICS_MATRIXPRODUCT_H
#define QUARTILE_SIMULATOR_NUMERICS_MATRIXPRODUCT_H

#include <cstddef>

namespace quartile::sim {

constexpr unsigned stripRows = 16;
/// The most of K that one instruction covers.
constexpr unsigned maxDepth = 96;

/// The left operand of a strip, with K outermost.
struct alignas(64) Strip {
  /// Operands come as rows of `depth` floats along K.
  Strip(const float *rows, unsigned depth);

  unsigned depth;
  alignas(64) float values[maxDepth][stripRows];
};

/// Sets `d[n * stride + m]` to the dot product of row m of `a` and row n of
/// `b`, plus its old value if `accumulate`. `columns` is a multiple of 8. `d`
/// holds the bits of floats.
void multiplyStrip(const Strip &a, const float *b, unsigned columns, void *d,
                   size_t stride, bool accumulate);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_NUMERICS_MATRIXPRODUCT_H
