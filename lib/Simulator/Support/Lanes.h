//===- Lanes.h - Sets of the threads of a warp ------------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_SUPPORT_LANES_H
#define QUARTILE_SIMULATOR_SUPPORT_LANES_H

#include <bit>
#include <cstdint>

namespace quartile::sim {

constexpr unsigned warpSize = 32;

using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask(0);

constexpr LaneMask laneBit(unsigned lane) { return LaneMask(1) << lane; }
constexpr bool hasLane(LaneMask mask, unsigned lane) {
  return (mask >> lane) & 1;
}
constexpr unsigned firstLane(LaneMask mask) { return std::countr_zero(mask); }

/// The lanes of a mask, as a range.
class EachLane {
public:
  explicit EachLane(LaneMask mask) : rest(mask) {}

  EachLane begin() const { return *this; }
  static EachLane end() { return EachLane(0); }
  unsigned operator*() const { return firstLane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const EachLane &) const = default;

private:
  LaneMask rest;
};

/// A mask of the low `count` bits, for `count` up to 64.
constexpr uint64_t lowBits(unsigned count) {
  return count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
}

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_SUPPORT_LANES_H
