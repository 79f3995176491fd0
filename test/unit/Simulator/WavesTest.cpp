//===- WavesTest.cpp - Which clusters the clock replays -------------------===//

#include "Clock/Waves.h"

#include <gtest/gtest.h>

using namespace quartile::sim;

namespace {

Recording record(Dim3 counts, std::map<uint64_t, uint64_t> work) {
  Recording recording{.clusterCounts = counts, .work = std::move(work)};
  for (auto [index, each] : recording.work)
    recording.traces.push_back({.work = each});
  return recording;
}

TEST(Waves, TheLastWaveHasLessCompany) {
  Recording recording = record({25, 1, 1}, {{0, 1000}});
  Plan plan = planWaves(recording, /*groups=*/10, /*residents=*/1);
  ASSERT_EQ(plan.tasks.size(), 3U);
  EXPECT_DOUBLE_EQ(plan.tasks[1].crowd, 10);
  EXPECT_DOUBLE_EQ(plan.tasks[2].crowd, 5);
  EXPECT_EQ(plan.skippedWork, 0);
}

TEST(Waves, AHugeGridLosesNoWork) {
  Recording recording = record({1U << 30, 1000, 1}, {{0, 1000}});
  Plan plan = planWaves(recording, /*groups=*/128, /*residents=*/4);
  EXPECT_LE(plan.tasks.size(), 24U);
  EXPECT_DOUBLE_EQ(plan.skippedWork + (1000.0 * plan.tasks.size()),
                   1000.0 * (1U << 30) * 1000 / 128);
}

TEST(Waves, WorkIsGuessedAlongItsOwnAxis) {
  // Only the clusters with x = 1 are long, whatever their y.
  Recording recording =
      record({2, 100, 1}, {{0, 10}, {51, 100000}, {100, 10}, {199, 100000}});
  Plan plan = planWaves(recording, /*groups=*/200, /*residents=*/1);
  ASSERT_EQ(plan.tasks.size(), 1U);
  EXPECT_EQ(plan.tasks[0].trace->work, 100000U);
  EXPECT_NEAR(plan.tasks[0].crowd, 100, 0.5);
}

TEST(Waves, ClustersThatWereTakenOverDoNotStart) {
  Recording recording = record({40, 1, 1}, {{0, 4000}});
  recording.takenOver = recording.mostTakenOver = 1;
  Plan plan = planWaves(recording, /*groups=*/10, /*residents=*/1);
  EXPECT_EQ(plan.clusters, 10U);
  EXPECT_EQ(plan.tasks.size(), 1U);
  EXPECT_DOUBLE_EQ(plan.stretch, 2);
}

} // namespace
