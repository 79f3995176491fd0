//===- Registers.h - The registers of a warp --------------------*- C++ -*-===//
//
// A slot holds 32 bits for each lane; wider registers take consecutive slots.
// Literals and special registers are slots too, so an instruction has one kind
// of operand.
//
// Every bit may be poison. Two masks per slot cover the common cases, a clean
// lane and a wholly poisoned one; only the others use a word of poison bits.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_REGISTERS_H
#define QUARTILE_SIMULATOR_MACHINE_REGISTERS_H

#include "Support/Fault.h"
#include "Support/Lanes.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

namespace quartile::sim {

struct Reg {
  uint32_t slot = 0;
  unsigned bits = 32;

  unsigned getSlotCount() const { return (bits + 31) / 32; }
  /// The `index`th piece of `pieceBits`, which is 32 or 64.
  Reg getPiece(unsigned index, unsigned pieceBits) const {
    return {slot + (index * pieceBits / 32), pieceBits};
  }
};

struct Predicate {
  Reg reg;
  bool negated = false;
};

/// What one lane holds in a register of at most 64 bits.
struct Value {
  uint64_t bits = 0;
  uint64_t poison = 0;
};

constexpr uint64_t allPoison = ~uint64_t(0);

template <typename T>
using Lanes = std::array<T, warpSize>;

class RegisterFile {
public:
  RegisterFile(unsigned slotCount, Checks checks);

  /// The lanes in which any bit is poison.
  LaneMask getPoisoned(Reg reg) const {
    return taints[reg.slot].any | taints[reg.slot + (reg.bits > 32)].any;
  }

  uint64_t getBits(Reg reg, unsigned lane) const {
    uint64_t bits = words[reg.slot][lane];
    if (reg.bits > 32)
      return bits | uint64_t(words[reg.slot + 1][lane]) << 32;
    return bits & lowBits(reg.bits);
  }

  Value get(Reg reg, unsigned lane) const {
    Value value{getBits(reg, lane)};
    if (hasLane(getPoisoned(reg), lane)) [[unlikely]]
      value.poison = getPoison(reg, lane);
    return value;
  }

  /// Reads a value that steers the machine, and so must not be poison.
  uint64_t getDefined(Reg reg, unsigned lane, const char *use) const {
    Value value = get(reg, lane);
    if (value.poison)
      reportPoison(checks, use);
    return value.bits;
  }

  /// Reads a value on which all of `lanes` must agree.
  uint64_t getUniform(Reg reg, LaneMask lanes, const char *use) const;

  /// Those of `lanes` in which `predicate` holds.
  LaneMask test(Predicate predicate, LaneMask lanes) const;

  void set(Reg reg, unsigned lane, Value value) {
    words[reg.slot][lane] = value.bits;
    if (reg.bits > 32)
      words[reg.slot + 1][lane] = value.bits >> 32;
    if (value.poison) [[unlikely]]
      setPoison(reg, lane, value.poison);
    else
      markClean(reg, laneBit(lane));
  }

  /// Gives all of `lanes` one clean value.
  void fill(Reg reg, LaneMask lanes, uint64_t bits);

  /// Reads the low bits of every lane, whether they are poison or not.
  template <typename T>
  Lanes<T> read(Reg reg) const {
    if constexpr (sizeof(T) == 4) {
      return std::bit_cast<Lanes<T>>(words[reg.slot]);
    } else {
      Lanes<T> result;
      // For a narrower register the high half is arbitrary.
      const Lanes<uint32_t> &high = words[reg.slot + (reg.bits > 32)];
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        uint64_t bits = words[reg.slot][lane];
        if constexpr (sizeof(T) == 8)
          result[lane] = std::bit_cast<T>(bits | uint64_t(high[lane]) << 32);
        else
          result[lane] = static_cast<T>(bits);
      }
      return result;
    }
  }

  /// Writes clean values to `lanes`.
  template <typename T>
  void write(Reg reg, LaneMask lanes, const Lanes<T> &values) {
    if constexpr (sizeof(T) == 4) {
      writeSlot(reg.slot, lanes, values.data());
    } else if constexpr (sizeof(T) == 8) {
      writeWide(reg, lanes, std::bit_cast<Lanes<uint64_t>>(values));
    } else {
      Lanes<uint32_t> widened;
      std::ranges::copy(values, widened.begin());
      writeSlot(reg.slot, lanes, widened.data());
    }
  }

  /// Copies between registers of one width, with the poison.
  void copy(Reg to, Reg from, LaneMask lanes);

  void setPoison(Reg reg, unsigned lane, uint64_t poison);

  /// Makes every bit of `lanes` poison.
  void markPoisoned(Reg reg, LaneMask lanes) {
    for (unsigned i = 0; i < reg.getSlotCount(); ++i) {
      taints[reg.slot + i].any |= lanes;
      taints[reg.slot + i].partial &= ~lanes;
    }
  }

private:
  struct Taint {
    LaneMask any = allLanes;
    /// Of the lanes in `any`, those that use `poisonBits`.
    LaneMask partial = 0;
  };

  void markClean(Reg reg, LaneMask lanes) {
    taints[reg.slot].any &= ~lanes;
    taints[reg.slot + (reg.bits > 32)].any &= ~lanes;
  }

  void writeSlot(uint32_t slot, LaneMask lanes, const void *values) {
    taints[slot].any &= ~lanes;
    if (lanes == allLanes)
      std::memcpy(words[slot].data(), values, sizeof(Lanes<uint32_t>));
    else
      blend(words[slot], lanes, values);
  }

  static void blend(Lanes<uint32_t> &into, LaneMask lanes, const void *values);
  void writeWide(Reg reg, LaneMask lanes, const Lanes<uint64_t> &values);
  uint64_t getPoison(Reg reg, unsigned lane) const;

  std::unique_ptr<Lanes<uint32_t>[]> words;
  std::unique_ptr<Lanes<uint32_t>[]> poisonBits;
  std::vector<Taint> taints;
  Checks checks;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_REGISTERS_H
