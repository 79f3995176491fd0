//===- UndoLog.h - What a launch has overwritten ----------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_UNDOLOG_H
#define QUARTILE_SIMULATOR_MACHINE_UNDOLOG_H

#include "Support/Lanes.h"

#include <array>
#include <deque>

namespace quartile::sim {

/// Global addresses are host addresses.
inline uint8_t &getHostByte(uint64_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return *reinterpret_cast<uint8_t *>(address);
}

class UndoLog {
public:
  /// Saves the bytes after `base` that have a bit in `mask`. Each byte is to be
  /// saved once, before the first write to it.
  void save(uint64_t base, uint16_t mask) {
    if (entries.empty() || entries.back().base != base)
      entries.push_back({base});
    Entry &entry = entries.back();
    entry.mask |= mask;
    for (unsigned byte : EachLane(mask))
      entry.bytes[byte] = getHostByte(base + byte);
  }

  /// Undoes the writes. A second call makes them again.
  void toggle() {
    for (Entry &entry : entries)
      for (unsigned byte : EachLane(entry.mask))
        std::swap(entry.bytes[byte], getHostByte(entry.base + byte));
  }

  uint64_t getMemorySize() const { return entries.size() * sizeof(Entry); }

private:
  struct Entry {
    uint64_t base;
    uint16_t mask = 0;
    std::array<uint8_t, 16> bytes = {};
  };

  std::deque<Entry> entries;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_UNDOLOG_H
