//===- Ranking.cpp - The schedules that suit a product --------------------===//

#include "Issued.h"
#include "Mixed.h"
#include "Share.h"
#include "Warps.h"

#include "quartile/Cost/GridRules.h"
#include "quartile/Target/Descriptors.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

#include <map>

using namespace quartile;
using namespace quartile::cost;

/// The blocks in a row of an atom of scales, and its rows.
static constexpr int64_t atomBlocks = 4, atomRows = 128;

static bool fitsAccumulators(const Product &product, const Share &share,
                             const Target &target) {
  // Decoding takes registers too, and more of them unless weights are packed.
  if (isMixed(target, product))
    return share.countSums() <= int64_t{256} * (product.isPacked ? 176 : 128);
  if (!product.hasPartialSums)
    return share.countSums() <= wholeSmSums * 3 / 4;
  // Threads hold the sums of a step's blocks, each for all columns of the MMA.
  constexpr int64_t mostColumnsInRegisters = 32;
  return share.countSums() * atomBlocks < wholeSmSums &&
         (target.tensorMemoryColumns > 0 ||
          share.rhs.multiplied <= mostColumnsInRegisters);
}

/// Whether the MMA is padded with rows that another program computes again. A
/// larger tile then does more in the same time.
static bool isPaddedNeedlessly(const Product &product, const Share &share) {
  auto isPadded = [&](const FactorShare &factor) {
    return factor.own < factor.multiplied &&
           factor.own < getLongestExtent(product, factor.axis);
  };
  return isPadded(share.lhs) || isPadded(share.rhs);
}

/// Whether an MMA's rows may start inside an atom, which TMA cannot serve.
static bool splitsAtoms(const Product &product, const Share &share) {
  if (share.isPair && share.bits < 16 && share.rhs.own < share.rhs.multiplied)
    return true;
  return share.bits < 16 && !product.isPacked && share.lhs.own < atomRows &&
         std::max(getLongestExtent(product, 0), getLongestExtent(product, 1)) >=
             atomRows;
}

/// Whether a side that is no power of two costs as much as the next one.
static bool computesPadding(const Share &share, const Target &target,
                            Sides sides, unsigned parts) {
  if (llvm::all_of(sides, llvm::isPowerOf2_64))
    return false;
  // Threads stage whole tiles, and CTAs that are no pair divide or share those.
  return !llvm::isPowerOf2_64(share.lhs.own) || (parts > 1 && !share.isPair) ||
         share.rhs.decoded > 0 ||
         !(share.isLhsInRegisters || target.mma.hasOneIssuer);
}

/// Whether a pair would only wait for its slower CTA. It has next to nothing of
/// the right factor to share, or its threads take the sums after every block.
static bool isPairedNeedlessly(const Product &product, const Share &share) {
  constexpr int64_t fewColumns = 16;
  return share.isPair &&
         (share.rhs.own <= fewColumns || product.hasPartialSums);
}

/// The depths that leave room for a pipeline, and never take part of an atom.
static llvm::SmallVector<int64_t>
listDepths(const Product &product, const Share &share, const Target &target) {
  // This estimate knows what each depth leaves, too.
  if (target.mma.hasOneIssuer) {
    if (product.hasPartialSums)
      return {atomBlocks * mxBlock};
    if (*llvm::min_element(product.bits) == 16)
      return {64, 128};
    if (share.bits == 4)
      return {256};
    return share.isDecoded() && share.rhs.held <= 32
               ? llvm::SmallVector<int64_t>{256, 512, 128}
               : llvm::SmallVector<int64_t>{128, 256};
  }
  // Packed atoms are short, and the estimate knows what each depth leaves.
  if (product.isPacked && isMixed(target, product))
    return share.rhs.held > 128  ? llvm::SmallVector<int64_t>{64, 128}
           : share.rhs.held > 32 ? llvm::SmallVector<int64_t>{128, 256}
                                 : llvm::SmallVector<int64_t>{128, 256, 512};
  // Beside the stages lie two slots for what threads decode.
  auto fits = [&](int64_t stages, int64_t depth, int64_t spareBytes = 0) {
    int64_t rows = share.countStagedRows() + share.countCopiedRows();
    int64_t slot =
        std::min(rows * std::min(depth, longestSpan) * share.bits / 8,
                 mostStagingSlotBytes);
    double rowBytes = share.lhs.held * share.lhs.rowBytes +
                      share.rhs.held * share.rhs.rowBytes;
    return stages * depth * rowBytes + std::max(2 * slot, spareBytes) <=
           target.sharedBytes;
  };
  // The estimate takes loads to run ahead, which needs three stages even if the
  // epilogue takes its scratch memory. A fourth is worth shorter steps.
  constexpr int64_t ampleStages = leastSlots + 1;
  int64_t usual = *llvm::min_element(product.bits) < 16 ? 256 : 128;
  if (product.hasPartialSums || !fits(ampleStages, usual)) {
    int64_t shallow = product.hasPartialSums ? atomBlocks * mxBlock : usual / 2;
    if (!fits(leastSlots, shallow, maxScratchBytes))
      return {};
    return {shallow};
  }
  // Only threads that decode between their MMAs gain from fewer steps.
  if (share.isLhsInRegisters && fits(ampleStages, 2 * usual))
    return {usual, 2 * usual};
  return {usual};
}

