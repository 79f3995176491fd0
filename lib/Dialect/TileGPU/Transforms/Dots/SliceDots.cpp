//===- SliceDots.cpp - Decode a little at a time --------------------------===//
//
// Dots that share a factor are sliced together, so that each slice of it is
// decoded once and is soon dead. Each is independent of the others, or only
// adds to the one before it.
//
// Ensures: a dot with a decoded factor has a K of at most 64 for each warp,
// unless a loop decodes only left factors, and those go to tensor memory.
//
//===----------------------------------------------------------------------===//

#include "Budget/Forecast.h"
#include "Loads/PointerCopy.h"
#include "Loads/TmaCopy.h"
#include "SpanCutter.h"
#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SLICEDOTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

using DotGroup = SmallVector<tile::DotOp>;

static int64_t getDepth(tile::DotOp dot) {
  return dot.getLhs().getType().getDimSize(1);
}

static bool continues(tile::DotOp dot, tile::DotOp previous) {
  return dot.getAcc() == previous && previous->hasOneUse();
}

/// Whether the dots of `group` can all be computed where `dot` is.
static bool canJoin(const DotGroup &group, tile::DotOp dot) {
  Block *block = dot->getBlock();
  auto isUnusedSoFar = [&](tile::DotOp member) {
    return llvm::all_of(member->getUsers(), [&](Operation *user) {
      auto next = dyn_cast<tile::DotOp>(user);
      if (next == dot ? member == group.back()
                      : llvm::is_contained(group, next))
        return continues(next, member);
      return dot->isBeforeInBlock(block->findAncestorOpInBlock(*user));
    });
  };
  auto sharesFactor = [&](tile::DotOp other) {
    return other.getLhs() == dot.getLhs() || other.getRhs() == dot.getRhs();
  };
  // A chain that is cut in two would add in an order that depends on its depth.
  bool extendsChain =
      continues(dot, group.back()) && sharesFactor(group.back());
  return group.front()->getBlock() == block &&
         (sharesFactor(group.front()) || extendsChain) &&
         llvm::all_of(group, isUnusedSoFar);
}

/// What one slot of the right factors takes for each element of K.
static int64_t getStagedBytes(const DotGroup &group) {
  int64_t bytes = 0;
  DenseSet<Value> rights;
  for (tile::DotOp dot : group)
    if (rights.insert(dot.getRhs()).second)
      bytes += 2 * dot.getType().getDimSize(1);
  return bytes;
}

static bool isWorthPermuting(const DotGroup &group, const Target &target,
                             int64_t room) {
  bool hasRoom = getStagedBytes(group) * sliceDepth <= room;
  return llvm::all_of(group, [&](tile::DotOp dot) {
    ArrayRef<int64_t> shape = dot.getType().getShape();
    return isDecoded(dot.getLhs()) && !isPacked(dot.getLhs()) &&
           !isDecodedAlong(dot.getLhs(), 0) &&
           tile::getElementBitWidth(dot.getLhs().getType()) == 16 &&
           (isDecoded(dot.getRhs()) || target.mma.needsFactorsInRegisters ||
            cost::isWorthCopying({shape[0], shape[1]}, hasRoom));
  });
}

/// Whether threads bring in a matrix, other than scales, in `block`. With the
/// addresses for that, they have no registers left for a span.
static bool loadsByThreads(Block *block, AxisAnalysis &axes) {
  return llvm::any_of(*block, [&](Operation &op) {
    if (!isa<tile::LoadOp, tile::ViewLoadOp>(op) ||
        tile::getShape(op.getResult(0).getType()).size() < 2 ||
        loadsScales(&op) || (isGather(&op) && PointerCopy::plan(&op, axes)))
      return false;
    auto load = dyn_cast<tile::ViewLoadOp>(op);
    return !load || llvm::errorToBool(TmaCopy::plan(load, axes).takeError());
  });
}

/// How much of K the threads read, and stage, at once.
static int64_t chooseSpan(const DotGroup &group, int64_t room) {
  constexpr int64_t mostHeldElements = int64_t{32} * 1024;
  constexpr int64_t crowdingSums = int64_t{256} * 128;
  int64_t rows = 0, sums = 0;
  for (tile::DotOp dot : group) {
    rows += dot.getType().getDimSize(0);
    sums += dot.getType().getNumElements();
  }
  // So many sums leave the staging warps too few registers to decode a span of
  // longer blocks, for which it would save only waits.
  if (sums >= crowdingSums && !llvm::all_of(group, canInterleave))
    return sliceDepth;
  int64_t span = std::min(getDepth(group.front()), cost::longestSpan);
  while (span > sliceDepth && (rows * span > mostHeldElements ||
                               getStagedBytes(group) * span > room))
    span /= 2;
  return span;
}

/// Whether the loop around `dot` only rearranges and decodes `factor`.
static bool isInvariant(Value factor, Operation *dot) {
  Operation *op = factor.getDefiningOp();
  if (factor.getParentBlock() != dot->getBlock())
    return true;
  return isa_and_present<tile::TransOp, tile::ReshapeOp, tile::BroadcastOp,
                         tile::ApplyScaleOp>(op) &&
         llvm::all_of(op->getOperands(),
                      [&](Value source) { return isInvariant(source, dot); });
}

