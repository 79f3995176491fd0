//===- Warps.cpp - Products that each warp computes by itself -------------===//
//
// Warps that divide one side of a tile all read and decode the other. So the
// shape of a warp's tile decides how busy the schedulers and shared memory are
// beside the tensor cores. Instructions are counted in the SASS; none of the
// figures here is fitted to a GPU of these targets.
//
//===----------------------------------------------------------------------===//

#include "Warps.h"

#include "quartile/Cost/GridRules.h"
#include "quartile/Target/Descriptors.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace quartile;
using namespace quartile::cost;

static constexpr int64_t lanes = 32, schedulers = 4;

/// What each thread of `warps` gets, once a load role has given up its own.
static int64_t countRegisters(const Target &target, unsigned warps,
                              unsigned residents) {
  constexpr unsigned loaderWarps = 4, loaderRegisters = 24;
  unsigned all = warps + (target.hasRoles ? loaderWarps : 0);
  if (all * lanes * residents > target.threadsPerCta)
    return 0;
  unsigned pool = all * target.getRegistersPerThread(all * lanes * residents);
  return target.hasRoles
             ? llvm::alignDown((pool - loaderWarps * loaderRegisters) / warps,
                               8)
             : pool / warps;
}

WarpCta::WarpCta(const Target &target, const Product &product,
                 const Share &share, const Schedule &schedule) {
  constexpr int64_t sliceDepth = 64, deepestRing = 8;
  const FactorShare &lhs = share.lhs, &rhs = share.rhs;
  unsigned warps = std::max(schedule.warps, 4u);
  own = {lhs.held, rhs.held};
  Sides work = {lhs.decoded ? decodingWork : 1, rhs.decoded ? decodingWork : 1};
  int64_t unit = share.isDecoded() ? sliceDepth : mmaDepthBits / share.bits;
  if (!product.orderedSplits && !product.hasPartialSums)
    shares = countShares(own, work, schedule.depth / unit, warps);

  // Only the rows are divided if some columns are skipped.
  std::array<int32_t, 4> cuts = {};
  if (rhs.multiplied == rhs.held)
    cuts = chooseCuts(own, work);
  own = divideAmongWarps(own, cuts, warps / shares);
  own[1] = std::min(own[1], rhs.multiplied);

  // Each block of a step may have sums of its own.
  sums = own[0] * own[1] * share.accumulators / lanes *
         (product.hasPartialSums ? 4 : 1);
  slotBytes =
      schedule.depth * (lhs.held * lhs.rowBytes + rhs.held * rhs.rowBytes);
  // Blocked scales come in whole atoms, however few rows a tile has.
  constexpr int64_t atomRows = 128;
  for (const FactorShare &factor : {lhs, rhs})
    if (target.mma.hasBlockScales && factor.isScaled && !product.isPacked)
      slotBytes += 1.0 * schedule.depth * factor.count *
                   std::max<int64_t>(atomRows - factor.held, 0) /
                   (product.hasMxScales ? mxBlock : 16);

  // Beside the sums lie two steps of factors, what is being decoded, and the
  // addresses and masks of a thread's own copies.
  constexpr int64_t mostSums = 128, factors = 72, decoding = 32, perCopy = 3;
  double copies = target.hasTma ? 0 : slotBytes / (warps * lanes * 16);
  double registers = sums + factors + perCopy * std::ceil(copies) +
                     decoding * ((lhs.decoded > 0) + (rhs.decoded > 0));
  fitsRegisters =
      sums <= mostSums &&
      registers <= countRegisters(target, warps, schedule.residents);

  // Sums change warps if they are transposed, or if shares are added.
  double scratch = 0;
  if (shares > 1 || lhs.axis != 0)
    scratch = std::min<double>(
        lhs.held * rhs.held * (shares > 1 ? shares * sumBytes : resultBytes),
        maxScratchBytes);
  slots = std::min<double>(
      (target.getSharedBytes(schedule.residents) - scratch) / slotBytes,
      deepestRing);
}

namespace {
class Estimator : Estimation {
public:
  Estimator(const Target &target, unsigned multiprocessors,
            const Product &product, const Schedule &schedule,
            const Constants &constants)
      : Estimation(target, product, schedule, constants),
        cta(target, product, share, schedule),
        turns(countTurns(countTiles(product, schedule.sides), schedule.splits,
                         schedule.residents, multiprocessors)) {}

  double getMicroseconds() const;

private:
  /// Of the SM, for one step of one of its `together` CTAs.
  double countStepCycles(unsigned together) const;
  /// Of one CTA, before its first step and after its last.
  double countEndCycles() const;
  double getMemoryMicroseconds() const;

