//===- Estimate.h - How long a tiled product takes --------------*- C++ -*-===//
//
// Predictions, never measurements. The constants are fitted to Hopper, and to
// the simulator's clock for Blackwell, by the method in
// docs/reference/performance.md.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_COST_ESTIMATE_H
#define QUARTILE_COST_ESTIMATE_H

#include "quartile/Cost/DotRules.h"

#include <vector>

namespace quartile::cost {

/// `copies` results of the same size.
struct Extent {
  int64_t copies;
  Sides sides;
};

/// Products `a @ b.T` that one launch computes. Each `b` has an accumulator.
struct Product {
  std::vector<Extent> extents;
  int64_t depth;
  /// Of an element of `a`, then of each `b`. Fewer than 16 come with scales.
  std::vector<unsigned> bits;
  /// Whether those are one for 32 elements, and not one for 16.
  bool hasMxScales = false;
  /// Whether they apply to the sum over each block, which then has an
  /// accumulator of its own.
  bool hasPartialSums = false;
  /// Whether the compiler can tell that CTAs which share a tile write apart.
  bool allowsClusters = true;
  /// Unless it is 0, sums are ordered, and K is split this many ways.
  unsigned orderedSplits = 0;
  /// Whether the narrowest operand lies in the order that threads decode.
  bool isPacked = false;
  /// Whether it is decoded to FP8, and the other is FP8 without block scales.
  bool multipliesFp8 = false;
};

/// A program's tile, and the options that it is launched with.
struct Schedule {
  Sides sides;
  int64_t depth;
  unsigned parts = 1;
  unsigned splits = 1;
  bool isPersistent = false;
  unsigned residents = 1;
  /// Unless it is 0, the compute role has this many.
  unsigned warps = 0;
};

/// What the published rates do not say. Cycles are those of one SM.
struct Constants {
  /// Cycles of the threads for an element that an MMA takes from registers, and
  /// more for one with MX scales or in its stored order.
  double registerCycles;
  double mxRegisterCycles;
  double unpermutedCycles;
  /// The factor on those if no second warpgroup fills the waits.
  double loneSlowdown;
  /// Cycles to write an element to shared memory for the MMA.
  double copyCycles;
  double stagingCycles;
  double mxStagingCycles;
  /// Cycles to add a partial sum, and to wait for a block's.
  double partialSumCycles;
  double partialWaitCycles;
  /// Cycles that decoding threads lose at each step of the K loop.
  double stepCycles;

  double dramSlowdown;
  /// The part of the larger operand that DRAM gives again, each time that its
  /// readers double.
  double dramRereads;
  double l2OverDram;
  double fetchBytesPerCycle;
  /// Cycles for TMA to fill 128 bytes of a 16-bit row that the array lacks.
  double missingRowCycles;
  /// CTAs that share loads wait for each other.
  double multicastSlowdown;

  /// Times that overlap combine as a norm with these exponents: 1 would add
  /// them, and a large one would take the longest.
  double threadOverlap;
  double unitOverlap;

  double launchMicroseconds;
  double relaunchMicroseconds;
  double clusterMicroseconds;
  double storeBytesPerCycle;
  double exchangeBytesPerCycle;

  //===--- Mixed products, of which threads decode only one side ----------===//

  /// Cycles of the threads to decode an element: packed, packed to FP8, with K
  /// permuted, and in the stored order.
  double packedCycles;
  double packedFp8Cycles;
  double permutedCycles;
  double storedCycles;
  /// Cycles that each step of the K loop takes from a warpgroup.
  double groupStepCycles;
  /// What an SM with one decoding warpgroup loses. More of them divide it.
  double exposedWaits;
  /// Cycles to copy or decode an element of the other factor for the MMA.
  double restagingCycles;
  /// An MMA's time, over that at the clock which the rated figure implies.
  double tensorTime;
  /// The factors on a loop whose ring has only the least slots, and on one
  /// whose sums leave no registers to decode ahead.
  double shallowSlowdown;
  double crowdedSlowdown;
  /// These are like their namesakes above.
  double mixedDramSlowdown;
  double mixedFetchBytesPerCycle;
  double mixedMissingRowCycles;
  double mixedThreadOverlap;
  double mixedUnitOverlap;
  /// Cycles that the load warp needs for a step, however little it loads.
  double loadStepCycles;
  /// The first step waits for its loads, which all SMs make at once.
  double firstStepBytesPerCycle;
  /// To start and end a launch whose CTAs have their SMs alone, or share them,
  /// and to start a further wave of CTAs.
  double aloneMicroseconds;
  double sharingMicroseconds;
  double waveMicroseconds;
  /// For each program, for a cluster, and for each further split.
  double programMicroseconds;
  double exchangeMicroseconds;
  double splitMicroseconds;
  /// The rates at which sums are added up and stored.
  double splitBytesPerCycle;
  double teamBytesPerCycle;
  double threadStoreBytesPerCycle;
  double asyncStoreBytesPerCycle;

  //===--- MMAs that one thread issues, fitted to the simulator's clock ---===//

  /// An MMA's time, over that at the clock which the rated figure implies.
  double issuedTensorTime;
  /// Cycles that an atom of scales takes from the tensor core.
  double scaleCopyCycles;
  /// Cycles of the threads to decode an element into tensor memory or into
  /// shared memory, and to hand on a slot of either.
  double tensorDecodeCycles;
  double issuedStagingCycles;
  double slotCycles;
  /// Cycles to add a partial sum, and to wait for a block's.
  double issuedPartialSumCycles;
  double issuedPartialWaitCycles;
  /// What an SM receives, multicast included.
  double portBytesPerCycle;
  /// For each row of a box that lies outside its array.
  double issuedMissingRowCycles;
  /// From the release of a slot until it is full again.
  double roundTripCycles;
  double leastStepCycles;
  double issuedL2OverDram;
  double issuedDramSlowdown;
  double issuedOverlap;
  /// For the launch, for each further wave of CTAs, and for a cluster.
  double issuedLaunchMicroseconds;
  double issuedWaveMicroseconds;
  double issuedClusterMicroseconds;
  /// The rate at which splits exchange their sums.
  double issuedExchangeBytesPerCycle;
  /// The rate at which an epilogue reads sums and stores them.
  double drainBytesPerCycle;
  /// Cycles that the tensor core waits between programs whose accumulators
  /// overlap.
  double handOverCycles;

  static const Constants &getFitted();
};

/// The time of one launch on `multiprocessors` SMs of `target`.
double estimateMicroseconds(const Target &target, unsigned multiprocessors,
                            const Product &product, const Schedule &schedule,
                            const Constants &constants);

/// The splits for weights of this shape, whatever rows they meet.
unsigned countOrderedSplits(int64_t columns, int64_t depth,
                            unsigned multiprocessors);

/// The schedules that suit tiles of these sides, the fastest first.
std::vector<Schedule> rankSchedules(const Target &target,
                                    unsigned multiprocessors,
                                    const Product &product,
                                    llvm::ArrayRef<Sides> tiles);

} // namespace quartile::cost

#endif // QUARTILE_COST_ESTIMATE_H