/// Moves what computes `factor` out of the loops that do not change it, so that
/// it is staged once.
static void hoist(Value factor) {
  Operation *op = factor.getDefiningOp();
  if (!op || !isPure(op) || op->getNumRegions() != 0 ||
      !isa<scf::ForOp>(op->getParentOp()))
    return;
  auto loop = cast<scf::ForOp>(op->getParentOp());
  for (Value operand : op->getOperands())
    if (isa<TensorType>(operand.getType()))
      hoist(operand);
  if (llvm::all_of(op->getOperands(), [&](Value operand) {
        return loop.isDefinedOutsideOfLoop(operand);
      }))
    op->moveBefore(loop);
}

/// How much of K threads decode into one slot of tensor memory. Shared memory
/// might have no room for so long a span, so it must be sure of its place.
static int64_t chooseTensorSpan(const DotGroup &group, bool hasAllDots) {
  if (!hasAllDots)
    return sliceDepth;
  int64_t rows = 0, sums = 0;
  DenseSet<Value> lefts;
  for (tile::DotOp dot : group) {
    if (isDecoded(dot.getRhs()) || !isDecodedInLoop(dot.getLhs()))
      return sliceDepth;
    rows += lefts.insert(dot.getLhs()).second ? dot.getType().getDimSize(0) : 0;
    sums += dot.getType().getNumElements();
  }
  int64_t depth = getDepth(group.front());
  return rows * depth / 2 + sums <= cost::wholeSmSums
             ? cost::chooseTensorSpan(depth, rows, sums)
             : sliceDepth;
}

static void slice(DotGroup &group, const Target &target, int64_t room,
                  bool allowsSpans) {
  OpBuilder builder(group.back());
  auto kernel = group.front()->getParentOfType<func::FuncOp>();
  bool isOrdered = tile::getSwitch(kernel, tile::kOrderedSumsAttr) == true;
  bool permutes = target.mma.takesLhsFromRegisters && !isOrdered &&
                  isWorthPermuting(group, target, room);
  // The dots of a chain take turns by spans, so those set the order of its sum.
  for (auto [earlier, dot] : llvm::zip(group, llvm::drop_begin(group)))
    allowsSpans &= !(isOrdered && continues(dot, earlier));
  int64_t span = sliceDepth;
  if (target.mma.needsFactorsInRegisters)
    span *= countShares(group.front());
  else if (target.mma.takesLhsFromTensorMemory && allowsSpans)
    span = chooseTensorSpan(group, findDots(kernel).size() == group.size());
  else if (permutes && allowsSpans)
    span = chooseSpan(group, room);
  SliceOrder order = SliceOrder::Stored;
  if (permutes)
    order = llvm::all_of(group, canInterleave) ? SliceOrder::Interleaved
                                               : SliceOrder::Dealt;
  // A warp shuffles whichever of its factors is smaller.
  constexpr int64_t usualWarpRows = 32;
  if (permutes && target.mma.needsFactorsInRegisters &&
      !isDecoded(group.front().getRhs()) &&
      group.front().getType().getDimSize(1) > usualWarpRows)
    order = SliceOrder::Runs;

  bool hasGain =
      llvm::any_of(getDecodings(group.front().getLhs()),
                   [](tile::ApplyScaleOp op) { return op.getGain() < 0; });

  // The dots of a chain share a sum, which the last one's result stands for.
  SmallVector<Value> sums;
  SmallVector<size_t> chains;
  for (auto [index, dot] : llvm::enumerate(group)) {
    if (index == 0 || !continues(dot, group[index - 1]))
      sums.push_back(dot.getAcc());
    chains.push_back(sums.size() - 1);
  }
  for (int64_t start = 0; start < getDepth(group.front()); start += span) {
    SpanCutter cutter(builder, target, start, span, order, hasGain);
    for (int64_t offset = 0; offset < span; offset += cutter.getDepth()) {
      for (auto [dot, chain] : llvm::zip(group, chains)) {
        Value lhs = cutter.cut(dot.getLhs(), 1, offset);
        Value rhs = cutter.cut(dot.getRhs(), 0, offset);
        sums[chain] =
            tile::DotOp::create(builder, dot.getLoc(), lhs, rhs, sums[chain]);
        if (target.mma.needsFactorsInRegisters)
          continue;
        if (isInvariant(dot.getLhs(), dot))
          hoist(lhs);
        if (isInvariant(dot.getRhs(), dot))
          hoist(rhs);
      }
    }
  }
  for (auto [dot, chain] : llvm::zip(group, chains)) {
    dot.replaceAllUsesWith(sums[chain]);
    dot.erase();
  }
}

namespace {
struct SliceDotsPass : tilegpu::impl::SliceDotsPassBase<SliceDotsPass> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target || failed(checkSequential(getOperation())))
      return signalPassFailure();

    SmallVector<DotGroup> groups;
    getOperation().walk([&](tile::DotOp dot) {
      if (getDepth(dot) < sliceDepth ||
          !(isDecoded(dot.getLhs()) || isDecoded(dot.getRhs())))
        return;
      if (groups.empty() || !canJoin(groups.back(), dot))
        groups.emplace_back();
      groups.back().push_back(dot);
    });
    if (groups.empty())
      return;
    int64_t room =
        forecastStagingRoom(getOperation(), *target, std::ssize(groups));
    DenseMap<Block *, bool> allowsSpans;
    for (DotGroup &group : groups)
      if (Block *block = group.front()->getBlock();
          !allowsSpans.contains(block))
        allowsSpans[block] =
            !loadsByThreads(block, getAnalysis<AxisAnalysis>());
    for (DotGroup &group : groups)
      slice(group, *target, room, allowsSpans.at(group.front()->getBlock()));
    eraseDeadOps(getOperation());
  }
};
} // namespace
