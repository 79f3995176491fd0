//===- MatrixProduct.cpp - The arithmetic of every MMA --------------------===//

#include "Numerics/MatrixProduct.h"

#include <cstdint>
#include <cstring>

namespace quartile::sim {

Strip::Strip(const float *rows, unsigned depth) : depth(depth) {
  for (unsigned k = 0; k < depth; ++k)
    for (unsigned row = 0; row < stripRows; ++row)
      values[k][row] = rows[(row * depth) + k];
}

namespace {

template <unsigned Width>
struct Vectors {
  // NOLINTBEGIN(modernize-use-using): GCC drops the attribute from an alias.
  typedef float Floats __attribute__((vector_size(4 * Width)));
  typedef int32_t Integers __attribute__((vector_size(4 * Width)));
  // NOLINTEND(modernize-use-using)
};

/// Keeps eight vectors of sums in registers, which hides the latency of FMA.
template <unsigned Width>
[[gnu::always_inline]] inline void multiply(const Strip &a, const float *b,
                                            unsigned columns, void *d,
                                            size_t stride, bool accumulate) {
  using Floats = Vectors<Width>::Floats;
  using Integers = Vectors<Width>::Integers;
  constexpr unsigned parts = stripRows / Width;
  constexpr unsigned block = 8 / parts;

  for (unsigned n = 0; n < columns; n += block) {
    Floats sums[block][parts] = {};
    for (unsigned k = 0; k < a.depth; ++k) {
#pragma GCC unroll 8
      for (unsigned i = 0; i < 8; ++i) {
        Floats left;
        std::memcpy(&left, &a.values[k][i % parts * Width], sizeof(left));
        sums[i / parts][i % parts] +=
            left * b[((n + size_t(i / parts)) * a.depth) + k];
      }
    }
#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; ++i) {
      float *target = static_cast<float *>(d) + ((n + (i / parts)) * stride) +
                      (size_t(i % parts) * Width);
      Floats sum = sums[i / parts][i % parts];
      if (accumulate) {
        Floats old;
        std::memcpy(&old, target, sizeof(old));
        sum += old;
      }
      Integers isNaN = sum != sum;
      Integers bits = ((Integers)sum & ~isNaN) | (isNaN & 0x7FFFFFFF);
      std::memcpy(target, &bits, sizeof(bits));
    }
  }
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] void
multiplyWithAVX512(const Strip &a, const float *b, unsigned columns, void *d,
                   size_t stride, bool accumulate) {
  multiply<16>(a, b, columns, d, stride, accumulate);
}

[[gnu::target("avx2,fma")]] void
multiplyWithAVX2(const Strip &a, const float *b, unsigned columns, void *d,
                 size_t stride, bool accumulate) {
  multiply<8>(a, b, columns, d, stride, accumulate);
}
#endif

} // namespace

void multiplyStrip(const Strip &a, const float *b, unsigned columns, void *d,
                   size_t stride, bool accumulate) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return multiplyWithAVX512(a, b, columns, d, stride, accumulate);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return multiplyWithAVX2(a, b, columns, d, stride, accumulate);
#endif
  multiply<4>(a, b, columns, d, stride, accumulate);
}

} // namespace quartile::sim
