//===- Issued.cpp - The time of MMAs that one thread issues ---------------===//
//
// A step along K lasts as long as the slowest of its MMAs, its decoding, its
// loads and a slot's round trip. L2 and DRAM limit the launch as a whole. In a
// persistent kernel the next program hides an epilogue, if there is room for
// its accumulators.
//
//===----------------------------------------------------------------------===//

#include "Issued.h"

#include "quartile/Cost/GridRules.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace quartile;
using namespace quartile::cost;

/// The passes give a ring no more.
static constexpr int64_t mostSlots = 8;
static constexpr int64_t sliceDepth = 64, pieceColumns = 64;

/// The atoms that hold the scales of `factor` for a step of `depth`.
static int64_t countAtoms(const Product &product, const FactorShare &factor,
                          int64_t depth) {
  if (!factor.isScaled)
    return 0;
  int64_t block = product.hasMxScales ? mxBlock : 16;
  return factor.count * llvm::divideCeilSigned(factor.own, scaleAtomRows) *
         llvm::divideCeilSigned(depth / block, scaleAtomColumns);
}

IssuedCta::IssuedCta(const Target &target, const Product &product,
                     const Share &share, const Schedule &schedule) {
  constexpr int64_t atomBytes = scaleAtomRows * scaleAtomColumns;
  int64_t depth = schedule.depth, atoms = 0, slotBytes = 0;
  for (const FactorShare *factor : {&share.lhs, &share.rhs}) {
    int64_t bits = product.bits[factor->axis];
    int64_t own = countAtoms(product, *factor, depth);
    double rows = std::min(
        factor->held, factor->own >> (factor == &share.rhs && share.isPair));
    receivedBytes += factor->count * rows * depth * bits / 8 + own * atomBytes;
    // FP4 is padded beside FP8.
    slotBytes += factor->count * factor->held * depth *
                     (factor->decoded ? bits : share.bits) / 8 +
                 own * atomBytes;
    atoms += own;
  }

  int64_t sums =
      share.accumulators * share.lhs.held * (share.rhs.held << share.isPair);
  int64_t columns = 2 * sums / tensorMemoryLanes +
                    (share.bits < 16 ? atoms * scaleAtomColumns : 0);
  int64_t stagedRows = share.rhs.held * share.rhs.decoded;
  if (share.isDecoded()) {
    int64_t rows = share.lhs.held * share.lhs.decoded;
    int64_t span =
        stagedRows ? sliceDepth : chooseTensorSpan(depth, rows, sums);
    decodedSlots = llvm::divideCeilSigned(depth, span) *
                   (share.lhs.decoded + share.rhs.decoded);
    columns += rows * span / 2 / tensorMemoryLanes;
  }
  lackingColumns = std::max<int64_t>(columns - target.tensorMemoryColumns, 0);

  // Beside the loads lie two slots of what threads stage, and of the result.
  int64_t room =
      target.sharedBytes - 2 * stagedRows * sliceDepth * share.bits / 8 -
      (schedule.splits > 1
           ? 0
           : std::min<int64_t>(2 * maxScratchBytes, sums * resultBytes));
  slots = std::min(room / slotBytes, mostSlots);
}

/// Of an MMA of `columns`, by the published counts. Reading a left factor from
/// shared memory sets a floor.
static double getMmaCycles(int64_t columns, bool isPair, bool readsLhs) {
  double multiplying = std::max(columns / 2.0, 12.0);
  if (!readsLhs)
    return multiplying;
  return std::max(
      {multiplying, 39.0, isPair ? 35 + columns / 8.0 : 32 + columns / 4.0});
}