/// Those of a mixed product. Where no role stages a factor, several small CTAs
/// may share an SM, and their waves need not be whole.
static void addMixedSchedules(std::vector<Schedule> &schedules,
                              const Target &target, unsigned multiprocessors,
                              const Product &product, const Share &share,
                              Schedule each, int64_t mostSplits) {
  uint64_t tiles = countTiles(product, each.sides);
  bool persists = each.isPersistent, isOrdered = product.orderedSplits > 0;
  unsigned sets = 1;
  if (product.isPacked && share.isLhsInRegisters && each.parts == 1)
    sets = countDecoderSets(target.mma, {share.lhs.held, share.rhs.held},
                            share.accumulators);
  for (each.residents = 1; each.residents <= sets; ++each.residents) {
    each.isPersistent = persists && each.residents == 1;
    for (each.splits = 1; each.splits <= mostSplits; ++each.splits) {
      uint64_t turns = countTurns(tiles, each.parts * each.splits,
                                  each.residents, multiprocessors);
      bool suits = maySpread(turns, each.splits, each.residents) ||
                   (isOrdered && each.residents == 1);
      if (suits && (!isOrdered || each.splits == product.orderedSplits) &&
          MixedCta(target, share, each, isOrdered).slots >= leastSlots)
        schedules.push_back(each);
    }
  }
}

static void addSchedules(std::vector<Schedule> &schedules, const Target &target,
                         unsigned multiprocessors, const Product &product,
                         Sides sides, unsigned parts) {
  Share share(target, product, sides, parts);
  if (computesPadding(share, target, sides, parts) ||
      !fitsAccumulators(product, share, target) ||
      isPaddedNeedlessly(product, share) ||
      isPairedNeedlessly(product, share) || splitsAtoms(product, share))
    return;

  uint64_t tiles = countTiles(product, sides);
  // `ptxas` keeps the sizes of all groups in registers. Those are to spare only
  // if the sums are elsewhere, no role decodes, and the epilogue has the rows
  // of one MMA.
  bool hasSpareRegisters = target.tensorMemoryColumns > 0 &&
                           !share.isDecoded() &&
                           share.lhs.held == target.mma.leastRows;
  bool persists = product.orderedSplits <= 1 &&
                  takesSeveralWaves(tiles, parts, multiprocessors) &&
                  (product.extents.size() == 1 || hasSpareRegisters);
  bool maySplit = product.allowsClusters && share.countSums() <= mostSplitSums;
  int64_t room = maySplit ? target.ctasPerCluster / parts : 1;
  for (int64_t depth : listDepths(product, share, target)) {
    if (target.mma.hasOneIssuer &&
        IssuedCta(target, product, share, {sides, depth, parts}).slots <
            leastSlots)
      continue;
    if (isMixed(target, product)) {
      int64_t steps =
          std::max<int64_t>({product.depth / depth, product.orderedSplits, 1});
      addMixedSchedules(schedules, target, multiprocessors, product, share,
                        {sides, depth, parts, 1, persists},
                        std::min(room, steps));
      continue;
    }
    if (unsigned splits = product.orderedSplits) {
      if (splits <= room)
        schedules.push_back({sides, depth, parts, splits, persists});
      continue;
    }
    // The estimate says whether a split repays its exchange.
    unsigned most = countSplits(
        tiles, parts, std::min(room, product.depth / depth), multiprocessors);
    for (unsigned splits = 1; splits <= most; splits *= 2)
      schedules.push_back({sides, depth, parts, splits, persists});
  }
}

