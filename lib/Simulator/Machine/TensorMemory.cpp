//===- TensorMemory.cpp - The tensor memory of a CTA ----------------------===//

#include "Machine/TensorMemory.h"

#include "Machine/Cluster.h"

namespace quartile::sim {

static constexpr size_t cellCount =
    size_t(TensorMemory::laneCount) * TensorMemory::columnCount;
static constexpr size_t stripsPerColumn =
    TensorMemory::laneCount / TensorMemory::stripLanes;

TensorMemory::TensorMemory(const Cta &cta, bool strict)
    : cta(cta), data(cellCount), poison(cellCount),
      history(cellCount / stripLanes, strict) {}

unsigned TensorMemory::allocate(unsigned columns, Site site) {
  if (columns < 32 || columns > columnCount || !std::has_single_bit(columns))
    fail("tensor memory comes in 32, 64, 128, 256 or 512 columns, not {0}",
         columns);
  if (!mayAllocate)
    fail("tensor memory is allocated after relinquish_alloc_permit");
  if (columns > lastSize)
    fail("{0} columns of tensor memory are allocated after a smaller "
         "allocation of {1}",
         columns, lastSize);

  // Search from the top, so that code that assumes an address of 0 fails.
  for (unsigned end = columnCount; end; end -= columns) {
    unsigned begin = end - columns;
    bool isTaken = llvm::any_of(allocations, [&](const auto &entry) {
      return entry.first < end && begin < entry.first + entry.second.columns;
    });
    if (isTaken)
      continue;
    allocations[begin] = {columns, site};
    lastSize = columns;
    std::fill_n(&poison[size_t(begin) * laneCount], columns * laneCount, ~0U);
    return begin;
  }
  fail("tensor memory is over-allocated: {0} more columns do not fit in {1}",
       columns, columnCount);
}

void TensorMemory::free(uint32_t address, unsigned columns,
                        const Accessor &accessor) {
  auto entry = allocations.find(address);
  if (entry == allocations.end() || entry->second.columns != columns)
    fail("{0} columns of tensor memory at {1:x} are freed, which is not an "
         "allocation",
         columns, address);
  access({0, address}, laneCount, columns, Mode::Write, accessor);
  for (size_t strip = 0; strip < columns * stripsPerColumn; ++strip)
    history.forget((address * stripsPerColumn) + strip);
  allocations.erase(entry);
}

void TensorMemory::checkAllFreed() const {
  if (allocations.empty())
    return;
  const Allocation &leak = allocations.begin()->second;
  fail("{0} columns of tensor memory are leaked: the CTA exits without "
       "tcgen05.dealloc\n  they were allocated by {1}",
       leak.columns, cta.cluster.describe(leak.site));
}

bool TensorMemory::isAllocated(unsigned column, unsigned columns) const {
  unsigned end = column + columns;
  for (const auto &[begin, allocation] : allocations)
    if (begin <= column)
      column = std::max(column, begin + allocation.columns);
  return column >= end;
}

TensorMemory::Cells TensorMemory::access(TensorAddress corner, unsigned lanes,
                                         unsigned columns, Mode mode,
                                         const Accessor &accessor) {
  if (corner.lane % stripLanes || corner.lane + lanes > laneCount)
    fail("{0} lanes of tensor memory from lane {1} are out of bounds or "
         "misaligned",
         lanes, corner.lane);
  if (!isAllocated(corner.column, columns))
    fail("out-of-bounds access to tensor memory: columns {0} to {1} of the CTA "
         "of rank {2} are not all allocated",
         corner.column, corner.column + columns - 1, cta.rank);

  for (unsigned column = corner.column; column < corner.column + columns;
       ++column) {
    for (unsigned lane = corner.lane; lane < corner.lane + lanes;
         lane += stripLanes) {
      size_t cell = (column * stripsPerColumn) + (lane / stripLanes);
      if (auto race =
              history.record(cell, AccessHistory::wholeCell, mode, accessor))
        reportRace(cta.cluster,
                   format("tensor memory lane {0}, column {1}", lane, column),
                   *race, mode);
    }
  }
  size_t index = (size_t(corner.column) * laneCount) + corner.lane;
  return {&data[index], &poison[index]};
}

} // namespace quartile::sim
