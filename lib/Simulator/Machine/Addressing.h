//===- Addressing.h - From addresses to memory ------------------*- C++ -*-===//
//
// Generic addresses are host addresses, apart from two windows that no host
// uses. The low 32 bits of an address in a window are the address in its space.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_ADDRESSING_H
#define QUARTILE_SIMULATOR_MACHINE_ADDRESSING_H

#include "Machine/Cluster.h"
#include "Syntax/Types.h"

namespace quartile::sim {

constexpr uint64_t sharedWindow = 0x7100'0000'0000'0000;
constexpr uint64_t localWindow = 0x7200'0000'0000'0000;

/// What turns an address in `space` into a generic one.
constexpr uint64_t getWindow(Space space) {
  if (space == Space::Shared || space == Space::SharedCluster)
    return sharedWindow;
  return space == Space::Local ? localWindow : 0;
}

/// One of `Global`, `Local` and `SharedCluster`.
constexpr Space classifyGeneric(uint64_t address) {
  uint64_t window = address & ~lowBits(32);
  if (window == sharedWindow)
    return Space::SharedCluster;
  return window == localWindow ? Space::Local : Space::Global;
}

/// An operand such as `[%r1 + 16]`.
struct Address {
  Space space = Space::Generic;
  Reg base;
  uint64_t offset = 0;

  uint64_t evaluate(const Warp &warp, unsigned lane) const {
    return warp.regs.getDefined(base, lane, "an address") + offset;
  }
};

/// `alignment` is a power of two.
void checkAlignment(uint64_t address, unsigned alignment);

struct SharedLocation {
  Cta *cta = nullptr;
  uint32_t offset = 0;

  MBarrier &getMBarrier() const { return cta->getMBarrier(offset); }
};

/// Finds the shared memory that `lane` names, which must be aligned.
SharedLocation locateShared(Warp &warp, const Address &address, unsigned lane,
                            unsigned alignment);

/// In a profiled launch, counts an access of `size` bytes by each of `lanes`.
void countAccess(Warp &warp, LaneMask lanes, const Address &address,
                 unsigned size, bool isWrite);

/// A place in any space, as one lane sees it.
class Location {
public:
  /// The place that `lane` names for an access of `size` bytes, which must be
  /// aligned to its size.
  Location(Warp &warp, unsigned lane, Space space, uint64_t address,
           unsigned size);
  Location(Warp &warp, unsigned lane, const Address &address, unsigned size)
      : Location(warp, lane, address.space, address.evaluate(warp, lane),
                 size) {}

  /// Checks and records the access. An atomic one to global memory is left to
  /// `Ordering` to record.
  Bytes access(Mode mode) const;
  /// `poison` is null if there is none.
  void write(const uint8_t *data, const uint8_t *poison,
             Mode mode = Mode::Write) const;

  uint64_t getAddress() const { return address; }
  unsigned getSize() const { return size; }
  bool isGlobal() const { return !cta && !isLocal; }
  /// The owner, if this is shared memory.
  Cta *getCta() const { return cta; }

private:
  Warp &warp;
  Cta *cta = nullptr;
  /// An offset, in shared and local memory.
  uint64_t address;
  unsigned size;
  uint8_t lane;
  bool isLocal = false;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_ADDRESSING_H
