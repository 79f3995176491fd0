//===- Constants.cpp - The estimate's constants, fitted to Hopper ---------===//

#include "quartile/Cost/Estimate.h"

using namespace quartile::cost;

const Constants &Constants::getFitted() {
  // As python/benchmarks/fit_cost.py prints them.
  static constexpr Constants fitted = {
      .registerCycles = 0.0307,
      .mxRegisterCycles = 0.0115,
      .unpermutedCycles = 0.0302,
      .loneSlowdown = 1.1,
      .copyCycles = 0.033,
      .stagingCycles = 0.0399,
      .mxStagingCycles = 0.0765,
      .partialSumCycles = 0.0141,
      .partialWaitCycles = 171,
      .stepCycles = 79.9,
      .dramSlowdown = 1.1,
      .dramRereads = 0.127,
      .l2OverDram = 3.38,
      .fetchBytesPerCycle = 103,
      .missingRowCycles = 9.68,
      .multicastSlowdown = 1.05,
      .threadOverlap = 2.1,
      .unitOverlap = 3.63,
      .launchMicroseconds = 2.38,
      .relaunchMicroseconds = 1.79,
      .clusterMicroseconds = 0.654,
      .storeBytesPerCycle = 17.6,
      .exchangeBytesPerCycle = 12.6,
      .packedCycles = 0.0197,
      .packedFp8Cycles = 0.0196,
      .permutedCycles = 0.0225,
      .storedCycles = 0.0405,
      .groupStepCycles = 56,
      .exposedWaits = 0.845,
      .restagingCycles = 0.0188,
      .tensorTime = 0.821,
      .shallowSlowdown = 1.03,
      .crowdedSlowdown = 1.13,
      .mixedDramSlowdown = 1.02,
      .mixedFetchBytesPerCycle = 76.3,
      .mixedMissingRowCycles = 2.87,
      .mixedThreadOverlap = 1.46,
      .mixedUnitOverlap = 5.11,
      .loadStepCycles = 232,
      .firstStepBytesPerCycle = 55.7,
      .aloneMicroseconds = 1.98,
      .sharingMicroseconds = 1.76,
      .waveMicroseconds = 0.934,
      .programMicroseconds = 0.373,
      .exchangeMicroseconds = 0.488,
      .splitMicroseconds = 0.101,
      .splitBytesPerCycle = 13.8,
      .teamBytesPerCycle = 42.7,
      .threadStoreBytesPerCycle = 14.9,
      .asyncStoreBytesPerCycle = 14.9,
  };
  return fitted;
}
