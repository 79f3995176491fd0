//===- Device.cpp - The driver's rules for tensor maps --------------------===//

#include "quartile/Runtime/Device.h"

using namespace quartile;

bool TensorMapFields::isEncodable() const {
  uint64_t alignment = isPadded ? 32 : 16;
  constexpr uint64_t maxExtent = uint64_t(1) << 32;
  constexpr uint64_t strideLimit = uint64_t(1) << 40;
  constexpr uint32_t maxBox = 256;

  if (rank == 0 || rank > maxRank || address == 0 || address % alignment != 0)
    return false;
  for (unsigned axis = 0; axis < rank; ++axis) {
    if (extents[axis] == 0 || extents[axis] > maxExtent)
      return false;
    if (box[axis] == 0 || box[axis] > maxBox)
      return false;
  }
  for (uint64_t stride : llvm::ArrayRef(strides).take_front(rank - 1))
    if (stride % alignment != 0 || stride >= strideLimit)
      return false;
  constexpr uint32_t paddedBox = 128;
  if (isPadded && (box[0] != paddedBox || extents[0] % paddedBox != 0))
    return false;
  unsigned rowBytes = box[0] * elementBytes;
  return rowBytes % alignment == 0 && (swizzle == 0 || rowBytes <= swizzle);
}
