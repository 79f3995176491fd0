//===- TensorMap.cpp - The simulator's tensor maps ------------------------===//

#include "quartile/Simulator/TensorMap.h"

#include "Support/Fault.h"

namespace quartile::sim {

unsigned TensorMap::getElementBits() const {
  static constexpr std::array<uint8_t, 16> bits = {
      8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4, 6};
  return bits[static_cast<unsigned>(element)];
}

unsigned TensorMap::getSwizzleBytes() const {
  return swizzle ? 16U << std::min<unsigned>(swizzle, 3) : 0;
}

uint8_t TensorMap::encodeSwizzle(unsigned bytes) {
  return bytes == 128 ? 3 : bytes / 32;
}

static void verifyAxes(const TensorMap &map, unsigned alignment) {
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    if (map.extents[axis] == 0 || map.extents[axis] > 1ULL << 32)
      fail("an extent is {0}, outside 1..2^32", map.extents[axis]);
    if (map.box[axis] == 0 || map.box[axis] > 256)
      fail("a box extent is {0}, outside 1..256", map.box[axis]);
    if (map.steps[axis] == 0 || map.steps[axis] > 8)
      fail("an element stride is {0}, outside 1..8", +map.steps[axis]);
    if (axis == 0)
      continue;
    uint64_t stride = map.strides[axis - 1];
    if (stride % alignment || stride >= 1ULL << 40)
      fail("a stride is {0} bytes, not a multiple of {1} in 0..2^40",
           static_cast<int64_t>(stride), alignment);
  }
}

static void verifyFields(const TensorMap &map) {
  using enum TensorMap::Element;
  if (map.rank == 0 || map.rank > TensorMap::maxRank)
    fail("its rank is {0}, outside 1..5", +map.rank);
  if (map.element > PaddedU6 || map.swizzle > 6 || map.interleave > 2 ||
      map.fillsWithNaN > 1)
    fail("its type, swizzle, interleave or fill has an unknown code");

  bool isPadded = map.element >= PaddedU4;
  unsigned alignment = isPadded ? 32 : 16;
  if (map.address % alignment)
    fail("its address {0:x} is not a multiple of {1}", map.address, alignment);
  verifyAxes(map, alignment);

  unsigned rowBits = map.box[0] * (isPadded ? 8 : map.getElementBits());
  if (rowBits % 128)
    fail("its box is {0} bytes wide, not a multiple of 16", rowBits / 8);
  if (map.swizzle && rowBits / 8 > map.getSwizzleBytes())
    fail("its box is {0} bytes wide, more than its swizzle of {1}", rowBits / 8,
         map.getSwizzleBytes());
  if (map.element == PackedU4 && map.extents[0] % 2)
    fail("it has an odd number of 4-bit values in a row");
  if (isPadded && (map.box[0] != 128 || map.extents[0] % 128))
    fail("a padded type needs a box 128 wide and rows of a multiple of 128");
  if (map.fillsWithNaN && (map.element < F16 || map.element >= PackedU4))
    fail("it fills with NaN, but its type is not floating-point");
}

llvm::Error TensorMap::verify() const {
  try {
    verifyFields(*this);
  } catch (const Fault &fault) {
    return llvm::createStringError("the driver would refuse this tensor map: " +
                                   fault.message);
  }
  return llvm::Error::success();
}

} // namespace quartile::sim
