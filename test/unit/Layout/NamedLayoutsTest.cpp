//===- NamedLayoutsTest.cpp - Layouts against the hardware's maps ---------===//
//
// Fixed addresses were computed by CuTe; formulas are those of the PTX manual.
//
//===----------------------------------------------------------------------===//

#include "quartile/Layout/NamedLayouts.h"

#include "gtest/gtest.h"

#include <set>

using namespace quartile;

static llvm::SmallVector<int64_t> at(const LinearLayout &layout, unsigned warp,
                                     unsigned lane, unsigned reg) {
  Position position;
  position[Dim::Warp] = warp;
  position[Dim::Lane] = lane;
  position[Dim::Register] = reg;
  return layout.getCoordinates(layout.apply(position));
}

static llvm::SmallVector<int64_t> pair(int64_t row, int64_t column) {
  return {row, column};
}

TEST(SwizzledLayout, BytesWithKContiguous) {
  auto address = [](int64_t width, int64_t row, int64_t k) {
    return makeSwizzledLayout({128, width}, 1, 8).locate(Dim::Offset, {row, k});
  };
  EXPECT_EQ(address(128, 13, 37), 1781u);
  EXPECT_EQ(address(128, 77, 21), 9925u);
  EXPECT_EQ(address(64, 13, 37), 837u);
  EXPECT_EQ(address(64, 77, 21), 4981u);
  EXPECT_EQ(address(32, 77, 21), 2469u);
  EXPECT_EQ(address(16, 77, 5), 77u * 16 + 5);
}

TEST(SwizzledLayout, HalvesWithRowsContiguous) {
  LinearLayout layout = makeSwizzledLayout({128, 64}, 0, 16);
  EXPECT_EQ(2 * layout.locate(Dim::Offset, {13, 37}), 4810u);
  EXPECT_EQ(2 * layout.locate(Dim::Offset, {77, 21}), 10954u);
}

TEST(SwizzledLayout, Fp4PairsShareAByte) {
  LinearLayout layout = makeSwizzledLayout({128, 256}, 1, 4);
  EXPECT_EQ(layout.locate(Dim::Offset, {13, 75}), 2u * 1781 + 1);
}

TEST(ScaleAtomLayout, IsTheBlockedLayout) {
  LinearLayout layout = makeScaleAtomLayout({256, 16});
  for (uint32_t r = 0; r < 256; ++r)
    for (uint32_t j = 0; j < 16; ++j)
      ASSERT_EQ(layout.locate(Dim::Offset, {r, j}),
                (r / 128 * 4 + j / 4) * 512 + r % 32 * 16 + r % 128 / 32 * 4 +
                    j % 4);
}

TEST(TensorScaleLayout, AtomsOfOneStepAreAdjacent) {
  LinearLayout layout = makeTensorScaleLayout({256, 16});
  for (uint32_t r = 0; r < 256; ++r) {
    for (uint32_t j = 0; j < 16; ++j) {
      ASSERT_EQ(layout.locate(Dim::Lane, {r, j}), r % 32);
      ASSERT_EQ(layout.locate(Dim::Column, {r, j}),
                (j / 4 * 8 + r / 32) * 4 + j % 4);
    }
  }
  EXPECT_EQ(layout.getCopyMask(Dim::Lane), 0x60u);
}

TEST(TensorLoadLayout, WarpsStayInTheirLanes) {
  LinearLayout memory = makeTensorAccumulatorLayout({256, 64});
  for (unsigned numWarps : {4, 8, 16}) {
    LinearLayout layout = makeTensorLoadLayout({256, 64}, numWarps);
    EXPECT_TRUE(layout.coversTile());
    for (unsigned warp = 0; warp < numWarps; ++warp)
      for (unsigned reg = 0; reg < layout.getSize(Dim::Register); ++reg)
        ASSERT_EQ(memory.locate(Dim::Lane, at(layout, warp, 5, reg)),
                  warp % 4 * 32 + 5);
  }
}

TEST(WgmmaLayouts, Accumulator) {
  LinearLayout layout = makeWgmmaAccumulatorLayout({128, 64}, 8);
  for (unsigned warp = 0; warp < 8; ++warp)
    for (unsigned lane = 0; lane < 32; ++lane)
      for (unsigned i = 0; i < 32; ++i)
        ASSERT_EQ(at(layout, warp, lane, i),
                  pair(16 * warp + lane / 4 + 8 * (i / 2 % 2),
                       8 * (i / 4) + 2 * (lane % 4) + i % 2));
}

TEST(WgmmaLayouts, LeftOperand) {
  for (unsigned bits : {8, 16, 32}) {
    unsigned run = 32 / bits;
    LinearLayout layout = makeWgmmaOperandLayout({64, 256 / bits}, bits, 4);
    for (unsigned lane = 0; lane < 32; ++lane)
      for (unsigned i = 0; i < 4; ++i)
        for (unsigned e = 0; e < run; ++e)
          ASSERT_EQ(at(layout, 2, lane, i * run + e),
                    pair(32 + lane / 4 + 8 * (i % 2),
                         run * (lane % 4) + e + 4 * run * (i / 2)));
  }
}

TEST(RowPerThreadLayout, EightLanesCoverAllBanks) {
  for (int64_t width : {16, 32, 64, 128}) {
    LinearLayout shared = makeSwizzledLayout({64, width}, 1, 16);
    LinearLayout layout = makeRowPerThreadLayout(shared, {64, width}, 16, 4);
    EXPECT_TRUE(layout.coversTile());
    EXPECT_GE(layout.getContiguity(Dim::Register, 1), 8u);
    std::set<uint32_t> units;
    for (unsigned lane = 0; lane < 8; ++lane)
      units.insert(shared.locate(Dim::Offset, at(layout, 1, lane, 0)) / 8 % 8);
    EXPECT_EQ(units.size(), 8u);
  }
}

TEST(PartialSumsLayout, RunsOfFourOrEightFillSectorsWithoutConflicts) {
  for (int64_t width : {64, 128, 256}) {
    LinearLayout layout = makePartialSumsLayout({16, width});
    EXPECT_TRUE(layout.coversTile());
    for (int64_t run : {4, 8})
      for (int64_t row = 0; row < 16; ++row) {
        // Eight lanes are served together, each with 16 bytes.
        std::set<uint32_t> banks, sectors;
        for (int64_t lane = 0; lane < 8; ++lane) {
          uint32_t offset = layout.locate(Dim::Offset, {row, lane * run});
          banks.insert(offset % 32);
          sectors.insert(offset / 8);
        }
        EXPECT_EQ(banks.size(), 8u);
        EXPECT_EQ(sectors.size(), 4u);
      }
  }
}
