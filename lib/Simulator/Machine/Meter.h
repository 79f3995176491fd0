//===- Meter.h - Count the work of a CTA ------------------------*- C++ -*-===//
//
// A CTA has a meter only in a launch that is profiled, so others pay nothing.
// Addresses of global memory are those that `ArrayMap` places.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_METER_H
#define QUARTILE_SIMULATOR_MACHINE_METER_H

#include "Machine/Registers.h"
#include "quartile/Simulator/Profile.h"

#include "llvm/ADT/DenseMap.h"

namespace quartile::sim {

/// Global memory moves in aligned sectors of this size.
constexpr unsigned sectorBytes = 32;

class SectorSet {
public:
  /// Adds the sectors `first` to `last`, both included.
  void insert(uint64_t first, uint64_t last);
  void insert(const SectorSet &other);
  /// Of the sectors that meet the addresses `[begin, end)`.
  uint64_t getBytes(uint64_t begin = 0, uint64_t end = UINT64_MAX) const;

private:
  /// A bit for each sector. Arrays may be far apart, or mostly untouched.
  llvm::DenseMap<uint64_t, uint64_t> words;
};

class Meter {
public:
  /// Counts a run of bytes that a bulk copy moves.
  void countGlobal(uint64_t address, uint64_t size, bool isWrite);
  /// Counts the aligned accesses of one instruction, none wider than a sector.
  void countGlobal(const Lanes<uint64_t> &addresses, LaneMask lanes,
                   bool isWrite);

  /// Counts what a copy or an MMA moves, which has no bank conflicts.
  void countShared(uint64_t bytes, bool isWrite);
  /// Counts the aligned accesses of `size` bytes of the instruction at `pc`.
  /// Returns their wavefronts.
  unsigned countShared(const Lanes<uint64_t> &addresses, LaneMask lanes,
                       unsigned size, bool isWrite, unsigned pc);

  /// Counts this CTA's `m` rows of an MMA, and the instruction if `isIssuer`.
  /// `fullDepth`, the elements in 32 bytes of an operand, gives the kind.
  void countMma(unsigned m, unsigned n, unsigned k, unsigned fullDepth,
                bool isIssuer = true);

  Counters counters;
  SectorSet readSectors;
  SectorSet writtenSectors;
  llvm::DenseMap<unsigned, uint64_t> conflictsByPc;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_METER_H