/// Those of a target whose warps multiply by themselves.
static void addWarpSchedules(std::vector<Schedule> &schedules,
                             const Target &target, unsigned multiprocessors,
                             const Product &product, Sides sides) {
  Share share(target, product, sides, 1);
  if (isPaddedNeedlessly(product, share) ||
      !llvm::isPowerOf2_64(share.lhs.own) ||
      (share.rhs.isScaled && !llvm::isPowerOf2_64(share.rhs.own)))
    return;

  uint64_t tiles = countTiles(product, sides);
  int64_t room =
      product.allowsClusters && share.countSums() <= mostSplitSums / 4
          ? target.ctasPerCluster
          : 1;
  auto addSpreads = [&](Schedule each) {
    WarpCta cta(target, product, share, each);
    if (!cta.fitsRegisters || cta.slots < (target.hasRoles ? 2 : leastSlots))
      return;
    // The schedules of a cluster count on an SM for each CTA.
    int64_t most = each.residents == 1 ? room : 1;
    if (product.orderedSplits && target.hasClusters()) {
      each.splits = product.orderedSplits;
      most = std::min<int64_t>(most, each.splits);
    } else {
      most = countSplits(tiles, 1, std::min(most, product.depth / each.depth),
                         multiprocessors);
    }
    each.isPersistent = target.hasRoles && each.residents * each.splits == 1 &&
                        product.extents.size() == 1 &&
                        takesSeveralWaves(tiles, 1, multiprocessors);
    for (; each.splits <= most; each.splits *= 2)
      schedules.push_back(each);
  };

  // A step has at least the four blocks whose scales fill a word.
  int64_t shallowest = 32;
  if (share.lhs.isScaled || share.rhs.isScaled)
    shallowest = product.hasMxScales && !product.isPacked ? 128 : 64;
  int64_t deepest = product.hasPartialSums ? shallowest : 512;
  for (int64_t depth = shallowest; depth <= deepest; depth *= 2)
    for (unsigned warps : {4, 8})
      for (unsigned residents : {1, 2, 3, 4})
        if (depth == shallowest || depth <= product.depth)
          addSpreads({.sides = sides,
                      .depth = depth,
                      .residents = residents,
                      .warps = warps});
}

unsigned cost::countOrderedSplits(int64_t columns, int64_t depth,
                                  unsigned multiprocessors) {
  // Few rows need the splits to fill the GPU with the shortest tiles. Many rows
  // pay for them, so each split is long.
  constexpr int64_t shortestTile = 64;
  return countSplits(llvm::divideCeil(columns, shortestTile), 1,
                     std::min<int64_t>(depth / (2 * leastSplitDepth), 4),
                     multiprocessors);
}

std::vector<Schedule> cost::rankSchedules(const Target &target,
                                          unsigned multiprocessors,
                                          const Product &product,
                                          llvm::ArrayRef<Sides> tiles) {
  std::vector<Schedule> schedules;
  for (Sides sides : tiles) {
    if (target.mma.needsFactorsInRegisters) {
      addWarpSchedules(schedules, target, multiprocessors, product, sides);
      continue;
    }
    // A longer side than one MMA has is for several pairs.
    if (int64_t longest = *llvm::max_element(sides); longest > maxMmaColumns) {
      if (product.allowsClusters && target.mma.hasPairs)
        addSchedules(schedules, target, multiprocessors, product, sides,
                     longest / target.mma.leastRows);
      continue;
    }
    addSchedules(schedules, target, multiprocessors, product, sides, 1);
    // Shorter sides leave halves that are too small to repay a cluster.
    if (product.allowsClusters && target.hasClusters() &&
        sides[chooseDividedAxis(sides)] == maxMmaColumns)
      addSchedules(schedules, target, multiprocessors, product, sides, 2);
  }

  // Equal times keep the order of `tiles`.
  std::multimap<double, Schedule> timed;
  for (const Schedule &schedule : schedules)
    timed.emplace(estimateMicroseconds(target, multiprocessors, product,
                                       schedule, Constants::getFitted()),
                  schedule);
  llvm::copy(llvm::make_second_range(timed), schedules.begin());
  return schedules;
}
