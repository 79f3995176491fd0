//===- TargetTest.cpp - Target descriptions -------------------------------===//

#include "quartile/Target/Target.h"

#include "gtest/gtest.h"

using namespace quartile;

TEST(Target, IsFoundByName) {
  for (const Target &target : Target::getAll())
    EXPECT_EQ(Target::lookup(target.name), &target);
  EXPECT_EQ(Target::lookup("sm_75"), nullptr);
}

TEST(Target, RegistersGoToWholeWarpgroups) {
  const Target &target = Target::getAll().front();
  EXPECT_EQ(target.getRegistersPerThread(256), 255u);
  EXPECT_EQ(target.getRegistersPerThread(288), 168u);
  EXPECT_EQ(target.getRegistersPerThread(448), 128u);
  EXPECT_EQ(target.getRegistersPerThread(1024), 64u);
}
