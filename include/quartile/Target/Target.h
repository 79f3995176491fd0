//===- Target.h - What differs between GPUs ---------------------*- C++ -*-===//

#ifndef QUARTILE_TARGET_TARGET_H
#define QUARTILE_TARGET_TARGET_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace quartile {

/// The most shared memory through which the warps of one role exchange values.
inline constexpr uint32_t maxScratchBytes = 16384;

/// How a GPU's tensor cores are driven.
enum class MmaFamily : uint8_t {
  /// By a warpgroup, into its registers.
  Wgmma,
  /// By one thread, into tensor memory.
  Tcgen05,
  /// By a warp, from its registers and into them.
  MmaSync,
};

/// What a GPU's tensor cores can do.
struct MmaTraits {
  /// Only the code that writes the instructions asks for this. The rest of the
  /// compiler goes by the fields below.
  MmaFamily family;
  llvm::StringRef instruction;

  /// The least M and N of an MMA that the compiler emits.
  unsigned leastRows;
  unsigned leastColumns;
  /// The narrowest element that an MMA reads with M or N contiguous. Wider
  /// than 16 bits is never allowed.
  unsigned leastTransposableBits;

  bool hasFp8 = true;
  bool hasInt8 = true;
  bool hasFloat64 = false;
  /// Whether an MMA of f64 can be 16x8x16, and not only 8x8x4.
  bool hasLargeFloat64 = false;
  bool hasBlockScales = false;
  /// Whether FP4 that meets FP8 must be padded to a byte for each value.
  bool padsFp4 = false;
  /// Whether an MMA of FP4 can take half as much again of K in the same time.
  bool hasDeepFp4 = false;
  /// Whether an MMA of FP8 sums in fewer bits than f32 has.
  bool hasShortFp8Sums = false;
  /// Whether the left factor may stay in the registers of those who decode it.
  bool takesLhsFromRegisters = false;
  /// Whether they may write it to tensor memory instead.
  bool takesLhsFromTensorMemory = false;
  /// Whether both factors must be in registers, so that each warp reads and
  /// decodes all that it multiplies.
  bool needsFactorsInRegisters = false;
  /// Whether two CTAs can run one MMA, each with half of the right factor.
  bool hasPairs = false;
  /// Whether one thread starts an MMA, and the tensor core tells a barrier when
  /// it has finished. Otherwise every warp takes part, and waits for the end.
  bool hasOneIssuer = false;

  bool canTranspose(unsigned elementBits) const {
    return elementBits >= leastTransposableBits && elementBits <= 16;
  }
};

/// The peak rates of one GPU. docs/guides/simulator.md gives the source of
/// each.
struct Rates {
  llvm::StringRef gpu;
  unsigned multiprocessors;
  double dramBytesPerSecond;
  double f16FlopsPerSecond;

  /// These are of one SM.
  unsigned f16FlopsPerCycle;
  /// GeForce halves the rate of 16-bit MMAs, but not that of scaled ones.
  unsigned scaledSpeedup = 1;
  unsigned sharedBytesPerCycle = 128;
  /// This is why a few SMs cannot use all of DRAM's bandwidth.
  unsigned globalBytesPerCycle = 64;

  /// The clock that the rated figure implies.
  double getCyclesPerSecond() const {
    return f16FlopsPerSecond / (multiprocessors * f16FlopsPerCycle);
  }

  /// An MMA takes as many bits of K in a cycle, whatever its elements.
  double getFlopsPerCycle(unsigned elementBits) const {
    return f16FlopsPerCycle * 16.0 / elementBits *
           (elementBits < 16 ? scaledSpeedup : 1);
  }
};

/// Passes ask for these properties and never for a GPU's name.
struct Target {
  /// The name that PTX and LLVM use, such as "sm_100a".
  llvm::StringRef name;
  /// LLVM's feature for the PTX version.
  llvm::StringRef ptxFeature;

  MmaTraits mma;
  /// Whether `cvt` knows e2m1 and ue8m0, and whether it knows e4m3 and e5m2.
  bool hasFp4Conversions = false;
  bool hasFp8Conversions = true;
  /// Whether `cvt` can round to those by random bits.
  bool hasRandomRounding = false;
  bool hasMatrixStores = true;
  /// The most that one thread loads from global memory at a time.
  unsigned loadBytes = 16;
  /// Whether `min` and `max` can ignore the signs of their operands.
  bool hasSignlessExtremes = true;
  /// Whether atomics add bf16, and several words at once.
  bool hasWideAtomics = true;
  /// Whether warps can sleep on a barrier in memory, and trade registers.
  /// Otherwise every warp both loads and multiplies.
  bool hasRoles = true;
  bool hasTma = true;
  bool hasMulticast = true;
  /// Whether a kernel can start before the one in front of it has ended.
  bool hasDependentLaunch = true;
  /// Whether a cluster can take over one that has not started.
  bool hasLaunchControl = false;

  /// Of the GPU that stands for the target.
  Rates rates;

  unsigned ctasPerCluster = 8;
  unsigned ctasPerSm = 32;
  unsigned tensorMemoryColumns = 0;
  unsigned sharedBytes = 232448;
  unsigned registersPerCta = 65536;
  unsigned registersPerThread = 255;
  unsigned threadsPerCta = 1024;

  bool hasClusters() const { return ctasPerCluster > 1; }

  /// The shared memory of each CTA, if `residents` of them share an SM.
  unsigned getSharedBytes(unsigned residents) const;

  /// The most registers that each of an SM's `threads` can start with.
  unsigned getRegistersPerThread(unsigned threads) const;

  /// The same GPU, with its tensor cores driven by `mma.sync`, as all can be.
  const Target &withMmaSync() const;

  static llvm::ArrayRef<Target> getAll();
  /// Null if there is no such target.
  static const Target *lookup(llvm::StringRef name);
};

} // namespace quartile

#endif // QUARTILE_TARGET_TARGET_H
