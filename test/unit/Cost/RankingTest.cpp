//===- RankingTest.cpp - The schedules that suit a product ----------------===//

#include "quartile/Cost/Estimate.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

using namespace quartile;
using namespace quartile::cost;

static constexpr Sides tiles[] = {{64, 64}, {128, 128}, {128, 256}, {256, 256}};

static Product makeProduct(Sides sides, int64_t depth) {
  return {.extents = {{1, sides}}, .depth = depth, .bits = {4, 4}};
}

static std::vector<Schedule> rank(const Target &target,
                                  const Product &product) {
  return rankSchedules(target, target.rates.multiprocessors, product, tiles);
}

static bool hasCluster(const Schedule &schedule) {
  return schedule.parts * schedule.splits > 1;
}

TEST(Ranking, UsesClustersOnlyWhereTheyExistAndAreAllowed) {
  Target target = *Target::lookup("sm_90a");
  Product product = makeProduct({256, 512}, 8192);
  EXPECT_TRUE(hasCluster(rank(target, product).at(0)));
  product.allowsClusters = false;
  EXPECT_TRUE(std::ranges::none_of(rank(target, product), hasCluster));
  product.allowsClusters = true;
  target.ctasPerCluster = 1;
  EXPECT_TRUE(std::ranges::none_of(rank(target, product), hasCluster));
}

TEST(Ranking, SplitsOnlyWhatRunsAtOnceAndHasAStepForEach) {
  for (const Target &target : Target::getAll()) {
    for (int64_t depth : {256, 700, 8192}) {
      Product product = makeProduct({512, 1024}, depth);
      for (const Schedule &each : rank(target, product)) {
        int64_t programs = 512 / each.sides[0] * (1024 / each.sides[1]);
        EXPECT_LE(each.splits * each.depth, std::max(depth, each.depth));
        EXPECT_TRUE(each.splits == 1 || programs * each.parts * each.splits <=
                                            target.rates.multiprocessors);
      }
    }
  }
}

TEST(Ranking, SharesSmsOnlyAmongSmallTilesOfPackedWeights) {
  const Target &target = *Target::lookup("sm_90a");
  auto sharesSms = [&](Product product) {
    return std::ranges::any_of(rank(target, product), [](const Schedule &each) {
      return each.residents > 1;
    });
  };
  Product product = {
      .extents = {{1, {64, 20000}}}, .depth = 4096, .bits = {16, 4}};
  EXPECT_FALSE(sharesSms(product));
  product.isPacked = true;
  EXPECT_TRUE(sharesSms(product));
}

TEST(Estimate, NeverBeatsTheRatedFigures) {
  for (const Target &target : Target::getAll()) {
    const Rates &rates = target.rates;
    for (int64_t rows : {64, 1000, 8192}) {
      Product product = makeProduct({rows, 8192}, 8192);
      double speedUp = target.mma.hasBlockScales ? 4 * rates.scaledSpeedup : 1;
      double least =
          std::max(2.0 * rows * 8192 * 8192 / speedUp / rates.f16FlopsPerSecond,
                   8192.0 * 8192 / 2 / rates.dramBytesPerSecond);
      EXPECT_GT(estimateMicroseconds(target, rates.multiprocessors, product,
                                     rank(target, product).at(0),
                                     Constants::getFitted()),
                1e6 * least);
    }
  }
}

TEST(Estimate, IsFiniteForExtremeProducts) {
  constexpr int64_t huge = int64_t{1} << 62;
  for (const Target &target : Target::getAll())
    for (const Product &product :
         {makeProduct({1, 1}, 0), makeProduct({huge, huge}, huge)})
      for (unsigned multiprocessors : {1, 132})
        EXPECT_TRUE(std::isfinite(estimateMicroseconds(
            target, multiprocessors, product,
            rankSchedules(target, multiprocessors, product, tiles).at(0),
            Constants::getFitted())));
}
