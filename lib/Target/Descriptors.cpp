//===- Descriptors.cpp - Bit fields that MMAs read ------------------------===//

#include "quartile/Target/Descriptors.h"

#include "quartile/Layout/NamedLayouts.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MathExtras.h"

using namespace quartile;

uint64_t MatrixDescriptor::encode(MmaFamily family) const {
  uint64_t mode = swizzle ? 8 - llvm::Log2_32(swizzle) : 0;
  uint64_t version = family == MmaFamily::Tcgen05;
  return uint64_t{leadingBytes / 16} << 16 | uint64_t{strideBytes / 16} << 32 |
         version << 46 | uint64_t{isAbsolute} << 52 | mode << 62;
}

/// Where the hardware looks for the bit at `inner` along the contiguous axis,
/// in line `outer`. The result counts bits too.
static int64_t getBitAddress(const MatrixDescriptor &descriptor, int64_t inner,
                             int64_t outer) {
  int64_t width = descriptor.swizzle ? descriptor.swizzle : 16;
  int64_t nextSlab = descriptor.leadingBytes;
  int64_t nextEight = descriptor.strideBytes;
  if (descriptor.transposed && !descriptor.swizzle)
    std::swap(nextSlab, nextEight);
  int64_t byte = inner / 8 % width + inner / 8 / width * nextSlab +
                 outer % 8 * width + outer / 8 * nextEight;
  byte ^= (byte >> 7 & (width / 16 - 1)) << 4;
  return byte * 8 + inner % 8;
}

std::optional<MatrixDescriptor>
MatrixDescriptor::match(const LinearLayout &layout, unsigned kAxis,
                        int64_t extent, unsigned elementBits) {
  // The hardware walks padded FP4 as it does bytes.
  if (isPadded(layout))
    return match(removePadding(layout), kAxis, extent, 2 * elementBits);
  for (bool transposed : {false, true}) {
    unsigned innerAxis = transposed ? 1 - kAxis : kAxis;
    int64_t depth = mmaDepthBits / elementBits;
    int64_t innerExtent = transposed ? extent : depth;
    int64_t outerExtent = transposed ? depth : extent;
    auto getActual = [&](int64_t inner, int64_t outer) -> int64_t {
      int64_t coordinates[2];
      coordinates[innerAxis] = inner;
      coordinates[1 - innerAxis] = outer;
      return int64_t{layout.locate(Dim::Offset, coordinates)} * elementBits;
    };

    for (unsigned swizzle : {128, 64, 32, 0}) {
      int64_t slab = (swizzle ? swizzle : 16) * 8 / elementBits;
      MatrixDescriptor descriptor{.swizzle = swizzle, .transposed = transposed};
      if (slab < innerExtent)
        descriptor.leadingBytes = getActual(slab, 0) / 8;
      descriptor.strideBytes = getActual(0, 8) / 8;
      if (transposed && !swizzle)
        std::swap(descriptor.leadingBytes, descriptor.strideBytes);

      // Both maps are linear, so it is enough that they agree on each bit.
      bool agrees = true;
      for (int64_t i = 1; i < innerExtent; i *= 2)
        agrees &=
            getActual(i, 0) == getBitAddress(descriptor, i * elementBits, 0);
      for (int64_t i = 1; i < outerExtent; i *= 2)
        agrees &= getActual(0, i) == getBitAddress(descriptor, 0, i);
      if (agrees)
        return descriptor;
    }
  }
  return std::nullopt;
}

static uint32_t getTypeCode(MmaElement element, MmaElement other) {
  switch (element) {
  case MmaElement::F16:
  case MmaElement::E4M3:
    return 0;
  case MmaElement::BF16:
  case MmaElement::E5M2:
  case MmaElement::S8:
    return 1;
  case MmaElement::E2M1:
    return other == element ? 1 : 5;
  case MmaElement::TF32:
    return 2;
  }
  llvm_unreachable("unknown element");
}

uint32_t InstructionDescriptor::encode() const {
  uint32_t bits = getTypeCode(lhs, rhs) << 7 | getTypeCode(rhs, lhs) << 10 |
                  uint32_t{lhsTransposed} << 15 |
                  uint32_t{rhsTransposed} << 16 | columns / 8 << 17 |
                  rows / 16 << 24;
  constexpr uint32_t float32Accumulator = 1 << 4, int32Accumulator = 2 << 4;
  if (scale == MmaScale::None)
    return bits |
           (lhs == MmaElement::S8 ? int32Accumulator : float32Accumulator);
  return bits | scaleByte << 4 | scaleByte << 29 |
         uint32_t{scale == MmaScale::UE8M0} << 23 | uint32_t{isDeep} << 31;
}
