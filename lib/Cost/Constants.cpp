//===- Constants.cpp - The estimate's constants, fitted to an H100 --------===//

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
  };
  return fitted;
}
