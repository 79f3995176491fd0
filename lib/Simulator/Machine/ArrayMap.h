//===- ArrayMap.h - Where a launch's arrays would lie on a GPU --*- C++ -*-===//
//
// A GPU's allocator starts an array on a cache line, and the host's need not.
// The counters and the clock use placed addresses, so that they give the same
// figures wherever the host has put the arrays.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_ARRAYMAP_H
#define QUARTILE_SIMULATOR_MACHINE_ARRAYMAP_H

#include "quartile/Simulator/Simulator.h"

#include "llvm/ADT/ArrayRef.h"

namespace quartile::sim {

class ArrayMap {
public:
  /// Buffers that overlap are one array.
  struct Array {
    uint64_t hostAddress = 0;
    uint64_t size = 0;
  };

  ArrayMap() = default;
  explicit ArrayMap(std::vector<Buffer> buffers);

  llvm::ArrayRef<Array> getArrays() const { return arrays; }

  /// The placed address of a byte of the host's memory.
  uint64_t place(uint64_t hostAddress) const;

  /// An array's placed addresses lie between its start and the next one's.
  static uint64_t getStart(uint64_t index) { return index << offsetBits; }
  static uint16_t getIndex(uint64_t placed) { return placed >> offsetBits; }

private:
  static constexpr unsigned offsetBits = 47;

  /// By address.
  std::vector<Array> arrays;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_ARRAYMAP_H
