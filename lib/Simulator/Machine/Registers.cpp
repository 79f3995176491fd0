//===- Registers.cpp - The registers of a warp ----------------------------===//

#include "Machine/Registers.h"

namespace quartile::sim {

/// A table lets loops over a mask vectorise without variable shifts.
static constexpr Lanes<LaneMask> laneBits = [] {
  Lanes<LaneMask> bits;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    bits[lane] = laneBit(lane);
  return bits;
}();

RegisterFile::RegisterFile(unsigned slotCount, Checks checks)
    : words(std::make_unique_for_overwrite<Lanes<uint32_t>[]>(slotCount)),
      poisonBits(std::make_unique_for_overwrite<Lanes<uint32_t>[]>(slotCount)),
      taints(slotCount), checks(checks) {
  // Poison that may be used must not show what the host's memory held.
  if (!checks.has(Check::Poison))
    std::fill_n(words.get(), slotCount, Lanes<uint32_t>());
}

uint64_t RegisterFile::getUniform(Reg reg, LaneMask lanes,
                                  const char *use) const {
  if (getPoisoned(reg) & lanes)
    reportPoison(checks, use);
  uint64_t first = getBits(reg, firstLane(lanes));
  for (unsigned lane : EachLane(lanes))
    if (getBits(reg, lane) != first)
      failUnlessWaived(
          checks, Check::UniformOperand,
          "threads disagree on {0}: lane {1} has {2:x}, lane {3} has {4:x}",
          use, firstLane(lanes), first, lane, getBits(reg, lane));
  return first;
}

LaneMask RegisterFile::test(Predicate predicate, LaneMask lanes) const {
  if (getPoisoned(predicate.reg) & lanes)
    reportPoison(checks, "a condition");
  const Lanes<uint32_t> &values = words[predicate.reg.slot];
  LaneMask holds = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    holds |= -(values[lane] & 1) & laneBits[lane];
  return lanes & (predicate.negated ? ~holds : holds);
}

void RegisterFile::blend(Lanes<uint32_t> &into, LaneMask lanes,
                         const void *values) {
  Lanes<uint32_t> fresh;
  std::memcpy(fresh.data(), values, sizeof(fresh));
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    uint32_t take = lanes & laneBits[lane] ? ~0U : 0U;
    into[lane] = (fresh[lane] & take) | (into[lane] & ~take);
  }
}

void RegisterFile::writeWide(Reg reg, LaneMask lanes,
                             const Lanes<uint64_t> &values) {
  Lanes<uint32_t> low;
  Lanes<uint32_t> high;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    low[lane] = values[lane];
    high[lane] = values[lane] >> 32;
  }
  writeSlot(reg.slot, lanes, low.data());
  if (reg.bits > 32)
    writeSlot(reg.slot + 1, lanes, high.data());
}

void RegisterFile::fill(Reg reg, LaneMask lanes, uint64_t bits) {
  Lanes<uint64_t> values;
  values.fill(bits);
  writeWide(reg, lanes, values);
}

void RegisterFile::copy(Reg to, Reg from, LaneMask lanes) {
  if (to.slot == from.slot)
    return;
  for (unsigned i = 0; i < to.getSlotCount(); ++i) {
    Taint source = taints[from.slot + i];
    Taint &target = taints[to.slot + i];
    writeSlot(to.slot + i, lanes, words[from.slot + i].data());
    target.any |= source.any & lanes;
    target.partial = (target.partial & ~lanes) | (source.partial & lanes);
    for (unsigned lane : EachLane(source.any & source.partial & lanes))
      poisonBits[to.slot + i][lane] = poisonBits[from.slot + i][lane];
  }
}

uint64_t RegisterFile::getPoison(Reg reg, unsigned lane) const {
  uint64_t poison = 0;
  for (unsigned i = 0; i < reg.getSlotCount(); ++i) {
    Taint taint = taints[reg.slot + i];
    if (!hasLane(taint.any, lane))
      continue;
    uint64_t word =
        hasLane(taint.partial, lane) ? poisonBits[reg.slot + i][lane] : ~0U;
    poison |= word << (32 * i);
  }
  return poison & lowBits(reg.bits);
}

void RegisterFile::setPoison(Reg reg, unsigned lane, uint64_t poison) {
  markClean(reg, laneBit(lane));
  poison &= lowBits(reg.bits);
  for (unsigned slot = reg.slot; poison; ++slot, poison >>= 32) {
    if (static_cast<uint32_t>(poison) == 0)
      continue;
    taints[slot].any |= laneBit(lane);
    taints[slot].partial |= laneBit(lane);
    poisonBits[slot][lane] = poison;
  }
}

} // namespace quartile::sim
