//===- SplitK.cpp - The K loop on several CTAs ----------------------------===//
//
// Each split takes a run of the loop's trips and starts from zero. The initial
// values are added to the shares of the sums, once. Shares are a power of two,
// so any further splits repeat a share's epilogue and write nothing.
//
// Requires: the loop only adds to its accumulators, and the CTAs can share the
// epilogue: see Sharing.cpp. The order of the additions changes.
//
//===----------------------------------------------------------------------===//

#include "Cutting/Sharing.h"
#include "SumLoop.h"
#include "Support/Preconditions.h"
#include "Support/Rings.h"

#include "quartile/Cost/GridRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/HostValues.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/IR/Matchers.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SPLITKPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The trips of `loop`, for the host, which has only signed division.
static Value countTripsOnHost(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  Value span = getSpan(b, loop);
  Value spare =
      b.createOrFold<arith::SubIOp>(loop.getStep(), createIndex(b, loop, 1));
  return b.createOrFold<arith::DivSIOp>(
      b.createOrFold<arith::AddIOp>(span, spare), loop.getStep());
}

/// Each split takes whole groups of this many trips. Ordered sums must divide K
/// alike whatever a trip's depth.
static int64_t countGroupedTrips(func::FuncOp kernel) {
  if (tile::getSwitch(kernel, tile::kOrderedSumsAttr) != true)
    return 1;
  Type factor = findDots(kernel).front()->getOperand(0).getType();
  return std::max<int64_t>(cost::orderedSplitDepth / tile::getShape(factor)[1],
                           1);
}

static void takeOwnTrips(scf::ForOp loop, Value split, int64_t splits,
                         int64_t grouped) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  if (Type type = loop.getStep().getType(); type != split.getType())
    split = arith::ExtUIOp::create(b, type, split);
  Value trips = countTrips(b, loop);
  Value count = createIndex(b, loop, splits);
  Value size = grouped > 1 ? createIndex(b, loop, grouped) : Value();
  Value groups = size ? arith::CeilDivUIOp::create(b, trips, size) : trips;
  Value each = arith::DivUIOp::create(b, groups, count);
  Value longer = arith::RemUIOp::create(b, groups, count);
  auto getFirstTrip = [&](Value number) -> Value {
    Value group =
        arith::AddIOp::create(b, arith::MulIOp::create(b, number, each),
                              arith::MinSIOp::create(b, number, longer));
    if (!size)
      return group;
    return arith::MinUIOp::create(b, arith::MulIOp::create(b, group, size),
                                  trips);
  };
  Value one = createIndex(b, loop, 1), first = getFirstTrip(split);
  Value next = getFirstTrip(arith::AddIOp::create(b, split, one));

  keepTrips(loop, first, next);
}

/// Whether the epilogue loads what it stores, so that no CTA may repeat it.
static bool updatesInPlace(func::FuncOp kernel, const TileCut &cut) {
  return llvm::any_of(findAccesses(kernel), [&](Operation *load) {
    return !writesGlobalMemory(load) &&
           llvm::any_of(cut.getWrites(), [&](Operation *write) {
             return writesGlobalMemory(write) && mayAlias(load, write);
           });
  });
}

/// Has the splits beyond the shares repeat the first ones, short of writing.
static void repeatShares(TileCut &cut, Value split, int64_t shares) {
  ImplicitLocOpBuilder b(split.getLoc(), split.getDefiningOp()->getNextNode());
  Value count = arith::ConstantIntOp::create(b, shares, 32);
  Value hasShare =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ult, split, count);
  cut.begin(arith::RemUIOp::create(b, split, count));
  for (Operation *write : cut.getWrites()) {
    b.setInsertionPoint(write);
    write->moveBefore(scf::IfOp::create(b, hasShare).thenYield());
  }
}

namespace {
/// How the epilogue is shared out.
struct Plan {
  TileCut cut;
  unsigned axis = 0;
  std::string obstacle;
};

struct SplitKPass : tilegpu::impl::SplitKPassBase<SplitKPass> {
  Plan plan(scf::ForOp loop, int64_t splits, unsigned axis) {
    Plan plan = {TileCut(llvm::bit_floor<uint64_t>(splits)), axis};
    plan.cut.provide(loop.getResults(), axis);
    plan.cut.needFor(
        llvm::to_vector(llvm::make_pointer_range(loop.getInitArgsMutable())),
        axis);
    plan.obstacle = findSharingObstacle(getOperation(), plan.cut,
                                        getAnalysis<AxisAnalysis>());
    if (plan.obstacle.empty() && plan.cut.crossesControlFlow())
      plan.obstacle = "its sums pass through another loop or a branch";
    return plan;
  }

