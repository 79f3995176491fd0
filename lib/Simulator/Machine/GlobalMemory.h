//===- GlobalMemory.h - The host memory that a kernel may touch -*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_GLOBALMEMORY_H
#define QUARTILE_SIMULATOR_MACHINE_GLOBALMEMORY_H

#include "quartile/Simulator/Simulator.h"

namespace quartile::sim {

class GlobalMemory {
public:
  GlobalMemory() = default;
  explicit GlobalMemory(std::vector<Buffer> buffers);

  /// Returns the one buffer in which all the bytes at `address` must lie.
  const Buffer &find(uint64_t address, uint64_t size, bool isWrite) const {
    for (const Buffer &buffer : buffers)
      if (address - buffer.address < buffer.size &&
          size <= buffer.size - (address - buffer.address) &&
          (buffer.writable || !isWrite))
        return buffer;
    reportBadAccess(address, size, isWrite);
  }

  static uint8_t *getBytes(uint64_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<uint8_t *>(address);
  }

  uint8_t *access(uint64_t address, uint64_t size, bool isWrite) const {
    find(address, size, isWrite);
    return getBytes(address);
  }

  /// Names the element at `address`, if its buffer has a name.
  std::string describe(uint64_t address) const;

private:
  [[noreturn]] void reportBadAccess(uint64_t address, uint64_t size,
                                    bool isWrite) const;

  std::vector<Buffer> buffers;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_GLOBALMEMORY_H
