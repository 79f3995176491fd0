//===- Steps.cpp - The instructions of tcgen05 MMAs -----------------------===//
//
// Reading its left factor takes an MMA as long as multiplying 64 columns. MMAs
// that share that factor therefore take turns step by step, and all but the
// first find it in the tensor core's collector.
//
// Requires: an MMA that is delayed for this passes nothing that waits for it or
// touches its accumulator.
//
//===----------------------------------------------------------------------===//

#include "Steps.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

using Run = SmallVector<MmaOp, 2>;

static bool canCollect(MmaOp mma) {
  // Peers have used the collector only with NVFP4.
  bool isNvfp4 =
      mma.getLhsScales() &&
      isa<Float8E4M3FNType>(mma.getLhsScales().getType().getElementType());
  if (!tile::getSwitch(mma->getParentOfType<func::FuncOp>(),
                       tile::kCollectorAttr)
           .value_or(isNvfp4))
    return false;
  ArrayRef<int64_t> shape = mma.getAcc().getType().getShape();
  return mma.getLhs().getType().isShared() && shape[0] == tensorMemoryLanes &&
         shape[1] <= maxMmaColumns;
}

static bool canJoin(const Run &run, MmaOp mma) {
  return llvm::all_of(run, [&](MmaOp earlier) {
    return canCollect(earlier) && canCollect(mma) &&
           earlier.getLhs() == mma.getLhs() &&
           earlier.getDeep() == mma.getDeep() &&
           earlier.getAcc() != mma.getAcc();
  });
}

/// Whether `op` only gets the operands of a later MMA ready.
static bool canBePassed(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<RingAcquireOp, CopyScalesOp, LoadSharedOp, StoreSharedOp,
            TmaLoadOp>([](auto) { return true; })
      .Case([](RingCommitOp commit) { return commit.getAgent() != Agent::Mma; })
      .Case([](RingWaitOp wait) {
        return llvm::all_of(wait.getRing().getType().getBuffers(),
                            std::mem_fn(&BufferType::isShared));
      })
      .Default(isPure(op));
}

static void interleave(const Run &run) {
  MmaOp last = run.back();
  emitRemark(last.getLoc())
      << run.size() << " dots share their left factor through the collector";
  OpBuilder builder(last);
  for (size_t step : llvm::seq(last.getSteps().size())) {
    for (MmaOp mma : run) {
      auto one = cast<MmaOp>(builder.clone(*mma));
      one.setStep(step);
      one.setReuses(mma != run.front());
      one.setKeeps(mma != last);
    }
  }
  for (MmaOp mma : run)
    mma.erase();
}

static void collect(Block *block) {
  SmallVector<Run> runs(1);
  for (Operation &op : *block) {
    auto mma = dyn_cast<MmaOp>(op);
    if (mma ? !canJoin(runs.back(), mma)
            : !runs.back().empty() && !canBePassed(&op))
      runs.emplace_back();
    if (mma)
      runs.back().push_back(mma);
  }
  for (const Run &run : runs)
    if (run.size() > 1)
      interleave(run);
}

void tilegpu::chooseSteps(func::FuncOp kernel, const Target &target) {
  if (tile::getSwitch(kernel, tile::kDeepMmasAttr) == true) {
    kernel.walk([&](MmaOp mma) {
      // A step is rounded as a whole, so its depth shows in the sums.
      mma.setDeep(target.mma.hasDeepFp4 && mma.canBeDeep() &&
                  tile::getSwitch(kernel, tile::kOrderedSumsAttr) != true);
      if (!mma.getDeep())
        emitRemark(mma.getLoc(), "this dot has no deep MMAs: they need "
                                 "sm_103a, FP4 on both sides, a tile with "
                                 "128 rows in each CTA, 128 or 256 columns and "
                                 "256 of K, and sums that are not ordered");
    });
  }
  kernel.walk(collect);
}
