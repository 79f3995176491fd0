//===- OverlapAccumulators.cpp - Two slots in less room -------------------===//
//
// slot 0  | 0 | 1 | 2 | 3 |
//     slot 1              | 0 | 1 | 2 | 3 |
//
// The epilogue goes through slot 0 backwards and slot 1 forwards, so either way
// the shared piece comes first. Once it is read, the next tile's MMAs can
// start.
//
// Expects: epilogues are loops over pieces.
//
//===----------------------------------------------------------------------===//

#include "Budget/Resources.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/IR/Matchers.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_OVERLAPACCUMULATORSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// A loop that reads accumulators a piece at a time.
struct Drain {
  scf::ForOp loop;
  int64_t pieceColumns = 0;
  SmallVector<RingWaitOp> waits;
  LoadTensorOp lastRead;
};
} // namespace

/// The wait whose slot `load` reads a piece of on each trip of `loop`, if that
/// is the only reading of a ring that is filled again and again.
static RingWaitOp findDrainedSlot(LoadTensorOp load, scf::ForOp loop) {
  auto slice = load.getBuffer().getDefiningOp<BufferSliceOp>();
  auto wait = slice ? slice.getSrc().getDefiningOp<RingWaitOp>() : nullptr;
  if (!wait || wait->getBlock() != loop->getBlock() ||
      !wait->getParentOfType<LoopLikeOpInterface>() ||
      !llvm::hasSingleElement(wait.getBuffers()) ||
      !slice.getSrc().hasOneUse() || !slice->hasOneUse() ||
      !wait.getSlot().hasOneUse() ||
      !isa<RingReleaseOp>(*wait.getSlot().user_begin()))
    return nullptr;
  APInt step;
  bool walksAlong =
      matchPattern(slice.getOffsets()[1],
                   m_Op<arith::MulIOp>(matchers::m_Val(loop.getInductionVar()),
                                       m_ConstantInt(&step))) &&
      step == load.getType().getDimSize(1) &&
      matchPattern(loop.getLowerBound(), m_Zero()) &&
      matchPattern(loop.getStep(), m_One());
  auto ring = wait.getRing().getDefiningOp<RingOp>();
  bool isOnlyConsumer =
      llvm::count_if(ring->getUsers(), llvm::IsaPred<RingWaitOp>) == 1;
  return walksAlong && isOnlyConsumer && !ring.getDepth() ? wait : nullptr;
}

static std::optional<Drain> matchDrain(scf::ForOp loop) {
  Drain drain = {loop};
  for (LoadTensorOp load : loop.getOps<LoadTensorOp>()) {
    RingWaitOp wait = findDrainedSlot(load, loop);
    if (!wait)
      return std::nullopt;
    drain.waits.push_back(wait);
    drain.pieceColumns = load.getType().getDimSize(1);
    drain.lastRead = load;
  }
  if (drain.waits.empty() || getTrips(loop) != Trips::Pieces)
    return std::nullopt;
  return drain;
}

static void overlap(Drain &drain) {
  scf::ForOp loop = drain.loop;
  Location loc = loop.getLoc();
  Value trip = loop.getInductionVar();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(trip.getUses()));
  auto b = ImplicitLocOpBuilder::atBlockBegin(loc, loop.getBody());
  auto isZero = [&](Value value) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, value,
                                 createI32(b, loc, 0));
  };

  // The rings are filled together, so all are at the same slot.
  RingWaitOp first = drain.waits.front();
  Value position = RingPositionOp::create(b, first.getRing(), first.getSlot());
  Value last =
      arith::SubIOp::create(b, loop.getUpperBound(), createI32(b, loc, 1));
  Value piece = arith::SelectOp::create(
      b, isZero(position), arith::SubIOp::create(b, last, trip), trip);
  for (OpOperand *use : uses)
    use->set(piece);

  b.setInsertionPointAfter(drain.lastRead);
  auto once = scf::IfOp::create(b, isZero(trip));
  for (RingWaitOp wait : drain.waits) {
    auto users = wait.getSlot().getUsers();
    (*llvm::find_if(users, llvm::IsaPred<RingReleaseOp>))
        ->moveBefore(once.thenYield());
    auto ring = wait.getRing().getDefiningOp<RingOp>();
    ring.setDepth(2);
    ring.setOverlap(drain.pieceColumns);
  }
  emitRemark(drain.lastRead.getLoc())
      << "successive accumulators overlap by " << drain.pieceColumns
      << " columns of tensor memory";
}

namespace {
struct OverlapAccumulatorsPass
    : tilegpu::impl::OverlapAccumulatorsPassBase<OverlapAccumulatorsPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target || failed(checkSequential(kernel)))
      return signalPassFailure();
    if (kernel->hasAttr(tile::kNoWarpSpecializeAttr))
      return;
    SmallVector<Drain, 2> drains;
    kernel.walk([&](scf::ForOp loop) {
      if (std::optional<Drain> drain = matchDrain(loop))
        drains.push_back(std::move(*drain));
    });
    for (Drain &drain : drains) {
      int64_t excess =
          static_cast<int64_t>(MemoryNeeds(kernel).tensor.getSize()) -
          target->tensorMemoryColumns;
      for (RingWaitOp wait : drain.waits)
        excess += wait.getRing().getType().getBuffers()[0].getPitch();
      if (excess > 0 && excess <= drain.pieceColumns * std::ssize(drain.waits))
        overlap(drain);
    }
  }
};
} // namespace
