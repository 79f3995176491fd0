//===- DescriptorTest.cpp - Descriptors, against CuTe's values ------------===//

#include "Instructions/MmaDescriptor.h"

#include <gtest/gtest.h>

using namespace quartile::sim;

namespace {

TEST(MatrixDescriptor, LocatesKMajorBytes) {
  auto locate = [](uint64_t bits, unsigned row, unsigned byte) {
    return MatrixDescriptor::decodeForTcgen05(bits).locateKMajor(row, byte);
  };
  EXPECT_EQ(locate(0x4000404000010000, 13, 37), 1781U);
  EXPECT_EQ(locate(0x4000404000010000, 77, 21), 9925U);
  EXPECT_EQ(locate(0x8000402000010000, 13, 37), 837U);
  EXPECT_EQ(locate(0xC000401000010000, 77, 21), 2469U);
  EXPECT_EQ(locate(0x0000400800800000, 13, 37), 4309U);
}

TEST(MatrixDescriptor, LocatesMNMajorHalves) {
  auto locate = [](uint64_t bits, unsigned row, unsigned k) {
    return MatrixDescriptor::decodeForTcgen05(bits).locateMNMajor(2 * row, k);
  };
  EXPECT_EQ(locate(0x4000404002000000, 77, 21), 10954U);
  EXPECT_EQ(locate(0x8000402001000000, 13, 37), 2426U);
  EXPECT_EQ(locate(0xC000401000800000, 77, 21), 8874U);
  EXPECT_EQ(locate(0x0000404000080000, 13, 37), 1626U);
}

TEST(MatrixDescriptor, KeepsTheTwoUnitsApart) {
  EXPECT_THROW(MatrixDescriptor::decodeForWgmma(0x4000404000010000), Fault);
  EXPECT_THROW(MatrixDescriptor::decodeForTcgen05(0x4000004000010000), Fault);
}

TEST(MmaDescriptor, DecodesScaledKinds) {
  MmaDescriptor pair(0x10400480, {MmaKind::MXF4NVF4, 2, 16});
  EXPECT_EQ(pair.m, 256U);
  EXPECT_EQ(pair.n, 256U);
  EXPECT_FALSE(pair.hasUE8M0Scales);
  EXPECT_THROW(MmaDescriptor(0x10400480, {MmaKind::MXF4NVF4, 1, 16}), Fault);

  MmaDescriptor second(0x48A004A0, {MmaKind::MXF4, 1, 32});
  EXPECT_EQ(second.a.scaleByte, 2U);
  EXPECT_EQ(second.b.scaleByte, 2U);
  EXPECT_THROW(MmaDescriptor(0x48A004A0, {MmaKind::MXF4NVF4, 1, 16}), Fault);

  MmaDescriptor mixed(0x08A01400, {MmaKind::MXF8F6F4, 1, 32});
  EXPECT_EQ(mixed.a.format, ElementFormat::E4M3);
  EXPECT_EQ(mixed.b.format, ElementFormat::PaddedE2M1);
}

} // namespace
