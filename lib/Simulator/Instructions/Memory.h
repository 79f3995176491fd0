//===- Memory.h - Helpers for instructions that access memory ---*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_INSTRUCTIONS_MEMORY_H
#define QUARTILE_SIMULATOR_INSTRUCTIONS_MEMORY_H

#include "Instructions/Instructions.h"

#include <mutex>

namespace quartile::sim {

/// The registers of a scalar or vector access, as a run of bytes.
class Payload {
public:
  static constexpr unsigned maxBytes = 32;
  using Buffer = std::array<uint8_t, maxBytes>;

  Payload(std::vector<Reg> regs, Type type);

  unsigned getBytes() const { return pieces.size() * type.getBytes(); }
  void fromMemory(RegisterFile &regs, unsigned lane, Bytes bytes) const;
  /// Says whether there is any poison.
  bool toMemory(const RegisterFile &regs, unsigned lane, Buffer &data,
                Buffer &poison) const;

private:
  std::vector<Reg> pieces;
  Type type;
};

/// The memory semantics of a load, store or atomic operation.
class Ordering {
public:
  /// An `Update` returns the old value, and a `Reduce` does not.
  enum class Effect : uint8_t { Load, Store, Update, Reduce };

  /// Takes the modifiers. Without any, the access is weak unless `isAtomic`.
  Ordering(Decoder &decoder, bool isAtomic);

  bool isWeak() const { return weak; }

  /// Excludes the other host threads from a strong access to global memory.
  std::unique_lock<std::mutex> lock(Warp &warp, Space space) const;
  /// Comes before a strong access to elements of `type`. If races on global
  /// memory are looked for, it acquires, records the access and releases.
  void beforeAccess(Warp &warp, const Location &location, Effect effect,
                    Type type) const {
    if (warp.cluster.grid.history && location.isGlobal())
      synchronizeGrid(warp, location, effect, type);
  }
  /// Flags in shared memory order the accesses around them.
  void afterRead(Warp &warp, const Location &location) const;
  void afterWrite(Warp &warp, const Location &location) const;

private:
  void synchronizeGrid(Warp &warp, const Location &location, Effect effect,
                       Type type) const;

  Scope scope = Scope::Gpu;
  bool weak = false;
  bool acquires = false;
  bool releases = false;
};

/// The operation of `atom`, `red` and the reducing copies.
struct Reduction {
  enum Kind : uint8_t { Add, Min, Max, And, Or, Xor, Inc, Dec, Exch, Cas };

  static Kind takeKind(Decoder &decoder);
  /// Combines one element. `swap` is the last operand of `cas`.
  uint64_t apply(uint64_t old, uint64_t operand, uint64_t swap = 0) const;

  Kind kind;
  Type type;
};

/// What an arrival at a barrier publishes. Without `Check::RelaxedOrder` a
/// relaxed one publishes everything, as it does in practice.
VectorClock releaseTo(Warp &warp, bool isRelaxed);

Action decodeAsyncStore(Decoder &decoder);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_INSTRUCTIONS_MEMORY_H
