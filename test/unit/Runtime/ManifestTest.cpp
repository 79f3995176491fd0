//===- ManifestTest.cpp - Reading, writing and evaluating manifests -------===//

#include "quartile/Runtime/Manifest.h"

#include <gmock/gmock.h>

using namespace quartile;
using testing::HasSubstr;

/// A manifest with two arguments, to which `fields` adds.
static llvm::Expected<Manifest> parseWith(const std::string &fields) {
  return Manifest::fromJSON(R"({"version": 1, "entry": "k", "target": "sm_90a",
      "threads": 128, "arguments": ["ptr", "i32"], )" +
                            fields + "}");
}

static std::string errorOf(const std::string &fields) {
  return llvm::toString(parseWith(fields).takeError());
}

static int64_t evaluate(const std::string &expr) {
  Manifest manifest =
      llvm::cantFail(parseWith("\"non_negative\": [" + expr + "]"));
  return manifest.nonNegative[0].evaluate({4096, -7}, {2, 3, 5});
}

TEST(Manifest, SurvivesJSON) {
  Manifest first = llvm::cantFail(parseWith(R"(
      "cluster": [2, 1, 1], "shared_bytes": 1024, "divisibility": [16, 1],
      "disjoint": [[0, 0]], "non_negative": [["sub", ["grid", 1], 1]],
      "tensor_maps": [{"element_bytes": 2, "address": ["argument", 0],
                       "extents": [64, ["argument", 1]], "strides": [128],
                       "box": [64, 8], "swizzle": 128}])"));
  Manifest second = llvm::cantFail(Manifest::fromJSON(first.toJSON()));
  EXPECT_EQ(second.cluster[0], 2u);
  EXPECT_EQ(second.sharedBytes, 1024u);
  EXPECT_EQ(second.arguments, first.arguments);
  EXPECT_EQ(second.divisibility, (std::vector<unsigned>{16, 1}));
  EXPECT_EQ(second.disjoint.size(), 1u);
  ASSERT_EQ(second.tensorMaps.size(), 1u);
  EXPECT_EQ(second.tensorMaps, first.tensorMaps);
  EXPECT_EQ(second.nonNegative, first.nonNegative);
}

TEST(Manifest, RefusesWhatALauncherCouldNotFollow) {
  EXPECT_THAT(
      llvm::toString(Manifest::fromJSON(R"({"version": 99})").takeError()),
      HasSubstr("unsupported version"));
  EXPECT_THAT(errorOf(R"("cluster": [1, 1])"), HasSubstr("wrong number"));
  EXPECT_THAT(errorOf(R"("cluster": [0, 1, 1])"), HasSubstr("empty"));
  EXPECT_THAT(errorOf(R"("disjoint": [[0, 1]])"), HasSubstr("only pointers"));
  EXPECT_THAT(errorOf(R"("non_negative": [["pow", 1, 2]])"),
              HasSubstr("unknown name"));
  EXPECT_THAT(errorOf(R"("non_negative": [["add", 1]])"),
              HasSubstr("wrong number of operands"));
  for (std::string leaf :
       {R"(["argument", 2])", R"(["argument", -1])", R"(["grid", 3])"})
    EXPECT_THAT(errorOf("\"non_negative\": [" + leaf + "]"),
                HasSubstr("missing argument"));
  EXPECT_THAT(errorOf(R"("tensor_maps": [{"element_bytes": 1, "address": 0,
      "extents": [1, 1], "strides": [], "box": [1, 1], "swizzle": 0}])"),
              HasSubstr("invalid rank"));
}

TEST(HostExpr, FollowsCButNeverTraps) {
  EXPECT_EQ(evaluate(R"(["add", ["argument", 0], ["grid", 2]])"), 4101);
  EXPECT_EQ(evaluate(R"(["sub", 1, ["mul", ["argument", 1], 2]])"), 15);
  EXPECT_EQ(evaluate(R"(["div", ["argument", 1], 2])"), -3);
  EXPECT_EQ(evaluate(R"(["rem", ["argument", 1], 2])"), -1);
  EXPECT_EQ(evaluate(R"(["min", 3, ["max", ["argument", 1], -9]])"), -7);
  EXPECT_EQ(evaluate(R"(["div", 5, 0])"), 0);
  EXPECT_EQ(evaluate(R"(["rem", 5, 0])"), 0);
  EXPECT_EQ(evaluate(R"(["div", -9223372036854775808, -1])"), INT64_MIN);
}
