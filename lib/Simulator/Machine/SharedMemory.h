//===- SharedMemory.h - The shared memory of a CTA --------------*- C++ -*-===//
//
// Offsets count from the start of the CTA's window. Every access is checked for
// bounds and races. Each byte has a byte of poison bits beside it.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_SHAREDMEMORY_H
#define QUARTILE_SIMULATOR_MACHINE_SHAREDMEMORY_H

#include "Machine/AccessHistory.h"

#include <array>
#include <cstring>
#include <map>
#include <memory>

namespace quartile::sim {

class Cta;

/// Bytes of memory and their poison bits.
struct Bytes {
  uint8_t *data = nullptr;
  /// Null for memory that cannot hold poison.
  uint8_t *poison = nullptr;

  Bytes skip(size_t count) const {
    return {data + count, poison ? poison + count : nullptr};
  }

  /// Looks at the first `size` bytes, at most 16.
  bool hasPoison(unsigned size) const {
    std::array<uint64_t, 2> words = {};
    if (poison)
      std::memcpy(words.data(), poison, size);
    return words[0] | words[1];
  }
};

class SharedMemory {
public:
  /// A shared address is a CTA's rank, shifted by this, plus an offset.
  static constexpr unsigned rankShift = 24;
  static constexpr uint32_t offsetMask = (1U << rankShift) - 1;
  static constexpr unsigned chunkBytes = AccessHistory::cellUnits;

  SharedMemory(const Cta &cta, unsigned size, Checks checks);

  /// Accesses `size` bytes that do not cross a 16-byte boundary.
  Bytes access(uint32_t offset, unsigned size, Mode mode,
               const Accessor &accessor, bool changesNothing = false) {
    checkBounds(offset, size);
    auto units = static_cast<uint16_t>(((1U << size) - 1) << (offset % 16));
    if (auto race = history.record(offset / chunkBytes, units, mode, accessor,
                                   changesNothing))
      report(offset, *race, mode);
    return {&data[offset], &poison[offset]};
  }

  /// Writes as `access` would. `newPoison` may be null.
  void write(uint32_t offset, unsigned size, const uint8_t *newData,
             const uint8_t *newPoison, const Accessor &accessor);

  /// Reads a region that many warps read alike. `read` makes a `T` of it, with
  /// the accessor that it is given, and the result is kept until a byte of the
  /// region changes. `key` must determine both the region and the result.
  template <typename T, typename Read>
  std::shared_ptr<const T> readCached(std::pair<uint64_t, uint64_t> key,
                                      Accessor accessor, Read read) {
    if (cache.size() == maxCachedRegions && !cache.contains(key))
      return read(accessor);
    auto [entry, isNew] = cache.try_emplace(key);
    auto &[region, result] = entry->second;
    if (isNew)
      region = history.addRegion();
    accessor.region = region;
    if (!history.rereadRegion(region, accessor)) {
      result.reset();
      result = read(accessor);
    }
    return std::static_pointer_cast<const T>(result);
  }

  /// Warms the host's cache for an access, which need not be legal.
  void prefetch(uint32_t address) const {
    history.prefetch((address & offsetMask) / chunkBytes);
  }

  /// Looks at bytes without accessing them.
  Bytes peek(uint32_t offset, unsigned size) {
    checkBounds(offset, size);
    return {&data[offset], &poison[offset]};
  }

  /// Checks that every access so far is covered by `clock`, at the CTA's exit.
  void checkQuiet(const VectorClock &clock) const;

  std::string describe(uint32_t offset) const;

private:
  static constexpr size_t maxCachedRegions = 128;

  void checkBounds(uint32_t offset, unsigned size) const {
    if (offset < first || uint64_t(offset) + size > data.size())
      reportOutOfBounds(offset, size);
  }
  [[noreturn]] void reportOutOfBounds(uint32_t offset, unsigned size) const;
  [[noreturn]] void report(uint32_t offset, const Race &race, Mode mode) const;

  const Cta &cta;
  uint32_t first;
  std::vector<uint8_t> data;
  std::vector<uint8_t> poison;
  AccessHistory history;
  std::map<std::pair<uint64_t, uint64_t>,
           std::pair<uint32_t, std::shared_ptr<const void>>>
      cache;
};

/// Where byte `offset` of a tile lies under a swizzle `width` bytes wide.
constexpr uint32_t swizzle(uint32_t offset, unsigned width) {
  return width ? offset ^ (((offset >> 7) & ((width / 16) - 1)) << 4) : offset;
}

/// The same, for the 128-byte swizzle that moves units of 32 bytes.
constexpr uint32_t swizzleWideAtoms(uint32_t offset) {
  return offset ^ (((offset >> 7) & 3) << 5);
}

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_SHAREDMEMORY_H
