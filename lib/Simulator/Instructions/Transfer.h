//===- Transfer.h - The data of one bulk copy -------------------*- C++ -*-===//
//
// A bulk copy moves rows between global and shared memory. A plain copy is one
// row; a tensor copy has one for each row of its box.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_INSTRUCTIONS_TRANSFER_H
#define QUARTILE_SIMULATOR_INSTRUCTIONS_TRANSFER_H

#include "Instructions/Memory.h"
#include "quartile/Simulator/TensorMap.h"

namespace quartile::sim {

class Transfer {
public:
  using Coordinates = std::array<int32_t, TensorMap::maxRank>;

  Transfer(uint64_t address, uint32_t bytes);
  Transfer(const TensorMap &map, Coordinates corner);

  /// What the copy counts on an mbarrier.
  uint64_t getBytes() const { return uint64_t(rowCount) * rowBytes; }
  unsigned getSharedAlignment() const;
  bool startsLike(const Transfer &other) const {
    return address == other.address && corner == other.corner;
  }

  /// Counts the rows, as far as they lie inside the tensor.
  void countGlobal(Warp &warp, bool isWrite) const;
  void countShared(Meter &meter, bool isWrite) const {
    uint64_t bytes = getBytes() / chunkPayload * SharedMemory::chunkBytes;
    meter.countShared(bytes, isWrite);
    meter.counters.copiedBytes += isWrite ? bytes : 0;
  }

  void load(const GlobalMemory &memory, SharedLocation to,
            const Accessor &accessor) const;
  /// `writer` is the agent that the grid's history knows the writes by.
  void store(Grid &grid, SharedLocation from, const Accessor &accessor,
             AgentId writer, const std::optional<Reduction> &reduction) const;

private:
  /// The bytes `[begin, end)` of a row lie inside the tensor.
  struct Row {
    /// Of the row's first byte, whether inside or not.
    uint64_t address = 0;
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  Row getRow(uint32_t index) const;
  /// Where a row's `chunk`th 16 bytes of shared memory are.
  uint32_t getSharedOffset(uint32_t base, uint32_t row, uint32_t chunk) const;

  std::optional<TensorMap> map;
  Coordinates corner = {};
  uint64_t address;
  uint32_t rowCount = 1;
  uint32_t rowBytes;
  /// The bytes of data in 16 of shared memory.
  uint32_t chunkPayload = SharedMemory::chunkBytes;
  uint32_t pitch = 0;
};

/// Reads and verifies the tensor map at a generic address.
TensorMap readTensorMap(const GlobalMemory &memory, uint64_t address);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_INSTRUCTIONS_TRANSFER_H
