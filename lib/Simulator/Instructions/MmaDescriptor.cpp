//===- MmaDescriptor.cpp - The instruction descriptor of tcgen05.mma ------===//

#include "Instructions/MmaDescriptor.h"

#include <numeric>

namespace quartile::sim {

static std::optional<ElementFormat> decodeFormat(MmaKind kind, unsigned code) {
  using enum ElementFormat;
  using Table = std::array<std::optional<ElementFormat>, 8>;
  switch (kind) {
  case MmaKind::F16:
    return Table{F16, BF16}[code];
  case MmaKind::TF32:
    return Table{std::nullopt, std::nullopt, TF32}[code];
  case MmaKind::I8:
    return Table{U8, S8}[code];
  case MmaKind::F8F6F4:
  case MmaKind::MXF8F6F4:
    return Table{E4M3, E5M2, std::nullopt, E2M3, E3M2, PaddedE2M1}[code];
  default:
    return Table{std::nullopt, PackedE2M1}[code];
  }
}

MmaDescriptor::MmaDescriptor(uint32_t bits, MmaForm form) {
  auto field = [&](unsigned first, unsigned width) -> unsigned {
    return (bits >> first) & lowBits(width);
  };
  auto require = [&](bool holds, const char *rule) {
    if (!holds)
      fail(Check::Descriptor,
           "illegal instruction descriptor {0:x8} (M = {1}, N = {2}): {3}",
           bits, m, n, rule);
  };
  m = 16 * field(24, 5);
  n = 8 * field(17, 6);
  bool isScaled = form.blockSize != 0;
  bool hasIntegers = form.kind == MmaKind::I8;
  saturates = field(3, 1);
  // Integers can saturate, but cannot be negated.
  require(!(bits & (isScaled      ? 0x4F
                    : hasIntegers ? 0xE0806047
                                  : 0xE080004F)),
          "it sets a bit that is reserved, or not implemented");

  bool isLong = field(31, 1);
  require(!isLong || form.mayBeLong,
          "K = 96 needs sm_103a, an mxf4 kind, and no .scale_vec");

  auto decodeSide = [&](unsigned index, unsigned scaleField) {
    std::optional<ElementFormat> format =
        decodeFormat(form.kind, field(7 + (3 * index), 3));
    require(format.has_value(), "this kind has no such operand type");
    Side side{format.value_or(ElementFormat::F16), field(13 + index, 1) != 0,
              field(15 + index, 1) != 0, isScaled ? field(scaleField, 2) : 0};
    require(!side.isMNMajor || side.format <= ElementFormat::E5M2,
            "operands narrower than 8 bits must be K-major");
    if (isLong)
      side.format = ElementFormat::LongE2M1;
    return side;
  };
  a = decodeSide(0, 29);
  b = decodeSide(1, 4);
  if (isScaled) {
    scaleCount = getDepth(a.format) / form.blockSize;
    require((a.scaleByte | b.scaleByte) % std::gcd(scaleCount, 4U) == 0,
            isLong ? "with K = 96, the scale id of blocks of 16 must be 0 or 2"
                   : "a scale id must be a multiple of the number of scales");
  }
  require(form.kind != MmaKind::F16 || a.format == b.format,
          "f16 and bf16 cannot be mixed");

  hasHalfResult = !isScaled && field(4, 2) == 0;
  require(isScaled || (hasIntegers ? field(4, 2) == 2 : field(4, 2) <= 1),
          "there is no such result type");
  require(!hasHalfResult || (a.format != ElementFormat::BF16 &&
                             a.format != ElementFormat::TF32),
          "bf16 and tf32 need an f32 result");
  hasUE8M0Scales = field(23, 1);
  require(!isScaled || hasUE8M0Scales || form.blockSize == 16,
          "ue4m3 scales need blocks of 16");

  unsigned rowsPerCta = m / form.ctaGroup;
  require(rowsPerCta == 64 || rowsPerCta == 128,
          "M must be 64 or 128 for each CTA");
  require(!isScaled || rowsPerCta == 128,
          "block scaling needs M = 128 for each CTA");
  bool hasWideSteps = b.isMNMajor && getDepth(b.format) == 32;
  require(n > 0 && n <= 256 && n % ((8 * form.ctaGroup) << hasWideSteps) == 0,
          "N must be at most 256, and a multiple of 8 for each CTA, or of 16 "
          "for an MN-major 8-bit B");
  require(!hasIntegers || n % (16 * form.ctaGroup) == 0 ||
              (form.ctaGroup == 1 && n <= 32),
          "with integers, N must be a multiple of 16 for each CTA, or at most "
          "32 on one");
}

} // namespace quartile::sim
