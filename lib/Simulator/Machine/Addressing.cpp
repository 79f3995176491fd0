//===- Addressing.cpp - From addresses to memory --------------------------===//

#include "Machine/Addressing.h"

namespace quartile::sim {

static SharedLocation resolveShared(Warp &warp, Space space, uint32_t address) {
  unsigned rank = address >> SharedMemory::rankShift;
  uint32_t offset = address & SharedMemory::offsetMask;
  if (rank == warp.cta.rank)
    return {&warp.cta, offset};
  if (space == Space::Shared)
    fail(Check::OutOfBounds,
         "out-of-bounds access at shared address {0:x}, which is not in this "
         "CTA; another CTA's memory needs .shared::cluster",
         address);
  Cta &cta = warp.reachCta(rank);
  if (cta.hasExited())
    failUnlessWaived(warp.cluster.checks, Check::CtaExited,
                     "{0} belongs to a CTA that has exited",
                     cta.shared.describe(offset));
  return {&cta, offset};
}

/// Tells global memory from the parameters and constants that lie among it.
static bool isArray(const Warp &warp, Space space, uint64_t address) {
  return space == Space::Global && !warp.cluster.grid.isParameter(address);
}

void checkAlignment(uint64_t address, unsigned alignment) {
  if (address & (alignment - 1))
    fail(Check::Misaligned,
         "misaligned address {0:x}: it must be a multiple of {1}", address,
         alignment);
}

SharedLocation locateShared(Warp &warp, const Address &address, unsigned lane,
                            unsigned alignment) {
  uint64_t value = address.evaluate(warp, lane);
  checkAlignment(value, alignment);
  if (address.space == Space::Generic &&
      classifyGeneric(value) != Space::SharedCluster)
    fail(Check::OutOfBounds,
         "the generic address {0:x} is not in shared memory", value);
  return resolveShared(warp, address.space, value);
}

void countAccess(Warp &warp, LaneMask lanes, const Address &address,
                 unsigned size, bool isWrite) {
  Meter *meter = warp.cta.meter.get();
  if (!meter)
    return;
  Lanes<uint64_t> addresses;
  LaneMask global = 0;
  LaneMask shared = 0;
  uint32_t remoteBytes = 0;
  for (unsigned lane : EachLane(lanes)) {
    uint64_t value = addresses[lane] = address.evaluate(warp, lane);
    Space space = address.space == Space::Generic ? classifyGeneric(value)
                                                  : address.space;
    if (getWindow(space) == sharedWindow) {
      shared |= laneBit(lane);
    } else if (isArray(warp, space, value)) {
      global |= laneBit(lane);
      addresses[lane] = warp.cluster.grid.arrayMap.place(value);
    }
    if (space == Space::SharedCluster &&
        uint32_t(value) >> SharedMemory::rankShift != warp.cta.rank)
      remoteBytes += size;
  }
  if (global)
    meter->countGlobal(addresses, global, isWrite);
  if (global && warp.recorder)
    warp.recorder->noteGlobal(warp.getSite(), addresses, global, isWrite);
  if (shared)
    warp.record(Event::Kind::Shared, remoteBytes,
                meter->countShared(addresses, shared, size, isWrite,
                                   warp.getSite().pc));
}

Location::Location(Warp &warp, unsigned lane, Space space, uint64_t given,
                   unsigned size)
    : warp(warp), address(given), size(size), lane(lane) {
  checkAlignment(given, size);
  if (space == Space::Generic)
    space = classifyGeneric(given);
  unsigned localBytes = warp.cluster.grid.program.localBytes;
  // The parameters of a call are in local memory, those of a kernel are not.
  if (space == Space::Param && given < localBytes)
    space = Space::Local;

  if (space == Space::Shared || space == Space::SharedCluster) {
    SharedLocation shared = resolveShared(warp, space, given);
    cta = shared.cta;
    address = shared.offset;
  } else if (space == Space::Local) {
    uint64_t offset = given & lowBits(32);
    if (offset + size > localBytes)
      fail(Check::OutOfBounds,
           "out-of-bounds access of {0} bytes at local address {1:x}: a thread "
           "has {2} bytes",
           size, offset, localBytes);
    isLocal = true;
    address = (uint64_t(lane) * localBytes) + offset;
  } else if (warp.cluster.earlierGridsAgent && isArray(warp, space, given)) {
    warp.checkEarlierGridsEnded();
  }
  if (cta && size > SharedMemory::chunkBytes)
    fail(Check::Operand,
         "shared memory takes at most 16 bytes in one access, not {0}", size);
}

Bytes Location::access(Mode mode) const {
  if (cta)
    return cta->shared.access(address, size, mode, warp.getAccessor(lane));
  if (isLocal)
    return {&warp.local[address], &warp.localPoison[address]};
  Grid &grid = warp.cluster.grid;
  const Buffer &buffer = grid.memory.find(address, size, isWrite(mode));
  if (grid.history && mode == Mode::Read && !grid.isParameter(address))
    grid.history->record(warp.cluster, warp.getAccessor(), {mode}, address,
                         size);
  return {GlobalMemory::getBytes(address),
          buffer.poison ? buffer.poison + (address - buffer.address) : nullptr};
}

void Location::write(const uint8_t *data, const uint8_t *poison,
                     Mode mode) const {
  if (cta && mode == Mode::Write)
    return cta->shared.write(address, size, data, poison,
                             warp.getAccessor(lane));
  Bytes bytes = access(mode);
  if (poison && !bytes.poison)
    reportPoison(warp.cluster.checks,
                 format("global memory at {0:x}", address));
  if (GlobalHistory *history = warp.cluster.grid.history.get();
      history && mode == Mode::Write && isGlobal())
    history->record(warp.cluster, warp.getAccessor(), {mode}, address, size,
                    data);
  std::memcpy(bytes.data, data, size);
  if (!bytes.poison)
    return;
  if (poison)
    std::memcpy(bytes.poison, poison, size);
  else
    std::memset(bytes.poison, 0, size);
}

} // namespace quartile::sim
