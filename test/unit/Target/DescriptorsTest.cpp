//===- DescriptorsTest.cpp - Encodings against known values ---------------===//
//
// The expected values were computed by CuTe or emitted by Triton.
//
//===----------------------------------------------------------------------===//

#include "quartile/Target/Descriptors.h"

#include "quartile/Layout/NamedLayouts.h"

#include "gtest/gtest.h"

using namespace quartile;

using enum MmaElement;

static uint32_t encodeScaled(unsigned rows, unsigned columns,
                             MmaElement element, MmaScale scale,
                             unsigned byte = 0) {
  return InstructionDescriptor{rows,  columns, element, element,
                               false, false,   scale,   byte}
      .encode();
}

TEST(InstructionDescriptor, Nvfp4) {
  EXPECT_EQ(encodeScaled(128, 64, E2M1, MmaScale::UE4M3), 0x08100480u);
  EXPECT_EQ(encodeScaled(128, 128, E2M1, MmaScale::UE4M3), 0x08200480u);
  EXPECT_EQ(encodeScaled(128, 256, E2M1, MmaScale::UE4M3), 0x08400480u);
  EXPECT_EQ(encodeScaled(256, 256, E2M1, MmaScale::UE4M3), 0x10400480u);
}

TEST(InstructionDescriptor, Mx) {
  EXPECT_EQ(encodeScaled(128, 128, E2M1, MmaScale::UE8M0), 0x08A00480u);
  EXPECT_EQ(encodeScaled(128, 128, E2M1, MmaScale::UE8M0, 2), 0x48A004A0u);
  EXPECT_EQ(encodeScaled(128, 128, E4M3, MmaScale::UE8M0), 0x08A00000u);
  EXPECT_EQ(encodeScaled(128, 128, E4M3, MmaScale::UE8M0, 3), 0x68A00030u);
}

TEST(InstructionDescriptor, Unscaled) {
  EXPECT_EQ((InstructionDescriptor{128, 256, BF16, BF16}.encode()),
            0x08400490u);
  EXPECT_EQ((InstructionDescriptor{64, 128, F16, F16, false, true}.encode()),
            0x04210010u);
  EXPECT_EQ((InstructionDescriptor{128, 128, TF32, TF32}.encode()),
            0x08200910u);
  EXPECT_EQ((InstructionDescriptor{128, 128, E4M3, E4M3}.encode()),
            0x08200010u);
  EXPECT_EQ((InstructionDescriptor{128, 32, S8, S8}.encode()), 0x080804A0u);
}

TEST(MatrixDescriptor, Encoding) {
  auto encode = [](unsigned swizzle, unsigned leading, unsigned stride) {
    return MatrixDescriptor{swizzle, leading, stride}.encode(
        MmaFamily::Tcgen05);
  };
  EXPECT_EQ(encode(128, 16, 1024), 0x4000404000010000u);
  EXPECT_EQ(encode(64, 16, 512), 0x8000402000010000u);
  EXPECT_EQ(encode(32, 16, 256), 0xC000401000010000u);
  EXPECT_EQ(encode(0, 2048, 128), 0x0000400800800000u);
  EXPECT_EQ(encode(128, 8192, 1024), 0x4000404002000000u);
  EXPECT_EQ(MatrixDescriptor::getScaleAtom().encode(MmaFamily::Tcgen05),
            0x0000400800000000u);
  EXPECT_EQ((MatrixDescriptor{128, 16, 1024}.encode(MmaFamily::Wgmma)),
            0x4000004000010000u);
}

TEST(MatrixDescriptor, MatchesKContiguous) {
  for (unsigned width : {32, 64, 128}) {
    for (unsigned bits : {4, 8, 16, 32}) {
      LinearLayout layout =
          makeSwizzledLayout({128, width * 8 / bits}, 1, bits);
      EXPECT_EQ(MatrixDescriptor::match(layout, 1, 128, bits),
                (MatrixDescriptor{width, 0, 8 * width, false}));
    }
  }
}

TEST(MatrixDescriptor, MatchesRowsContiguous) {
  LinearLayout layout = makeSwizzledLayout({64, 128}, 1, 16);
  EXPECT_EQ(MatrixDescriptor::match(layout, 0, 128, 16),
            (MatrixDescriptor{128, 8192, 1024, true}));
}

TEST(MatrixDescriptor, MatchesUnswizzledSlabs) {
  LinearLayout layout(LinearLayout::Storage::SharedMemory, {128, 64});
  layout.appendSteps(Dim::Offset, 1, 1, 16)
      .appendRest(Dim::Offset, 0)
      .appendRest(Dim::Offset, 1);
  EXPECT_EQ(MatrixDescriptor::match(layout, 1, 128, 8),
            (MatrixDescriptor{0, 2048, 128, false}));
}

TEST(MatrixDescriptor, RefusesPlainRows) {
  LinearLayout layout(LinearLayout::Storage::SharedMemory, {128, 64});
  layout.appendRest(Dim::Offset, 1).appendRest(Dim::Offset, 0);
  EXPECT_FALSE(MatrixDescriptor::match(layout, 1, 128, 16));
}
