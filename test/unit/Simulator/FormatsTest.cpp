//===- FormatsTest.cpp - Rounding, against LLVM's APFloat -----------------===//

#include "Numerics/Formats.h"

#include "llvm/ADT/APFloat.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

using namespace quartile::sim;
using llvm::APFloat;

namespace {

TEST(Formats, RoundAsAPFloatDoes) {
  const std::pair<FloatFormat, const llvm::fltSemantics *> targets[] = {
      {formats::f32, &APFloat::IEEEsingle()},
      {formats::f16, &APFloat::IEEEhalf()},
      {formats::bf16, &APFloat::BFloat()},
      {formats::e5m2, &APFloat::Float8E5M2()},
      {formats::e3m2, &APFloat::Float6E3M2FN()},
      {formats::e2m3, &APFloat::Float6E2M3FN()},
      {formats::e2m1, &APFloat::Float4E2M1FN()}};
  const std::pair<Rounding, llvm::RoundingMode> modes[] = {
      {Rounding::Nearest, APFloat::rmNearestTiesToEven},
      {Rounding::NearestAway, APFloat::rmNearestTiesToAway},
      {Rounding::Zero, APFloat::rmTowardZero},
      {Rounding::Down, APFloat::rmTowardNegative},
      {Rounding::Up, APFloat::rmTowardPositive}};

  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  for (auto [format, semantics] : targets) {
    for (unsigned i = 0; i < 2000; ++i) {
      int digits = static_cast<int>(random()) >> (random() % 32);
      int range = format.getBias() + 32;
      double value =
          std::ldexp(digits, static_cast<int>(random() % (2 * range)) - range);
      for (auto [rounding, mode] : modes) {
        APFloat expected(value);
        bool isInexact = false;
        expected.convert(*semantics, mode, &isInexact);
        uint64_t code = encode(format, value, rounding);
        ASSERT_EQ(code, expected.bitcastToAPInt().getZExtValue()) << value;
        ASSERT_EQ(decode(format, code), expected.convertToDouble());
      }
    }
  }
}

TEST(Formats, FastHalvesAgreeWithTheGeneralCode) {
  for (uint32_t code = 0; code <= 0xFFFF; ++code) {
    float value = Half::decode(code);
    if (std::isnan(value))
      continue;
    ASSERT_EQ(value, decode(formats::f16, code));
    for (uint32_t nudge : {0, 0xFFF, 0x1000, 0x1001}) {
      auto near = std::bit_cast<float>(std::bit_cast<uint32_t>(value) + nudge);
      ASSERT_EQ(Half::encode(near), encode(formats::f16, near));
      ASSERT_EQ(BFloat::encode(near), encode(formats::bf16, near));
    }
  }
}

} // namespace
