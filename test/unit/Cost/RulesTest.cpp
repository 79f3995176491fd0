//===- RulesTest.cpp - The decisions that passes and estimate share -------===//

#include "quartile/Cost/DotRules.h"
#include "quartile/Cost/GridRules.h"

#include <gtest/gtest.h>

using namespace quartile;
using namespace quartile::cost;

static const MmaTraits &getMma(llvm::StringRef name) {
  return Target::lookup(name)->mma;
}

TEST(DotRules, DivideTheLongerSide) {
  EXPECT_EQ(chooseDividedAxis({256, 128}, /*prefersColumns=*/true), 0u);
  EXPECT_EQ(chooseDividedAxis({128, 256}), 1u);
  EXPECT_EQ(chooseDividedAxis({128, 128}), 0u);
  EXPECT_EQ(chooseDividedAxis({128, 128}, /*prefersColumns=*/true), 1u);
}

TEST(DotRules, PairOnlyHalvesThatFillAnMma) {
  EXPECT_TRUE(canPair(getMma("sm_100a"), {256, 64}, 0, 2));
  EXPECT_FALSE(canPair(getMma("sm_100a"), {256, 64}, 1, 2));
  EXPECT_FALSE(canPair(getMma("sm_100a"), {512, 512}, 0, 2));
  EXPECT_FALSE(canPair(getMma("sm_90a"), {256, 64}, 0, 2));
}

TEST(DotRules, TransposeToPadLessAndThenToStageLess) {
  auto plain = [](int64_t extent) { return DotSide{extent, extent, false, 1}; };
  DotSide decoded = {128, 128, true, 1}, shared = {128, 128, true, 2};
  const MmaTraits &hopper = getMma("sm_90a"), &blackwell = getMma("sm_100a");
  EXPECT_TRUE(isBetterTransposed(hopper, plain(16), plain(64)));
  EXPECT_FALSE(isBetterTransposed(hopper, plain(64), plain(128)));
  EXPECT_TRUE(isBetterTransposed(blackwell, plain(64), plain(128)));
  EXPECT_TRUE(isBetterTransposed(hopper, plain(128), decoded));
  EXPECT_TRUE(isBetterTransposed(hopper, shared, decoded));
  EXPECT_TRUE(isBetterTransposed(blackwell, shared, decoded));
  EXPECT_FALSE(isBetterTransposed(blackwell, decoded, shared));
}

TEST(GridRules, SplitWhileAllProgramsRunAtOnce) {
  EXPECT_EQ(countSplits(15, 1, 8, 132), 8u);
  EXPECT_EQ(countSplits(16, 1, 8, 132), 6u);
  EXPECT_EQ(countSplits(16, 2, 4, 132), 3u);
  EXPECT_EQ(countSplits(1, 1, 3, 132), 3u);
  EXPECT_EQ(countSplits(67, 1, 8, 132), 1u);
  EXPECT_EQ(countSplits(1, 1, 8, 1), 1u);
  EXPECT_EQ(countSplits(0, 1, INT64_MAX, 132), 1u);
}

TEST(GridRules, CountTheClustersThatTheDriverDoesOnAnH200) {
  constexpr unsigned counts[2][8] = {{132, 66, 39, 30, 22, 17, 15, 15},
                                     {264, 132, 79, 62, 47, 39, 32, 30}};
  for (unsigned residents : {1, 2})
    for (unsigned size = 1; size <= 8; ++size)
      EXPECT_EQ(countClusters(size, 132, residents),
                counts[residents - 1][size - 1]);
}

TEST(GridRules, SpreadSmallProgramsEvenly) {
  constexpr int64_t length = 16;
  constexpr uint64_t first = 16, count = 584;
  double shares = 0;
  for (uint64_t programs = first; programs < first + count; ++programs) {
    auto [splits, residents] = chooseSpread(programs, length, 4, 132);
    double taken = 1.0 * countTurns(programs, splits, residents, 132) / splits;
    // The sizes of clusters leave some counts a third short.
    EXPECT_GT(programs / 132.0 / taken, 0.65) << programs;
    shares += programs / 132.0 / taken;
  }
  EXPECT_GT(shares / count, 0.85);
}
