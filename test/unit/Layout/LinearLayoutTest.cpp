//===- LinearLayoutTest.cpp - The layout algebra --------------------------===//

#include "quartile/Layout/LinearLayout.h"

#include "gmock/gmock.h"

#include <random>

using namespace quartile;
using testing::ElementsAre;

using Storage = LinearLayout::Storage;

/// A random invertible layout of an 8x4x16 tile in shared memory.
static LinearLayout makeRandomLayout(std::mt19937 &random) {
  std::vector<uint32_t> bases(9);
  for (unsigned bit = 0; bit < bases.size(); ++bit)
    bases[bit] = 1u << bit | (random() & ((1u << bit) - 1));
  std::shuffle(bases.begin(), bases.end(), random);
  return LinearLayout(Storage::SharedMemory, {8, 4, 16})
      .setBases(Dim::Offset, bases);
}

/// Two neighbours in each thread, four lanes to a row, and copies in two warps.
static LinearLayout makeFragment() {
  return LinearLayout(Storage::Registers, {16, 8})
      .appendSteps(Dim::Register, 1, 1, 2)
      .appendRest(Dim::Lane, 1)
      .appendSteps(Dim::Lane, 0, 1, 8)
      .appendRest(Dim::Register, 0)
      .append(Dim::Warp, 0);
}

TEST(LinearLayout, ElementsAreRowMajor) {
  LinearLayout layout(Storage::Registers, {8, 4, 16});
  EXPECT_EQ(layout.getElement({5, 2, 9}), (5u * 4 + 2) * 16 + 9);
  EXPECT_THAT(layout.getCoordinates(361), ElementsAre(5, 2, 9));
  EXPECT_EQ(layout.getAxisMask(1), 0x30u);
}

TEST(LinearLayout, FindInvertsApply) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    LinearLayout layout = makeRandomLayout(random);
    ASSERT_TRUE(layout.coversTile());
    for (uint32_t offset = 0; offset < 512; ++offset)
      ASSERT_EQ(layout.locate(Dim::Offset, layout.getCoordinates(layout.apply(
                                               Dim::Offset, offset))),
                offset);
  }
}

TEST(LinearLayout, TransposeAndReshapeKeepPositions) {
  std::mt19937 random(2);
  LinearLayout layout = makeRandomLayout(random);
  LinearLayout transposed = layout.transpose({2, 0, 1});
  LinearLayout reshaped = layout.reshape({32, 16});
  for (uint32_t offset = 0; offset < 512; ++offset) {
    auto at = layout.getCoordinates(layout.apply(Dim::Offset, offset));
    ASSERT_EQ(transposed.locate(Dim::Offset, {at[2], at[0], at[1]}), offset);
    ASSERT_EQ(reshaped.locate(Dim::Offset, {at[0] * 4 + at[1], at[2]}), offset);
  }
}

TEST(LinearLayout, UnreachedElementsAreNotFound) {
  LinearLayout layout(Storage::SharedMemory, {8});
  layout.setBases(Dim::Offset, {1, 6});
  EXPECT_FALSE(layout.coversTile());
  EXPECT_TRUE(layout.find(7));
  EXPECT_FALSE(layout.find(2));
}

TEST(LinearLayout, CopiesAreMaskedAndNeverFound) {
  LinearLayout layout = makeFragment();
  EXPECT_EQ(layout.getCopyMask(Dim::Warp), 1u);
  EXPECT_EQ(layout.getCopyMask(Dim::Lane), 0u);
  EXPECT_EQ(layout.locate(Dim::Warp, {15, 7}), 0u);
}

TEST(LinearLayout, Contiguity) {
  EXPECT_EQ(makeFragment().getContiguity(Dim::Register, 1), 2u);
  EXPECT_EQ(makeFragment().getContiguity(Dim::Register, 0), 1u);
  // Odd rows swap their pairs, so only pairs stay in order.
  LinearLayout swizzled(Storage::SharedMemory, {2, 4});
  EXPECT_EQ(
      swizzled.setBases(Dim::Offset, {1, 2, 6}).getContiguity(Dim::Offset, 1),
      2u);
}

TEST(LinearLayout, ShrinkDropsRegistersAndCopiesLanes) {
  LinearLayout column = makeFragment().shrink({16, 1});
  EXPECT_THAT(column.getBases(Dim::Register), ElementsAre(8));
  EXPECT_THAT(column.getBases(Dim::Lane), ElementsAre(0, 0, 1, 2, 4));
}

TEST(LinearLayout, CoarsenGivesEachElementItsBlock) {
  LinearLayout blocks = makeFragment().coarsen(1, 4);
  EXPECT_THAT(blocks.getShape(), ElementsAre(16, 2));
  EXPECT_THAT(blocks.getBases(Dim::Register), ElementsAre(16));
  EXPECT_THAT(blocks.getBases(Dim::Lane), ElementsAre(0, 1, 2, 4, 8));
}
