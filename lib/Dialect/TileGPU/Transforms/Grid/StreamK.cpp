//===- StreamK.cpp - Any part of the K loop on a cluster ------------------===//
//
// Several clusters may then run one program, each with some of its trips. All
// run the rest of it too, but only the last has the whole sums, and stores.
//
// Requires: the loop only adds to its accumulators. Nothing but the stores can
// tell that the program runs again, or that it sees partial sums. The order of
// the additions changes.
//
//===----------------------------------------------------------------------===//

#include "Cutting/Sharing.h"
#include "SumLoop.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_STREAMKPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static bool isStore(Operation *op) {
  return isa<tile::StoreOp, tile::ViewStoreOp>(op);
}

/// Whether all that is computed from the results of `loop` runs once, and can
/// do no harm if they are partial sums.
static bool onlyFeedsStores(scf::ForOp loop) {
  SetVector<Operation *> users(llvm::from_range, loop->getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *user = users[next];
    if ((!isStore(user) && !isMemoryEffectFree(user)) ||
        isa<RegionBranchOpInterface>(user) ||
        user->hasTrait<OpTrait::IsTerminator>() ||
        user->getParentOfType<LoopLikeOpInterface>())
      return false;
    users.insert_range(user->getUsers());
  }
  return true;
}

static StringRef findObstacle(func::FuncOp kernel, const SumLoop &sums) {
  if (!tile::asksForPersistence(kernel) || kernel.getNumResults() != 0)
    return "the kernel is not persistent";
  if (getCluster(kernel).getSplits() > 1)
    return "K is split within a cluster";
  if (tile::getSwitch(kernel, tile::kOrderedSumsAttr) == true)
    return "its sums are ordered";
  if (!sums.obstacle.empty())
    return sums.obstacle;
  if (sums.loop->getParentOfType<LoopLikeOpInterface>())
    return "its K loop lies in another loop";
  if (!onlyFeedsStores(sums.loop))
    return "its sums reach a loop, a branch, or an effect other than a store";
  if (contains<tile::PrintOp>(kernel))
    return "it prints";
  SmallVector<Operation *> accesses = findAccesses(kernel);
  for (Operation *write :
       llvm::filter_to_vector(accesses, writesGlobalMemory)) {
    if (!isStore(write))
      return "it has an atomic, a barrier, a volatile load or assembly with "
             "side effects";
    if (llvm::any_of(accesses, [&](Operation *other) {
          return !isStore(other) && mayAlias(other, write);
        }))
      return "it may load what it stores";
  }
  return {};
}

static void stream(scf::ForOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value trips = countTrips(b, loop);
  Value whole = createIndex(b, loop, OwnDepthOp::whole);
  Value each = b.createOrFold<arith::DivUIOp>(trips, whole);
  Value rest = b.createOrFold<arith::RemUIOp>(trips, whole);
  // This is `trips * depth / whole`, with no overflow.
  auto getTrip = [&](Value depth) -> Value {
    if (depth.getType() != trips.getType())
      depth = arith::ExtUIOp::create(b, trips.getType(), depth);
    Value ofRest = b.createOrFold<arith::MulIOp>(depth, rest);
    Value ofEach = b.createOrFold<arith::MulIOp>(depth, each);
    return b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::DivUIOp>(ofRest, whole), ofEach);
  };
  auto own = OwnDepthOp::create(b);
  Value first = getTrip(own.getFirst());
  keepTrips(loop, first, getTrip(own.getEnd()));

  Value zero =
      arith::ConstantOp::create(b, b.getZeroAttr(loop.getResult(0).getType()));
  b.setInsertionPointAfter(loop);
  for (auto [init, result] :
       llvm::zip_equal(loop.getInitArgsMutable(), loop.getResults())) {
    auto sum =
        WholeSumOp::create(b, result, own.getFinishes(), own.getEarlier());
    result.replaceAllUsesExcept(addInitialValue(b, b.getLoc(), init.get(), sum),
                                sum);
    init.set(zero);
  }
}

namespace {
struct StreamKPass : tilegpu::impl::StreamKPassBase<StreamKPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (tile::getSwitch(kernel, tile::kStreamKAttr) != true)
      return markAllAnalysesPreserved();
    if (failed(checkSequential(kernel)))
      return signalPassFailure();
    SumLoop sums = findSumLoop(findDots(kernel));
    if (StringRef obstacle = findObstacle(kernel, sums); obstacle.empty())
      stream(sums.loop);
    else
      emitRemark(kernel.getLoc(), "stream-K does not apply: ") << obstacle;
  }
};
} // namespace
