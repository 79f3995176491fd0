//===- DivideTiles.cpp - A tile on two CTAs -------------------------------===//
//
// Ensures: in a pair, each dot has at least 128 rows (columns, if `swapped`),
// and its other factor is the same in both CTAs.
//
// Requires: no element is written by one CTA and touched by the other: see
// Sharing.cpp.
//
//===----------------------------------------------------------------------===//

#include "Cutting/Sharing.h"
#include "Support/Factors.h"
#include "Support/Preconditions.h"

#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_DIVIDETILESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Registers need not hold the padding of one side, if that spares a quarter.
static int64_t countSums(AccumulatorChain &chain, const Target &target) {
  ArrayRef<int64_t> shape = tile::getShape(chain.result.getType());
  auto [lhs, rhs] = DotOperands(chain.dots.front()).factors;
  int64_t all = shape[0] * shape[1];
  int64_t used = std::min(getUsedExtent(lhs->get(), 0) * shape[1],
                          shape[0] * getUsedExtent(rhs->get(), 1));
  return !target.tensorMemoryColumns && used <= all * 3 / 4 ? used : all;
}

static bool fillsAnSm(func::FuncOp kernel, const Target &target) {
  DenseMap<Operation *, int64_t> elements;
  for (AccumulatorChain &chain : AccumulatorChain::findAll(kernel))
    elements[chain.init->getOwner()] += countSums(chain, target);
  return llvm::is_contained(llvm::make_second_range(elements),
                            cost::wholeSmSums);
}

static bool canPair(func::FuncOp kernel, ArrayRef<Operation *> dots,
                    unsigned axis, unsigned parts, const Target &target) {
  auto fits = [&](Operation *dot) {
    ArrayRef<int64_t> shape = getCutShape(dot);
    // Parts of a padded side would not be parts of what it holds.
    return cost::canPair(target.mma, {shape[0], shape[1]}, axis, parts) &&
           getUsedExtent(DotOperands(dot).factors[axis]->get(), axis) ==
               shape[axis];
  };
  bool swaps = axis == 1;
  return tile::getSwitch(kernel, tile::kSwapOperandsAttr) != !swaps &&
         !kernel->hasAttr(tile::kNoTMAAttr) && llvm::all_of(dots, fits);
}

/// More than two parts must be pairs, and leave room for the splits of K.
static unsigned countParts(func::FuncOp kernel, ArrayRef<Operation *> dots,
                           unsigned axis, const Target &target) {
  auto getCount = [&](StringRef name) -> int64_t {
    auto count = kernel->getAttrOfType<IntegerAttr>(name);
    return count ? count.getInt() : 1;
  };
  unsigned parts = llvm::bit_floor<unsigned>(
      std::min(getCount(tile::kNumCTAsAttr),
               target.ctasPerCluster / getCount(tile::kSplitKAttr)));
  while (parts > 2 && !canPair(kernel, dots, axis, parts, target))
    parts /= 2;
  return std::max(parts, 2u);
}

namespace {
struct DivideTilesPass : tilegpu::impl::DivideTilesPassBase<DivideTilesPass> {
  /// Returns the obstacle, if there is one.
  std::string divide(ArrayRef<Operation *> dots, unsigned axis,
                     const Target &target) {
    func::FuncOp kernel = getOperation();
    unsigned parts = countParts(kernel, dots, axis, target);
    TileCut cut(parts);
    for (Operation *dot : dots)
      cut.cutAll(dot->getResult(0), axis);
    std::string obstacle =
        findSharingObstacle(kernel, cut, getAnalysis<AxisAnalysis>());
    if (!obstacle.empty())
      return obstacle;

    bool isPair = canPair(kernel, dots, axis, parts, target);
    emitRemark(dots.front()->getLoc())
        << (parts > 2 ? Twine(parts / 2).str() + " pairs of CTAs share"
            : isPair  ? "a pair of CTAs shares"
                      : "two CTAs share")
        << " each program, by " << (axis == 0 ? "rows" : "columns");
    kernel->setAttr(clusterAttrName,
                    ClusterAttr::get(&getContext(), parts, /*splits=*/1, isPair,
                                     /*swapped=*/isPair && axis == 1));
    beginSharing(kernel, cut, ClusterAxis::Part);
    cut.finish(kernel);
    return {};
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target || failed(checkSequential(kernel)))
      return signalPassFailure();
    auto requested = kernel->getAttrOfType<IntegerAttr>(tile::kNumCTAsAttr);
    if (kernel->hasAttr(clusterAttrName) ||
        (requested ? requested.getInt() == 1 : !fillsAnSm(kernel, *target)))
      return;

    SmallVector<Operation *> dots = findDots(kernel);
    std::string obstacle =
        dots.empty() ? "it has no dot" : "the target has no clusters";
    if (!dots.empty() && target->hasClusters()) {
      auto [lhs, rhs] = DotOperands(dots.front()).factors;
      // Only a left factor can be decoded into tensor memory.
      bool decodesColumns = target->mma.takesLhsFromTensorMemory &&
                            isDecoded(rhs->get()) && !isDecoded(lhs->get());
      unsigned best = cost::chooseDividedAxis(
          {getUsedExtent(lhs->get(), 0), getUsedExtent(rhs->get(), 1)},
          tile::getSwitch(kernel, tile::kSwapOperandsAttr)
              .value_or(decodesColumns));
      obstacle = divide(dots, best, *target);
      if (obstacle.empty() || divide(dots, 1 - best, *target).empty())
        return;
    }
    emitRemark(kernel.getLoc(), "each program runs on one CTA: ") << obstacle;
  }
};
} // namespace
