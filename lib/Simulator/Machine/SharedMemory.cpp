//===- SharedMemory.cpp - The shared memory of a CTA ----------------------===//

#include "Machine/SharedMemory.h"

#include "Machine/Cluster.h"

namespace quartile::sim {

SharedMemory::SharedMemory(const Cta &cta, unsigned size, Checks checks)
    : cta(cta), first(Program::sharedBase), data(size), poison(size, 0xFF),
      history((size + chunkBytes - 1) / chunkBytes, Check::SharedRace, checks) {
}

void SharedMemory::write(uint32_t offset, unsigned size, const uint8_t *newData,
                         const uint8_t *newPoison, const Accessor &accessor) {
  static constexpr std::array<uint8_t, chunkBytes> clean = {};
  if (!newPoison)
    newPoison = clean.data();

  // Warps that hold copies of a value often all store it.
  Bytes old = peek(offset, size);
  bool changesNothing = usesGenericProxy(accessor.engine);
  for (unsigned i = 0; changesNothing && i < size; ++i)
    changesNothing = old.poison[i] == newPoison[i] &&
                     !((old.data[i] ^ newData[i]) & ~newPoison[i]);

  access(offset, size, Mode::Write, accessor, changesNothing);
  std::memcpy(old.data, newData, size);
  std::memcpy(old.poison, newPoison, size);
}

void SharedMemory::checkQuiet(const VectorClock &clock) const {
  auto unordered = history.findUnordered(clock);
  if (!unordered)
    return;
  auto [cell, past] = *unordered;
  fail(getExitCheck(past.engine),
       "a CTA exits while {0} may still be in use\n"
       "  the access needs {1}\n  it was made by {2}",
       describe(cell * chunkBytes), describeCompletion(past.engine),
       cta.cluster.describe(past.getSite()));
}

std::string SharedMemory::describe(uint32_t offset) const {
  return format("shared address {0:x}", cta.getSharedAddress(offset));
}

void SharedMemory::reportOutOfBounds(uint32_t offset, unsigned size) const {
  fail(Check::OutOfBounds,
       "out-of-bounds access of {0} bytes at {1}: the CTA has offsets "
       "{2:x} to {3:x}",
       size, describe(offset), first, data.size());
}

void SharedMemory::report(uint32_t offset, const Race &race, Mode mode) const {
  reportRace(cta.cluster, describe(offset), race, mode);
}

} // namespace quartile::sim
