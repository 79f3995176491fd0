//===- Formats.cpp - Floating-point formats and rounding ------------------===//

#include "Numerics/Formats.h"

#include "Support/Lanes.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <limits>

namespace quartile::sim {

static uint64_t getSignBit(FloatFormat format) {
  return uint64_t(1) << (format.getBits() - 1);
}

static uint64_t getLargestFinite(FloatFormat format) {
  if (format.hasInfinity)
    return (lowBits(format.exponentBits) << format.mantissaBits) - 1;
  return getSignBit(format) - 1 - format.hasNaN;
}

double decode(FloatFormat format, uint64_t code) {
  if (format == formats::f64)
    return std::bit_cast<double>(code);
  if (format == formats::f32)
    return std::bit_cast<float>(static_cast<uint32_t>(code));

  uint64_t magnitude = code & (getSignBit(format) - 1);
  uint64_t largest = getLargestFinite(format);
  double value = std::numeric_limits<double>::quiet_NaN();
  if (magnitude <= largest) {
    auto exponent = static_cast<int>(magnitude >> format.mantissaBits);
    uint64_t mantissa = magnitude & lowBits(format.mantissaBits);
    if (exponent)
      mantissa |= uint64_t(1) << format.mantissaBits;
    value = std::ldexp(static_cast<double>(mantissa),
                       std::max(exponent, 1) - format.getBias() -
                           static_cast<int>(format.mantissaBits));
  } else if (format.hasInfinity && magnitude == largest + 1) {
    value = std::numeric_limits<double>::infinity();
  }
  return code & getSignBit(format) ? -value : value;
}

/// Divides by 2^shift, for a positive shift.
static uint64_t shiftAndRound(uint64_t value, unsigned shift, Rounding rounding,
                              bool isNegative) {
  uint64_t kept = shift < 64 ? value >> shift : 0;
  bool half = shift <= 64 && (value >> (shift - 1)) & 1;
  bool rest = value & lowBits(shift - 1);
  switch (rounding) {
  case Rounding::Nearest:
    return kept + (half && (rest || kept & 1));
  case Rounding::NearestAway:
    return kept + half;
  case Rounding::Zero:
    return kept;
  default:
    return kept +
           ((half || rest) && isNegative == (rounding == Rounding::Down));
  }
}

/// Encodes `significand` times 2^exponent.
static uint64_t encodeFinite(FloatFormat format, bool isNegative,
                             uint64_t significand, int exponent,
                             Rounding rounding, bool saturate) {
  uint64_t sign = isNegative ? getSignBit(format) : 0;
  if (significand == 0)
    return sign;

  int leading = exponent + static_cast<int>(std::bit_width(significand)) - 1;
  int binade = std::max(leading, 1 - format.getBias());
  int shift = binade - static_cast<int>(format.mantissaBits) - exponent;
  uint64_t rounded =
      shift > 0 ? shiftAndRound(significand, shift, rounding, isNegative)
                : significand << -shift;
  // The leading bit, and any carry out of the mantissa, add to the exponent.
  uint64_t magnitude =
      (uint64_t(binade + format.getBias() - 1) << format.mantissaBits) +
      rounded;

  uint64_t largest = getLargestFinite(format);
  if (magnitude <= largest)
    return sign | magnitude;
  bool staysFinite = saturate || !format.hasNaN || rounding == Rounding::Zero ||
                     rounding == (isNegative ? Rounding::Up : Rounding::Down);
  return sign | (largest + !staysFinite);
}

uint64_t encode(FloatFormat format, double value, Rounding rounding,
                bool saturate) {
  if (std::isnan(value))
    return getSignBit(format) - 1;
  bool isNegative = std::signbit(value);
  if (std::isinf(value))
    return (isNegative ? getSignBit(format) : 0) |
           (getLargestFinite(format) + (!saturate && format.hasNaN));

  auto bits = std::bit_cast<uint64_t>(value);
  auto exponent = static_cast<int>((bits >> 52) & 0x7FF);
  uint64_t significand = (bits & lowBits(52)) | uint64_t(exponent != 0) << 52;
  return encodeFinite(format, isNegative, significand,
                      std::max(exponent, 1) - 1075, rounding, saturate);
}

uint64_t encodeInteger(FloatFormat format, bool isNegative, uint64_t magnitude,
                       Rounding rounding) {
  return encodeFinite(format, isNegative, magnitude, 0, rounding,
                      /*saturate=*/false);
}

const std::array<float, 256> &getDecodeTable(FloatFormat format) {
  using namespace formats;
  static constexpr std::array narrow = {e4m3, e5m2, e3m2, e2m3, e2m1};
  static const auto tables = [] {
    std::array<std::array<float, 256>, narrow.size()> tables;
    for (size_t i = 0; i < narrow.size(); ++i)
      for (unsigned code = 0; code < 256; ++code)
        tables[i][code] = static_cast<float>(decode(narrow[i], code));
    return tables;
  }();
  assert(format.getBits() <= 8 && "the format is too wide for a table");
  return tables[std::ranges::find(narrow, format) - narrow.begin()];
}

float decodeUE8M0(uint8_t code) {
  if (code == 0xFF)
    return std::numeric_limits<float>::quiet_NaN();
  return code ? std::bit_cast<float>(uint32_t(code) << 23) : 0x1p-127F;
}

uint8_t encodeUE8M0(double value, bool roundUp, bool saturate) {
  if (std::isnan(value))
    return 0xFF;
  int limit = saturate ? 0xFE : 0xFF;
  if (std::isinf(value))
    return limit;
  if (value == 0)
    return 0;
  int exponent = 0;
  double fraction = std::frexp(std::abs(value), &exponent);
  return std::clamp(exponent + 126 + (roundUp && fraction != 0.5), 0, limit);
}

} // namespace quartile::sim
