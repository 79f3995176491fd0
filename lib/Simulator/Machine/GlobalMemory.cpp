//===- GlobalMemory.cpp - The host memory that a kernel may touch ---------===//

#include "Machine/GlobalMemory.h"

#include "Support/Fault.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace quartile::sim {

GlobalMemory::GlobalMemory(std::vector<Buffer> given)
    : buffers(std::move(given)) {
  llvm::erase_if(buffers, [](const Buffer &b) { return b.size == 0; });
  // Most accesses go to the largest buffers.
  llvm::stable_sort(buffers, [](const Buffer &a, const Buffer &b) {
    return a.size > b.size;
  });
}

std::string GlobalMemory::describe(uint64_t address) const {
  // Slices of one array may each span all of it. The address most likely comes
  // from the last that starts before it.
  const Buffer *owner = nullptr;
  for (const Buffer &buffer : buffers)
    if (!buffer.name.empty() && address - buffer.address < buffer.size &&
        (!owner || address - buffer.origin < address - owner->origin))
      owner = &buffer;
  if (!owner)
    return format("global address {0:x}", address);
  return format(
      "element {0} of {1}",
      llvm::divideFloorSigned(static_cast<int64_t>(address - owner->origin),
                              int64_t(owner->elementBytes)),
      owner->name);
}

void GlobalMemory::reportBadAccess(uint64_t address, uint64_t size,
                                   bool isWrite) const {
  std::string access = format("{0} of {1} bytes at global address {2:x}",
                              isWrite ? "write" : "read", size, address);
  auto distance = [&](const Buffer &buffer) {
    if (address < buffer.address)
      return buffer.address - address;
    uint64_t offset = address - buffer.address;
    return offset < buffer.size ? 0 : offset - buffer.size + 1;
  };
  auto nearest = std::ranges::min_element(buffers, {}, distance);
  // Some builds of Python have their heap within a few megabytes of null.
  if (nearest == buffers.end() ||
      distance(*nearest) > std::min<uint64_t>(address, 1U << 30))
    fail(Check::OutOfBounds,
         "out-of-bounds {0}, far from any of the launch's arrays", access);

  auto offset = static_cast<int64_t>(address - nearest->address);
  if (distance(*nearest) == 0 && size <= nearest->size - offset)
    fail(Check::OutOfBounds, "{0}, which is read-only", access);
  fail(Check::OutOfBounds,
       "out-of-bounds {0}: offset {1} in the array of {2} bytes at {3:x}",
       access, offset, nearest->size, nearest->address);
}

} // namespace quartile::sim
