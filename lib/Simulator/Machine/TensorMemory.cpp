//===- TensorMemory.cpp - The tensor memory of a CTA ----------------------===//

#include "Machine/TensorMemory.h"

#include "Machine/Cluster.h"

namespace quartile::sim {

static constexpr size_t cellCount =
    size_t(TensorMemory::laneCount) * TensorMemory::columnCount;
static constexpr size_t stripsPerColumn =
    TensorMemory::laneCount / TensorMemory::stripLanes;

TensorMemory::TensorMemory(const Cta &cta, Checks checks)
    : cta(cta), checks(checks), data(cellCount), poison(cellCount, ~0U),
      history(cellCount / stripLanes, Check::TensorMemoryRace, checks) {}

unsigned TensorMemory::allocate(unsigned columns, Site site) {
  if (columns < 32 || columns > columnCount || !std::has_single_bit(columns))
    fail(Check::TensorMemoryAllocation,
         "tensor memory comes in 32, 64, 128, 256 or 512 columns, not {0}",
         columns);
  if (!mayAllocate)
    failUnlessWaived(
        checks, Check::TensorMemoryPermit,
        "tensor memory is allocated after relinquish_alloc_permit");
  if (columns > lastSize)
    failUnlessWaived(
        checks, Check::TensorMemoryPermit,
        "{0} columns of tensor memory are allocated after a smaller "
        "allocation of {1}",
        columns, lastSize);

  // A GPU starts at 0, and kernels rely on it, but PTX does not promise it.
  bool startsAtTop = checks.has(Check::TensorMemoryBase);
  for (unsigned skipped = 0; skipped < columnCount; skipped += columns) {
    unsigned begin = startsAtTop ? columnCount - columns - skipped : skipped;
    unsigned end = begin + columns;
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
  fail(Check::TensorMemoryAllocation,
       "tensor memory is over-allocated: {0} more columns do not fit in {1}",
       columns, columnCount);
}

[[noreturn]] static void reportRace(const Cta &cta, size_t cell,
                                    const Race &race, Mode mode) {
  reportRace(cta.cluster,
             format("tensor memory lane {0}, column {1}",
                    cell % stripsPerColumn * TensorMemory::stripLanes,
                    cell / stripsPerColumn),
             race, mode);
}

/// A pipelined loop may end with a `tcgen05.cp` of scales for an MMA that it
/// then leaves out, so that nothing waits for the copy. Gluon's tutorial does.
static bool isUnusedCopy(const Cta &cta, const Race &race,
                         const Accessor &freeing) {
  const PastAccess &earlier = race.earlier;
  return race.check == Check::TensorMemoryRace &&
         freeing.clock->get(earlier.agent).issued >= earlier.time &&
         cta.cluster.grid.program.instructions[earlier.pc].opcode.starts_with(
             "tcgen05.cp");
}

void TensorMemory::free(uint32_t address, unsigned columns,
                        const Accessor &accessor) {
  auto entry = allocations.find(address);
  if (entry == allocations.end())
    checkBaseIsNotAssumed(address, columns);
  if (entry == allocations.end() || entry->second.columns != columns)
    fail(Check::TensorMemoryAllocation,
         "{0} columns of tensor memory at {1:x} are freed, which is not an "
         "allocation",
         columns, address);
  for (size_t strip = 0; strip < columns * stripsPerColumn; ++strip) {
    size_t cell = (address * stripsPerColumn) + strip;
    auto overwrite = [&](const Accessor &by) {
      return history.record(cell, AccessHistory::wholeCell, Mode::Write, by);
    };
    std::optional<Race> race = overwrite(accessor);
    if (race && isUnusedCopy(cta, *race, accessor)) {
      race->check = Check::LoadBeforeDealloc;
      if (!checks.has(race->check)) {
        // What came after the copy may still race.
        VectorClock clock = *accessor.clock;
        clock[race->earlier.agent].done = race->earlier.time;
        Accessor afterCopy = accessor;
        afterCopy.clock = &clock;
        afterCopy.tensorClock = nullptr;
        race = overwrite(afterCopy);
      }
    }
    if (race)
      reportRace(cta, cell, *race, Mode::Write);
    history.forget(cell);
  }
  allocations.erase(entry);
}

void TensorMemory::checkAllFreed() const {
  if (allocations.empty())
    return;
  const Allocation &leak = allocations.begin()->second;
  failUnlessWaived(
      checks, Check::TensorMemoryLeak,
      "{0} columns of tensor memory are leaked: the CTA exits without "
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

void TensorMemory::checkBaseIsNotAssumed(unsigned column,
                                         unsigned columns) const {
  uint64_t allocated = 0;
  for (const auto &[begin, allocation] : allocations)
    allocated += allocation.columns;
  if (allocated && uint64_t(column) + columns <= allocated)
    failUnlessWaived(
        checks, Check::TensorMemoryBase,
        "columns {0} to {1} of tensor memory are not an allocation: the kernel "
        "takes it to start at 0, but tcgen05.alloc gave column {2}",
        column, column + columns - 1, allocations.begin()->first);
}

TensorMemory::Cells TensorMemory::access(TensorAddress corner, unsigned lanes,
                                         unsigned columns, Mode mode,
                                         const Accessor &accessor) {
  if (corner.lane % stripLanes || corner.lane + lanes > laneCount)
    fail(Check::OutOfBounds,
         "{0} lanes of tensor memory from lane {1} are out of bounds or "
         "misaligned",
         lanes, corner.lane);
  if (!isAllocated(corner.column, columns)) {
    checkBaseIsNotAssumed(corner.column, columns);
    bool exists = corner.column + columns <= columnCount;
    failUnlessWaived(
        checks, exists ? Check::TensorMemoryUnallocated : Check::OutOfBounds,
        "out-of-bounds access to tensor memory: columns {0} to {1} of the CTA "
        "of rank {2} are not all allocated",
        corner.column, corner.column + columns - 1, cta.rank);
  }

  for (unsigned column = corner.column; column < corner.column + columns;
       ++column) {
    for (unsigned lane = corner.lane; lane < corner.lane + lanes;
         lane += stripLanes) {
      size_t cell = (column * stripsPerColumn) + (lane / stripLanes);
      if (auto race =
              history.record(cell, AccessHistory::wholeCell, mode, accessor))
        reportRace(cta, cell, *race, mode);
    }
  }
  size_t index = (size_t(corner.column) * laneCount) + corner.lane;
  return {&data[index], &poison[index]};
}

} // namespace quartile::sim