static double countTensorCycles(const Product &product, const Share &share,
                                int64_t depth, const Constants &constants) {
  // Dots that share their left factor find it in the collector.
  int64_t mmas = share.lhs.held / tensorMemoryLanes;
  int64_t readers = share.lhs.decoded ? 0
                    : mmas == 1       ? share.lhs.count
                                      : share.accumulators;
  double cycles =
      readers *
          getMmaCycles(share.rhs.multiplied, share.isPair, /*readsLhs=*/true) +
      (share.accumulators - readers) *
          getMmaCycles(share.rhs.multiplied, share.isPair, /*readsLhs=*/false);
  int64_t atoms = share.bits < 16 ? countAtoms(product, share.lhs, depth) +
                                        countAtoms(product, share.rhs, depth)
                                  : 0;
  return cycles * mmas * depth * share.bits / mmaDepthBits *
             constants.issuedTensorTime +
         atoms * constants.scaleCopyCycles;
}

static double countThreadCycles(const Product &product, const Share &share,
                                const IssuedCta &cta, int64_t depth,
                                const Constants &constants) {
  double cycles =
      share.lhs.held * share.lhs.decoded * constants.tensorDecodeCycles +
      share.rhs.held * share.rhs.decoded * constants.issuedStagingCycles;
  if (product.hasPartialSums)
    cycles += (share.countSums() * constants.issuedPartialSumCycles +
               constants.issuedPartialWaitCycles) /
              mxBlock;
  return cycles * depth + cta.decodedSlots * constants.slotCycles;
}

double cost::estimateIssued(const Target &target, unsigned multiprocessors,
                            const Product &product, const Schedule &schedule,
                            const Constants &constants) {
  Share share(target, product, schedule.sides, schedule.parts);
  IssuedCta cta(target, product, share, schedule);
  const Rates &rates = target.rates;
  double perCycle = 1e6 / rates.getCyclesPerSecond();
  unsigned size = schedule.parts * schedule.splits;
  double tiles = countTiles(product, schedule.sides);
  double waves =
      std::ceil(tiles / std::max(countClusters(size, multiprocessors), 1u));
  double steps = llvm::divideCeil(
      llvm::divideCeil(product.depth, schedule.depth), schedule.splits);

  double tensor = countTensorCycles(product, share, schedule.depth, constants);
  double threads =
      countThreadCycles(product, share, cta, schedule.depth, constants);
  double loading = cta.receivedBytes / constants.portBytesPerCycle;
  for (const FactorShare *factor : {&share.lhs, &share.rhs})
    loading += countMissingBoxRows(product, schedule, *factor, waves) *
               schedule.depth * constants.issuedMissingRowCycles;
  double working = std::max(tensor, threads);
  double step = overlap(constants.issuedOverlap,
                        {tensor, threads, loading, constants.leastStepCycles,
                         (constants.roundTripCycles + loading + working) /
                             std::max<int64_t>(cta.slots, 1)});

  double splits = schedule.splits;
  double sums =
      static_cast<double>(share.lhs.own * share.rhs.own) * share.accumulators;
  double epilogue = sums * sumBytes *
                    (1 / constants.drainBytesPerCycle / splits +
                     (1 - 1 / splits) / constants.issuedExchangeBytesPerCycle);
  // From the start of one program to that of the next.
  double loop = steps * step, period = loop + epilogue;
  if (!schedule.isPersistent)
    period += loading + constants.issuedWaveMicroseconds / perCycle;
  else if (cta.lackingColumns <= pieceColumns * share.accumulators)
    period = overlap(
        constants.issuedOverlap,
        {loop + (cta.lackingColumns ? constants.handOverCycles : 0), epilogue});

  Traffic traffic = countTraffic(product, share, schedule, /*dramRereads=*/0);
  double dram = 1e6 * traffic.dram / rates.dramBytesPerSecond;
  double l2 = 1e6 * traffic.l2 / rates.dramBytesPerSecond;
  return overlap(constants.issuedOverlap,
                 {((waves - 1) * period + loop) * perCycle,
                  dram * constants.issuedDramSlowdown,
                  l2 / constants.issuedL2OverDram}) +
         (loading + epilogue) * perCycle + constants.issuedLaunchMicroseconds +
         (size > 1 ? constants.issuedClusterMicroseconds : 0);
}
