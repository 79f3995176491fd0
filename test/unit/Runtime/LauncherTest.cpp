//===- LauncherTest.cpp - Guards, packing and tensor-map reuse ------------===//

#include "quartile/Runtime/Launcher.h"

#include <gmock/gmock.h>

#include <cstring>

using namespace quartile;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {

/// Encodes a tensor map as its address, and notes what it is asked to launch.
struct RecordingDevice final : Device {
  struct Kernel final : DeviceKernel {
    explicit Kernel(RecordingDevice &device) : device(device) {}

    DeviceError launch(const LaunchRequest &request) override {
      device.grids.push_back(request.grid);
      device.parameters.clear();
      for (void *parameter : request.parameters)
        std::memcpy(&device.parameters.emplace_back(), parameter,
                    sizeof(int64_t));
      return std::nullopt;
    }

    unsigned getResidentClusters() const override { return 5; }

    RecordingDevice &device;
  };

  DeviceError load(llvm::StringRef, const Manifest &,
                   std::unique_ptr<DeviceKernel> &kernel) override {
    kernel = std::make_unique<Kernel>(*this);
    return std::nullopt;
  }

  DeviceError encode(const TensorMapFields &fields,
                     EncodedTensorMap &map) override {
    ++encodings;
    std::memcpy(map.bytes.data(), &fields.address, sizeof(fields.address));
    return std::nullopt;
  }

  unsigned encodings = 0;
  std::vector<std::array<unsigned, 3>> grids;
  std::vector<int64_t> parameters;
};

class LauncherTest : public testing::Test {
protected:
  void SetUp() override { ASSERT_FALSE(launcher.load(device, "")); }

  /// A matrix at `address`, and an output at bytes 8192 to 9216.
  static Arguments matrix(uint64_t address, int64_t rows, int64_t stride) {
    Arguments arguments;
    arguments.add(address, {address, address + rows * stride});
    arguments.add(rows);
    arguments.add(stride);
    arguments.add(8192, {8192, 9216});
    return arguments;
  }

  RecordingDevice device;
  Launcher launcher{llvm::cantFail(Manifest::fromJSON(R"({
      "version": 1, "entry": "k", "target": "sm_90a", "threads": 128,
      "cluster": [2, 1, 1], "arguments": ["ptr", "i32", "i64", "ptr"],
      "tensor_maps": [{"element_bytes": 1, "address": ["argument", 0],
                       "extents": [64, ["argument", 1]], "box": [64, 8],
                       "strides": [["argument", 2]], "swizzle": 64}],
      "non_negative": [["sub", 100, ["grid", 1]]], "disjoint": [[0, 3]]})"))};
};

} // namespace

TEST_F(LauncherTest, PassesArgumentsThenMapsOverAGridOfClusters) {
  Arguments arguments = matrix(1024, 8, 64);
  arguments.grid = {3, 4, 5};
  EXPECT_FALSE(launcher.launch(arguments, nullptr, 0));
  EXPECT_THAT(device.grids, ElementsAre(ElementsAre(6, 4, 5)));
  EXPECT_THAT(device.parameters, ElementsAre(1024, 8, 64, 8192, 1024));
}

TEST_F(LauncherTest, EncodesAMapOnlyWhenItChanges) {
  for (int64_t address : {1024, 1024, 2048, 2048}) {
    EXPECT_FALSE(launcher.launch(matrix(address, 8, 64), nullptr, 0));
    EXPECT_EQ(device.parameters.back(), address);
  }
  EXPECT_EQ(device.encodings, 2u);
}

TEST_F(LauncherTest, SkipsAnEmptyGridAndRefusesAHugeOne) {
  Arguments arguments = matrix(1024, 8, 64);
  arguments.grid = {3, 0, 1};
  EXPECT_FALSE(launcher.launch(arguments, nullptr, 0));
  EXPECT_TRUE(device.grids.empty());

  EXPECT_FALSE(launcher.checkGrid({INT32_MAX / 2, 65535, 65535}));
  EXPECT_THAT(launcher.checkGrid({INT32_MAX, 1, 1}).value_or(""),
              HasSubstr("axis 0"));
  EXPECT_THAT(launcher.checkGrid({1, 1, 65536}).value_or(""),
              HasSubstr("axis 2"));
}

TEST_F(LauncherTest, MapsThatTheDriverRefusesNeedNoTma) {
  EXPECT_FALSE(launcher.checkGuards(matrix(1024, 8, 64)));
  EXPECT_TRUE(launcher.checkGuards(matrix(1032, 8, 64)).needsNoTma);
  EXPECT_TRUE(launcher.checkGuards(matrix(1024, 0, 64)).needsNoTma);
  EXPECT_TRUE(launcher.checkGuards(matrix(1024, 8, 72)).needsNoTma);
  EXPECT_TRUE(launcher.checkGuards(matrix(1024, 8, -64)).needsNoTma);

  Arguments tall = matrix(1024, 8, 64);
  tall.grid = {1, 101, 1};
  EXPECT_TRUE(launcher.checkGuards(tall).needsNoTma);
}

TEST_F(LauncherTest, OnlyOverlappingArraysNeedMayAlias) {
  EXPECT_FALSE(launcher.checkGuards(matrix(8192 - 512, 8, 64)).needsMayAlias);
  EXPECT_TRUE(launcher.checkGuards(matrix(8192 - 496, 8, 64)).needsMayAlias);
  EXPECT_FALSE(launcher.checkGuards(matrix(8208, 0, 64)).needsMayAlias);
}

static Launcher makeLauncher(const std::string &fields) {
  return Launcher(llvm::cantFail(Manifest::fromJSON(
      R"({"version": 2, "entry": "k", "target": "sm_90a", "threads": 128,
          "arguments": ["i32"], )" +
      fields + "}")));
}

