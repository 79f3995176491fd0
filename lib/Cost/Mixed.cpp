//===- Mixed.cpp - Products of which threads decode one side --------------===//
//
// With few tokens decoding is the limit, and with many the tensor core. Both
// belong to an SM, so the time is that of the SM with the most CTAs.
//
//===----------------------------------------------------------------------===//

#include "Mixed.h"

#include "quartile/Cost/GridRules.h"

#include "llvm/Support/MathExtras.h"

using namespace quartile;
using namespace quartile::cost;

MixedCta::MixedCta(const Target &target, const Share &share,
                   const Schedule &schedule, bool isOrdered) {
  constexpr int64_t sliceDepth = 64, deepestRing = 8;
  const FactorShare &lhs = share.lhs, &rhs = share.rhs;
  int64_t staged = share.countStagedRows() + share.countCopiedRows();
  if (share.isLhsInRegisters && !staged && !isOrdered)
    teams = chooseTeams(
        countDecoderSets(target.mma, {lhs.held, rhs.held}, share.accumulators),
        schedule.residents, schedule.depth / sliceDepth);
  int64_t runs = lhs.held / target.mma.leastRows;
  warpgroups = teams > 1 ? teams * runs : std::min<int64_t>(runs, 2);

  slotBytes =
      schedule.depth * (lhs.held * lhs.rowBytes + rhs.held * rhs.rowBytes);
  double sums = lhs.held * rhs.held;
  storesAsync =
      !staged && schedule.splits == 1 &&
      isWorthStoringAsync(lhs.held * rhs.held) &&
      (leastSlots + 1) * slotBytes + maxScratchBytes <= target.sharedBytes;
  // A span shrinks until the least slots of loads fit beside its own.
  auto countStagedBytes = [&](int64_t span) {
    return staged * span * share.bits / 8;
  };
  double spare = std::min<double>(
      mostStagingSlotBytes,
      1.0 * (target.sharedBytes - maxScratchBytes) / leastSlots - slotBytes);
  int64_t span = std::min(schedule.depth, longestSpan);
  while (span > sliceDepth && countStagedBytes(span) > spare)
    span /= 2;
  double others = std::min<double>(sums * resultBytes, maxScratchBytes) +
                  (teams - 1) * sums * share.accumulators * sumBytes +
                  2 * countStagedBytes(span);
  double room = target.getSharedBytes(schedule.residents) - others;
  slots = std::min<double>(room / slotBytes, deepestRing);
}

namespace {
class Estimator : Estimation {
public:
  Estimator(const Target &target, unsigned multiprocessors,
            const Product &product, const Schedule &schedule,
            const Constants &constants)
      : Estimation(target, product, schedule, constants),
        cta(target, share, schedule, product.orderedSplits > 0),
        turns(countTurns(countTiles(product, schedule.sides),
                         schedule.parts * schedule.splits, schedule.residents,
                         multiprocessors)),
        waves(llvm::divideCeil(turns, schedule.residents)) {}

  double getLoopMicroseconds() const;
  double getFixedMicroseconds() const;

private:
  /// These are of the SM, for one step of one of its `together` CTAs.
  double countComputeCycles(unsigned together) const;
  double countLoadCycles(unsigned together) const;

  double countDramBytes() const;

  MixedCta cta;
  uint64_t turns;
  double waves;
};
} // namespace

double Estimator::countComputeCycles(unsigned together) const {
  double decoding = share.countCopiedRows() ? constants.permutedCycles
                                            : constants.storedCycles;
  if (product.isPacked)
    decoding = product.multipliesFp8 ? constants.packedFp8Cycles
                                     : constants.packedCycles;
  double decoded =
      share.isLhsInRegisters ? share.lhs.held * share.accumulators : 0;
  double staged = share.countStagedRows() + share.countCopiedRows();
  double threads = (1 + constants.exposedWaits / (together * cta.warpgroups)) *
                       (schedule.depth * decoded * decoding +
                        cta.warpgroups * constants.groupStepCycles) +
                   schedule.depth * staged * constants.restagingCycles;
  double tensor = schedule.depth * 2.0 * share.countSums() /
                  target.rates.getFlopsPerCycle(share.bits) *
                  constants.tensorTime;
  // Those of two warpgroups, with 144 registers of them in each thread.
  constexpr int64_t ampleSums = int64_t{256} * 144;
  return overlap(constants.mixedThreadOverlap, {threads, tensor}) *
         (share.countSums() > ampleSums ? constants.crowdedSlowdown : 1);
}

