//===- WarpTilingTest.cpp - The layouts of mma.sync -----------------------===//

#include "quartile/Layout/WarpTiling.h"

#include "gtest/gtest.h"

using namespace quartile;

/// Whether each warp holds the factors and scales of exactly its own sums.
static void expectAgreement(std::array<int64_t, 2> sides, int64_t shares,
                            llvm::ArrayRef<int32_t> cuts, bool inAtoms,
                            unsigned warps) {
  constexpr int64_t depth = 512;
  WarpTiling tiling(sides, shares, cuts, {inAtoms, inAtoms}, warps);
  LinearLayout sums = tiling.getAccumulatorLayout();
  ASSERT_TRUE(sums.coversTile());
  ASSERT_EQ(sums.getSize(Dim::Warp), warps);

  for (unsigned side : {0, 1}) {
    for (const LinearLayout &operand : {tiling.getFactorLayout(side, depth, 8),
                                        tiling.getScaleLayout(side, 32)}) {
      ASSERT_TRUE(operand.coversTile());
      int64_t perShare = operand.getShape()[1 - side] / shares;
      for (unsigned warp = 0; warp < warps; ++warp) {
        auto own = sums.getCoordinates(sums.apply(Dim::Warp, warp));
        auto held = operand.getCoordinates(operand.apply(Dim::Warp, warp));
        EXPECT_EQ(held[side], own[side] % sides[side]);
        EXPECT_EQ(held[1 - side], own[0] / sides[0] * perShare);
      }
    }
  }
}

TEST(WarpTiling, OperandsFollowTheSums) {
  for (int64_t rows : {16, 32, 128, 256})
    for (int64_t columns : {8, 64, 128, 256})
      for (unsigned warps : {1, 4, 16})
        for (int64_t shares = 1; shares <= std::min(warps, 8u); shares *= 2)
          for (bool inAtoms : {false, true}) {
            expectAgreement({rows, columns}, shares, {}, inAtoms, warps);
            expectAgreement({rows, columns}, shares, {1, 0, 1}, inAtoms, warps);
          }
}

TEST(WarpTiling, FourLanesReadNeighbouringWordsOfAnAtom) {
  WarpTiling tiling({128, 128}, 1, {0, 1}, {true, true}, 4);
  for (unsigned side : {0, 1}) {
    LinearLayout scales = tiling.getScaleLayout(side, 4);
    for (int64_t lane = 0; lane < 4; ++lane)
      EXPECT_EQ(scales.getCoordinate(scales.apply(Dim::Lane, lane), side),
                32 * lane);
  }
}