TEST_F(LauncherTest, APersistentKernelGetsItsGridAsParameters) {
  Launcher persistent =
      makeLauncher(R"("persistent": true, "cluster": [2, 1, 1])");
  ASSERT_FALSE(persistent.load(device, ""));
  Arguments arguments;
  arguments.add(9);
  for (GridSize grid : {GridSize{3, 1, 1}, GridSize{3, 4, 5}}) {
    arguments.grid = grid;
    EXPECT_FALSE(persistent.launch(arguments, nullptr, 0));
  }
  EXPECT_THAT(device.grids,
              ElementsAre(ElementsAre(6, 1, 1), ElementsAre(10, 1, 1)));
  EXPECT_THAT(device.parameters, ElementsAre(9, 3, 4, 5));
  EXPECT_THAT(persistent.checkGrid({65536, 65535, 1}).value_or(""),
              HasSubstr("at most"));
}

TEST_F(LauncherTest, AdviceDependsOnTheGrid) {
  Launcher advised = makeLauncher(
      R"("advise_persistent": true, "advise_splits": ["argument", 0])");
  auto advise = [&](int64_t programs, int64_t mostSplits) {
    Arguments arguments;
    arguments.add(mostSplits);
    arguments.grid = {programs, 1, 1};
    Advice advice = advised.advise(arguments, /*multiprocessors=*/132);
    return std::pair(advice.persistent, advice.splits);
  };
  EXPECT_EQ(advise(133, 8), std::pair(true, 1u));
  EXPECT_EQ(advise(132, 8), std::pair(false, 1u));
  EXPECT_EQ(advise(66, 8), std::pair(false, 2u));
  EXPECT_EQ(advise(4, 8), std::pair(false, 8u));
  EXPECT_EQ(advise(4, 7), std::pair(false, 7u));
  EXPECT_EQ(advise(0, 8), std::pair(false, 1u));
}

TEST(Guards, FailWhereTheirOwnArithmeticOverflows) {
  auto holds = [](const std::string &fields, int64_t value) {
    Arguments arguments;
    arguments.add(value);
    return !makeLauncher(fields).checkGuards(arguments);
  };
  auto condition = [](const std::string &expr) {
    return R"("non_negative": [["max", 0, )" + expr + "]]";
  };
  constexpr int64_t large = int64_t{1} << 62;
  for (auto [expr, breaking] : {
           std::pair(R"(["add", ["argument", 0], 1])", INT64_MAX),
           std::pair(R"(["sub", ["argument", 0], 1])", INT64_MIN),
           std::pair(R"(["mul", ["argument", 0], 4])", large),
           std::pair(R"(["div", ["argument", 0], -1])", INT64_MIN),
       }) {
    EXPECT_TRUE(holds(condition(expr), -7)) << expr;
    EXPECT_FALSE(holds(condition(expr), breaking)) << expr;
  }

  // The stride wraps to one that the driver would take.
  std::string map = R"("tensor_maps": [{"element_bytes": 4, "address": 1024,
      "extents": [16, 8], "box": [16, 8], "swizzle": 64,
      "strides": [["mul", ["argument", 0], 4]]}])";
  EXPECT_TRUE(holds(map, 16));
  EXPECT_FALSE(holds(map, large + 16));
}
