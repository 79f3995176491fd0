//===- Estimate.cpp - How long a tiled product takes ----------------------===//
//
// In the K loop the tensor cores, the decoding threads, each SM's loads, L2 and
// DRAM work at once, and hide each other in part. Launches, stores and the
// exchange of split sums come on top.
//
//===----------------------------------------------------------------------===//

#include "Issued.h"
#include "Mixed.h"
#include "Share.h"
#include "Warps.h"

#include "quartile/Cost/GridRules.h"
#include "quartile/Cost/Roofline.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace quartile;
using namespace quartile::cost;

namespace {

class Estimator : Estimation {
public:
  Estimator(const Target &target, unsigned multiprocessors,
            const Product &product, const Schedule &schedule,
            const Constants &constants)
      : Estimation(target, product, schedule, constants),
        size(schedule.parts * schedule.splits),
        tiles(countTiles(product, schedule.sides)),
        waves(std::ceil(tiles /
                        std::max(countClusters(size, multiprocessors), 1u))) {}

  double getLoopMicroseconds() const;
  double getFixedMicroseconds() const;

private:
  /// These are of one CTA, for an element of K.
  double countThreadCycles() const;
  double countFetchCycles() const;

  /// Of a cluster.
  unsigned size;
  double tiles;
  double waves;
};
} // namespace

double Estimator::countThreadCycles() const {
  if (!share.isDecoded())
    return 0;
  const FactorShare &lhs = share.lhs;
  int64_t copied = share.countCopiedRows(), staged = share.countStagedRows();
  double decoding = (product.hasMxScales ? constants.mxRegisterCycles : 0) +
                    (copied + staged ? 0 : constants.unpermutedCycles);
  double cycles = lhs.held * (share.accumulators * constants.registerCycles +
                              lhs.decoded * decoding);
  if (lhs.held == target.mma.leastRows)
    cycles *= constants.loneSlowdown;
  if (product.hasPartialSums) {
    // Small CTAs of several waves share an SM, and hide each other's waits.
    constexpr double rowsOnAnSm = 256;
    double room = rowsOnAnSm / (lhs.held * share.accumulators);
    double residents = size > 1 ? 1 : std::clamp(room, 1.0, waves);
    cycles += (share.countSums() * constants.partialSumCycles +
               constants.partialWaitCycles / residents) /
              mxBlock;
  }
  return cycles + copied * constants.copyCycles +
         staged * (product.hasMxScales ? constants.mxStagingCycles
                                       : constants.stagingCycles) +
         constants.stepCycles / schedule.depth;
}

double Estimator::countFetchCycles() const {
  double cycles = 0;
  for (const FactorShare &factor : {share.lhs, share.rhs}) {
    cycles += factor.fetched * factor.rowBytes / constants.fetchBytesPerCycle;
    // No timing of a scaled factor shows this cost.
    if (!factor.isScaled)
      cycles += countMissingBoxRows(product, schedule, factor, waves) *
                constants.missingRowCycles;
  }
  return cycles;
}

double Estimator::getLoopMicroseconds() const {
  // The launch takes as long as if every CTA had the most steps.
  double steps = llvm::divideCeil(
      llvm::divideCeil(product.depth, schedule.depth), schedule.splits);
  double depth = steps * schedule.depth, ctas = tiles * size;
  // A taller tile takes several MMAs, and each reads the right factor.
  int64_t mmas = share.lhs.held / target.mma.leastRows;
  int64_t readRows =
      mmas * std::min(share.rhs.held, share.rhs.multiplied) * share.rhs.count +
      (share.isLhsInRegisters ? 0 : share.lhs.held * share.lhs.count);

  const Rates &rates = target.rates;
  Traffic traffic =
      countTraffic(product, share, schedule, constants.dramRereads);
  Roofline peak(rates, {.dramBytes = traffic.dram,
                        .sharedBytes = ctas * depth * readRows * share.bits / 8,
                        .tensorCycles = ctas * depth * 2 * share.countSums() /
                                        rates.getFlopsPerCycle(share.bits),
                        .busySms = ctas / waves});
  // Threads that take part in the MMAs run more slowly beside them.
  double computing =
      overlap(constants.threadOverlap,
              {1e6 * std::max(peak.tensorCores, peak.sharedMemory),
               toMicroseconds(waves * depth * countThreadCycles())});
  double time = overlap(
      constants.unitOverlap,
      {computing, toMicroseconds(waves * depth * countFetchCycles()),
       1e6 * traffic.l2 / (constants.l2OverDram * rates.dramBytesPerSecond),
       1e6 * peak.dram * constants.dramSlowdown});
  return time * (schedule.parts > 1 ? constants.multicastSlowdown : 1);
}

double Estimator::getFixedMicroseconds() const {
  double own = share.lhs.own * share.rhs.own, splits = schedule.splits;
  double stored = own / splits * resultBytes;
  double exchanged = own * share.accumulators * sumBytes * (1 - 1 / splits);
  double relaunches = schedule.isPersistent ? 0 : waves - 1;
  return constants.launchMicroseconds +
         relaunches * constants.relaunchMicroseconds +
         (size > 1 ? constants.clusterMicroseconds : 0) +
         waves * toMicroseconds(stored / constants.storeBytesPerCycle +
                                exchanged / constants.exchangeBytesPerCycle);
}

double cost::estimateMicroseconds(const Target &target,
                                  unsigned multiprocessors,
                                  const Product &product,
                                  const Schedule &schedule,
                                  const Constants &constants) {
  if (countTiles(product, schedule.sides) == 0)
    return 0;
  if (target.mma.needsFactorsInRegisters)
    return estimateWarps(target, multiprocessors, product, schedule, constants);
  if (target.mma.hasOneIssuer)
    return estimateIssued(target, multiprocessors, product, schedule,
                          constants);
  if (isMixed(target, product))
    return estimateMixed(target, multiprocessors, product, schedule, constants);
  Estimator estimator(target, multiprocessors, product, schedule, constants);
  return estimator.getLoopMicroseconds() + estimator.getFixedMicroseconds();
}