  WarpCta cta;
  uint64_t turns;
};
} // namespace

/// From the start of a load to its use, while DRAM is busy.
static constexpr double latencyCycles = 1000;

double Estimator::countStepCycles(unsigned together) const {
  // Scheduler cycles for an MMA, an `ldmatrix`, a copy with its address, an
  // element that is decoded, and a warp's wait for a slot.
  constexpr double mma = 2, read = 2, copy = 5, wait = 24;
  double decode = product.isPacked ? 3 : 4.5;
  constexpr double instructionBytes = 512, instructionSums = 128;

  double warps = std::max(schedule.warps, 4u);
  double depth = 1.0 * schedule.depth / cta.shares;
  double readBytes = 0, decoded = 0;
  for (auto [factor, rows] :
       {std::pair(share.lhs, cta.own[0]), std::pair(share.rhs, cta.own[1])}) {
    readBytes += warps * depth * rows * factor.rowBytes;
    decoded += warps * depth * rows * factor.decoded / lanes;
  }
  double products =
      warps * depth * cta.own[0] * cta.own[1] * share.accumulators;
  double issuing =
      (mma * products * share.bits / mmaDepthBits / instructionSums +
       read * readBytes / instructionBytes + decode * decoded + wait * warps +
       (target.hasTma ? 0 : copy * cta.slotBytes / instructionBytes)) /
      schedulers;

  const Rates &rates = target.rates;
  // Slower tensor cores are not taken to hide more. They would make wasteful
  // tiles look as good as any, though those cost power and bandwidth.
  constexpr double fastestFlops = 2048 * 16;
  double tensor = 2 * products / rates.getFlopsPerCycle(share.bits);
  double fastest = std::min(tensor, 2 * products * share.bits / fastestFlops);
  double computing =
      overlap(constants.threadOverlap,
              {fastest, issuing,
               (readBytes + cta.slotBytes) / rates.sharedBytesPerCycle});
  // A scheduler with one warp has nothing to issue while that one waits.
  computing = computing * (1 + 0.25 * schedulers / (together * warps)) +
              constants.stepCycles / together + (tensor - fastest);
  return overlap(
      constants.unitOverlap,
      {computing, cta.slotBytes / rates.globalBytesPerCycle,
       latencyCycles / (std::max<int64_t>(cta.slots - 1, 1) * together)});
}

double Estimator::countEndCycles() const {
  double sums = share.lhs.held * share.rhs.multiplied, splits = schedule.splits;
  return (schedule.isPersistent ? 0 : latencyCycles) +
         sums / splits * resultBytes / constants.threadStoreBytesPerCycle +
         sums * share.accumulators * sumBytes *
             ((1 - 1 / splits) / constants.splitBytesPerCycle +
              (cta.shares - 1.0) / target.rates.sharedBytesPerCycle);
}

double Estimator::getMemoryMicroseconds() const {
  double dram = 0;
  for (const Extent &extent : product.extents)
    for (const FactorShare &factor : {share.lhs, share.rhs})
      dram += 1.0 * extent.copies * extent.sides[factor.axis] *
              factor.rowBytes * product.depth;
  double l2 = 1.0 * countTiles(product, schedule.sides) * product.depth *
              cta.slotBytes / schedule.depth;
  // A small DRAM does not make L2 any slower.
  constexpr double l2BytesPerCycle = 32;
  const Rates &rates = target.rates;
  return 1e6 * std::max(dram / rates.dramBytesPerSecond,
                        l2 / (l2BytesPerCycle * rates.multiprocessors *
                              rates.getCyclesPerSecond()));
}

double Estimator::getMicroseconds() const {
  double steps = llvm::divideCeil(
      llvm::divideCeil(product.depth, schedule.depth), schedule.splits);
  // The ends of one resident lie beside the loops of the others.
  auto countCycles = [&](unsigned together) {
    return together == 0 ? 0
                         : together * steps * countStepCycles(together) +
                               countEndCycles();
  };
  uint64_t wholeWaves = turns / schedule.residents;
  double cycles = wholeWaves * countCycles(schedule.residents) +
                  countCycles(turns % schedule.residents);
  return constants.launchMicroseconds +
         (schedule.splits > 1 ? constants.clusterMicroseconds : 0) +
         overlap(constants.unitOverlap,
                 {1e6 * cycles / target.rates.getCyclesPerSecond(),
                  getMemoryMicroseconds()});
}

double cost::estimateWarps(const Target &target, unsigned multiprocessors,
                           const Product &product, const Schedule &schedule,
                           const Constants &constants) {
  return Estimator(target, multiprocessors, product, schedule, constants)
      .getMicroseconds();
}
