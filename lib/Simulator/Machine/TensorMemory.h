//===- TensorMemory.h - The tensor memory of a CTA --------------*- C++ -*-===//
//
// 128 lanes of 512 columns of 32 bits, stored column by column: tcgen05.ld then
// copies a run of lanes, and an MMA updates strips of 16.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_TENSORMEMORY_H
#define QUARTILE_SIMULATOR_MACHINE_TENSORMEMORY_H

#include "Machine/AccessHistory.h"

#include <map>

namespace quartile::sim {

class Cta;

struct TensorAddress {
  unsigned lane = 0;
  unsigned column = 0;

  static TensorAddress decode(uint32_t address) {
    return {address >> 16, address & 0xFFFF};
  }
};

class TensorMemory {
public:
  static constexpr unsigned laneCount = 128;
  static constexpr unsigned columnCount = 512;
  static constexpr unsigned stripLanes = AccessHistory::cellUnits;

  /// A corner of a block of cells; the next column is `laneCount` further on.
  struct Cells {
    uint32_t *data;
    uint32_t *poison;
  };

  TensorMemory(const Cta &cta, Checks checks);

  /// Returns the first column.
  unsigned allocate(unsigned columns, Site site);
  void free(uint32_t address, unsigned columns, const Accessor &accessor);
  void relinquishPermit() { mayAllocate = false; }
  bool isEmpty() const { return allocations.empty(); }
  void checkAllFreed() const;

  /// Accesses a block. Its lanes are whole strips.
  Cells access(TensorAddress corner, unsigned lanes, unsigned columns,
               Mode mode, const Accessor &accessor);

private:
  struct Allocation {
    unsigned columns;
    Site site;
  };

  bool isAllocated(unsigned column, unsigned columns) const;
  /// Reports columns that would be allocated if allocations started at 0.
  void checkBaseIsNotAssumed(unsigned column, unsigned columns) const;

  const Cta &cta;
  Checks checks;
  std::vector<uint32_t> data;
  std::vector<uint32_t> poison;
  AccessHistory history;
  /// By first column.
  std::map<unsigned, Allocation> allocations;
  unsigned lastSize = columnCount;
  bool mayAllocate = true;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_TENSORMEMORY_H
