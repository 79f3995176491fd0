//===- ArrayMap.cpp - Where a launch's arrays would lie on a GPU ----------===//

#include "Machine/ArrayMap.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace quartile::sim {

/// What `malloc` promises. An array that is less aligned is a slice, and would
/// be so on a GPU too.
static constexpr unsigned hostAlignment = 16;

ArrayMap::ArrayMap(std::vector<Buffer> buffers) {
  std::ranges::sort(buffers, {}, &Buffer::address);
  for (const Buffer &buffer : buffers) {
    if (arrays.empty() ||
        buffer.address >= arrays.back().hostAddress + arrays.back().size)
      arrays.push_back({buffer.address});
    Array &array = arrays.back();
    array.size =
        std::max(array.size, buffer.address + buffer.size - array.hostAddress);
  }
}

/// An address outside all arrays is about to be reported, so any place will do.
uint64_t ArrayMap::place(uint64_t hostAddress) const {
  auto after =
      std::ranges::upper_bound(arrays, hostAddress, {}, &Array::hostAddress);
  auto index = std::clamp<ptrdiff_t>(after - arrays.begin() - 1, 0, UINT16_MAX);
  uint64_t offset =
      hostAddress - llvm::alignDown(arrays[index].hostAddress, hostAlignment);
  return getStart(index) + (offset % getStart(1));
}

} // namespace quartile::sim