double Estimator::countLoadCycles(unsigned together) const {
  double cycles = 0;
  for (const FactorShare &factor : {share.lhs, share.rhs}) {
    cycles += factor.own * factor.rowBytes / constants.mixedFetchBytesPerCycle;
    if (!factor.decoded)
      cycles += countMissingBoxRows(product, schedule, factor, waves) *
                constants.mixedMissingRowCycles;
  }
  return constants.loadStepCycles / together + schedule.depth * cycles;
}

double Estimator::countDramBytes() const {
  double bytes = 0;
  for (const Extent &extent : product.extents) {
    double copies = extent.copies;
    for (const FactorShare &factor : {share.lhs, share.rhs})
      bytes +=
          copies * extent.sides[factor.axis] * factor.rowBytes * product.depth;
    bytes += copies * extent.sides[0] * extent.sides[1] * resultBytes;
  }
  return bytes;
}

double Estimator::getLoopMicroseconds() const {
  auto countCycles = [&](unsigned together) {
    return together == 0 ? 0
                         : together * overlap(constants.mixedUnitOverlap,
                                              {countComputeCycles(together),
                                               countLoadCycles(together)});
  };
  uint64_t wholeWaves = turns / schedule.residents;
  double cycles = wholeWaves * countCycles(schedule.residents) +
                  countCycles(turns % schedule.residents);
  double steps = llvm::divideCeil(
      llvm::divideCeil(product.depth, schedule.depth), schedule.splits);
  double dram = 1e6 * countDramBytes() / target.rates.dramBytesPerSecond *
                constants.mixedDramSlowdown;
  return overlap(constants.mixedUnitOverlap,
                 {toMicroseconds(steps * cycles), dram}) *
         (cta.slots <= leastSlots ? constants.shallowSlowdown : 1);
}

double Estimator::getFixedMicroseconds() const {
  // Threads move the padding too, unless TMA stores for them.
  double sums = share.lhs.held * share.rhs.held;
  double shares = llvm::bit_floor(schedule.splits);
  double cycles =
      cta.storesAsync
          ? share.lhs.own * share.rhs.own * resultBytes /
                constants.asyncStoreBytesPerCycle
          : sums / shares * resultBytes / constants.threadStoreBytesPerCycle;
  cycles += sums * share.accumulators * sumBytes *
            ((schedule.splits - 1) / shares / constants.splitBytesPerCycle +
             (cta.teams - 1) / constants.teamBytesPerCycle);
  bool isCluster = schedule.parts * schedule.splits > 1;
  double program = toMicroseconds(cycles) + constants.programMicroseconds +
                   (isCluster ? constants.exchangeMicroseconds : 0) +
                   (schedule.splits - 1) * constants.splitMicroseconds;

  double firstBytes =
      std::min<uint64_t>(turns, schedule.residents) * cta.slotBytes;
  double launch = schedule.residents > 1 ? constants.sharingMicroseconds
                                         : constants.aloneMicroseconds;
  double laterWaves = schedule.isPersistent ? 0 : waves - 1;
  return launch + laterWaves * constants.waveMicroseconds + waves * program +
         toMicroseconds(firstBytes / constants.firstStepBytesPerCycle);
}

double cost::estimateMixed(const Target &target, unsigned multiprocessors,
                           const Product &product, const Schedule &schedule,
                           const Constants &constants) {
  Estimator estimator(target, multiprocessors, product, schedule, constants);
  return estimator.getLoopMicroseconds() + estimator.getFixedMicroseconds();
}