  /// Shares of rows come first, as they keep the stores wide.
  Plan plan(scf::ForOp loop, int64_t splits) {
    Plan rows = plan(loop, splits, 0);
    return rows.obstacle.empty() ? std::move(rows) : plan(loop, splits, 1);
  }

  void split(scf::ForOp loop, Plan &plan, unsigned splits) {
    func::FuncOp kernel = getOperation();
    ClusterAttr cluster = getCluster(kernel);
    unsigned shares = llvm::bit_floor(splits);
    if (shares < splits && updatesInPlace(kernel, plan.cut)) {
      emitRemark(loop.getLoc(), "an epilogue that loads what it stores needs "
                                "a power of two of splits");
      splits = shares;
    }
    kernel->setAttr(clusterAttrName,
                    ClusterAttr::get(&getContext(), cluster.getParts(), splits,
                                     cluster.getPair(), cluster.getSwapped()));
    emitRemark(loop.getLoc()) << "K is split over " << splits << " CTAs";
    Value split = beginSharing(kernel, plan.cut, ClusterAxis::Split);
    if (shares < splits)
      repeatShares(plan.cut, split, shares);
    takeOwnTrips(loop, split, splits, countGroupedTrips(kernel));

    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    Value zero = arith::ConstantOp::create(
        b, b.getZeroAttr(loop.getResult(0).getType()));
    b.setInsertionPointAfter(loop);
    SmallVector<Type> types(loop.getNumResults(),
                            plan.cut.getPartType(zero, plan.axis));
    auto sums = SumSplitsOp::create(b, types, loop.getResults(), plan.axis);
    for (auto [init, result, share] : llvm::zip_equal(
             loop.getInitArgsMutable(), loop.getResults(), sums.getShares())) {
      Value total = share;
      if (!matchPattern(init.get(), m_AnyZeroFloat()))
        total = arith::AddFOp::create(
            b, plan.cut.getPart(init.get(), plan.axis), share);
      plan.cut.setPart(result, plan.axis, total);
      init.set(zero);
    }
    plan.cut.finish(kernel);
  }

  void advise(scf::ForOp loop, ArrayRef<Operation *> dots,
              const Target &target) {
    func::FuncOp kernel = getOperation();
    ArrayRef<int64_t> shape = getCutShape(dots.front());
    int64_t most = target.ctasPerCluster / getCluster(kernel).getParts();
    auto isKnown = [](Value bound) { return getHostExpr(bound).has_value(); };
    // A dot with one row leaves room for many CTAs on an SM.
    if (loop->getParentOp() != kernel || llvm::is_contained(shape, 1) ||
        kernel->hasAttr(tile::kNoTMAAttr) || tile::asksForPersistence(kernel) ||
        tile::getSwitch(kernel, tile::kOrderedSumsAttr) == true ||
        llvm::product_of(shape) * loop.getNumResults() > cost::mostSplitSums ||
        !loop.getStep().getType().isInteger(32) ||
        !llvm::all_of(loop->getOperands().take_front(3), isKnown) ||
        !plan(loop, most).obstacle.empty())
      return;

    int64_t depth = 0;
    for (Operation *dot : dots)
      depth += tile::getShape(dot->getOperand(0).getType())[1];
    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    Value count = b.createOrFold<arith::DivSIOp>(
        countTripsOnHost(b, loop),
        createIndex(b, loop,
                    llvm::divideCeilSigned(cost::leastSplitDepth, depth)));
    AdviseSplitsOp::create(b, count);
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target || failed(checkSequential(kernel)))
      return signalPassFailure();
    auto requested = kernel->getAttrOfType<IntegerAttr>(tile::kSplitKAttr);
    int64_t splits = requested ? requested.getInt() : 0;
    ClusterAttr cluster = getCluster(kernel);
    if (splits == 1 || cluster.getSplits() > 1)
      return;
    if (int64_t most = ClusterAttr::maxSize / cluster.getParts();
        requested && (splits < 1 || splits > most)) {
      emitError(kernel.getLoc())
          << "split_k must be from 1 to " << most << ", not " << splits;
      return signalPassFailure();
    }

    SmallVector<Operation *> dots = findDots(kernel);
    auto [loop, obstacle] = findSumLoop(dots);
    if (!target->hasClusters())
      obstacle = "the target has no clusters";
    if (obstacle.empty() && !requested)
      return advise(loop, dots, *target);
    if (obstacle.empty()) {
      Plan shares = plan(loop, splits);
      if (shares.obstacle.empty())
        return split(loop, shares, splits);
      obstacle = shares.obstacle;
    }
    if (requested)
      emitRemark(kernel.getLoc(), "K is not split: ") << obstacle;
  }
};
} // namespace
