//===- Formats.h - Floating-point formats and rounding ----------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_NUMERICS_FORMATS_H
#define QUARTILE_SIMULATOR_NUMERICS_FORMATS_H

#include <array>
#include <bit>
#include <cstdint>

namespace quartile::sim {

struct FloatFormat {
  unsigned exponentBits;
  unsigned mantissaBits;
  bool hasInfinity = true;
  bool hasNaN = true;

  constexpr unsigned getBits() const { return 1 + exponentBits + mantissaBits; }
  constexpr int getBias() const { return (1 << (exponentBits - 1)) - 1; }
  bool operator==(const FloatFormat &) const = default;
};

namespace formats {
constexpr FloatFormat f64{11, 52};
constexpr FloatFormat f32{8, 23};
constexpr FloatFormat tf32{8, 10};
constexpr FloatFormat bf16{8, 7};
constexpr FloatFormat f16{5, 10};
constexpr FloatFormat e5m2{5, 2};
constexpr FloatFormat e4m3{4, 3, false};
constexpr FloatFormat e3m2{3, 2, false, false};
constexpr FloatFormat e2m3{2, 3, false, false};
constexpr FloatFormat e2m1{2, 1, false, false};
} // namespace formats

enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

double decode(FloatFormat format, uint64_t code);

/// With `saturate`, infinities and overflows give the largest finite value. A
/// NaN gives the code with every bit set but the sign.
uint64_t encode(FloatFormat format, double value,
                Rounding rounding = Rounding::Nearest, bool saturate = false);
uint64_t encodeInteger(FloatFormat format, bool isNegative, uint64_t magnitude,
                       Rounding rounding);

/// The value of each byte in a format of at most 8 bits; higher bits are
/// ignored.
const std::array<float, 256> &getDecodeTable(FloatFormat format);

float decodeUE8M0(uint8_t code);
uint8_t encodeUE8M0(double value, bool roundUp, bool saturate);

// The 16-bit formats again, in forms that a compiler can vectorise.

struct Half {
  static float decode(uint32_t code) {
    uint32_t magnitude = (code & 0x7FFF) << 13;
    // A subnormal is the difference of two normal numbers.
    float subnormal = std::bit_cast<float>(magnitude + (113 << 23)) - 0x1p-14F;
    uint32_t bits = magnitude + (112 << 23);
    bits = magnitude >= 31 << 23 ? bits + (112 << 23) : bits;
    bits = magnitude < 1 << 23 ? std::bit_cast<uint32_t>(subnormal) : bits;
    return std::bit_cast<float>(bits | (code & 0x8000) << 16);
  }

  static uint32_t encode(float value) {
    auto bits = std::bit_cast<uint32_t>(value);
    auto magnitude = static_cast<int32_t>(bits & 0x7FFFFFFF);
    // Adding 0.5 leaves a subnormal's bits, rounded, at the bottom.
    uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
        0x3F000000;
    uint32_t code =
        (uint32_t(magnitude) - (112U << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13;
    code = magnitude < 113 << 23 ? subnormal : code;
    code = magnitude >= 143 << 23 ? 0x7C00 : code;
    return magnitude > 0x7F800000 ? 0x7FFF : code | ((bits >> 16) & 0x8000);
  }

  static constexpr float leastNormal = 0x1p-14F;
};

struct BFloat {
  static float decode(uint32_t code) {
    return std::bit_cast<float>(code << 16);
  }

  static uint32_t encode(float value) {
    auto bits = std::bit_cast<uint32_t>(value);
    uint32_t code = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    return value != value ? 0x7FFF : code;
  }

  static constexpr float leastNormal = 0x1p-126F;
};

/// The GPU gives one NaN for every invalid 32-bit result.
inline float canonicalize(float value) {
  return value != value ? std::bit_cast<float>(0x7FFFFFFF) : value;
}

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_NUMERICS_FORMATS_H
