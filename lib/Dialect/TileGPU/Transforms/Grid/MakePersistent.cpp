//===- MakePersistent.cpp - A loop over programs --------------------------===//
//
// Programs may run in any order, so those of one cluster need nothing between
// them. They are dealt out in turn, which suits programs of equal length.
// Launch control lets the GPU hand them out instead, and stream-K shares those
// that make no full wave.
//
// Requires: no program waits for another. This is advised only for kernels
// without atomics and `while` loops.
//
//===----------------------------------------------------------------------===//

#include "StreamDeal.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/HostValues.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_MAKEPERSISTENTPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Programs are numbered along bands this wide on axis 0, so that those which
/// run at once cover about a square, and share the most operands.
static constexpr int64_t bandWidth = 8;

static std::array<Value, 3> locate(ImplicitLocOpBuilder &b, Value number,
                                   ArrayRef<Value> grid) {
  auto divide = [&](Value dividend, Value divisor) -> std::pair<Value, Value> {
    return {arith::DivUIOp::create(b, dividend, divisor),
            arith::RemUIOp::create(b, dividend, divisor)};
  };
  Value width = createI32(b, b.getLoc(), bandWidth);
  auto [z, inPlane] =
      divide(number, arith::MulIOp::create(b, grid[0], grid[1]));
  auto [band, inBand] =
      divide(inPlane, arith::MulIOp::create(b, width, grid[1]));
  Value first = arith::MulIOp::create(b, band, width);
  auto [y, step] =
      divide(inBand, arith::MinSIOp::create(
                         b, width, arith::SubIOp::create(b, grid[0], first)));
  return {arith::AddIOp::create(b, first, step), y, z};
}

namespace {
/// An empty loop, and the number of the program that a trip runs.
struct ProgramLoop {
  Operation *loop;
  Value number;
  /// The program goes in front of this op.
  Operation *end;
};
} // namespace

static ProgramLoop dealInTurn(ImplicitLocOpBuilder &b, Value count) {
  Value first = ClusterIdOp::create(b), step = NumClustersOp::create(b);
  auto loop = scf::ForOp::create(b, first, count, step);
  return {loop, loop.getInductionVar(), loop.getBody()->getTerminator()};
}

static ProgramLoop dealStretches(ImplicitLocOpBuilder &b, Value count,
                                 OwnDepthOp own) {
  StreamDeal deal(b, count);
  Value zero = createI32(b, b.getLoc(), 0), one = createI32(b, b.getLoc(), 1);
  auto loop = scf::ForOp::create(b, zero, deal.countTurns(), one);
  b.setInsertionPointToStart(loop.getBody());
  StreamDeal::Turn turn = deal.getTurn(loop.getInductionVar());
  own->replaceAllUsesWith(turn.depth);
  return {loop, turn.program, loop.getBody()->getTerminator()};
}

/// Each trip asks for the next program first, and reads the answer last.
static ProgramLoop takeOverClusters(ImplicitLocOpBuilder &b) {
  Type i32 = b.getI32Type();
  Value first = ClusterIdOp::create(b), zero = createI32(b, b.getLoc(), 0);
  auto loop = scf::WhileOp::create(b, i32, first);
  Value number =
      b.createBlock(&loop.getBefore(), {}, i32, b.getLoc())->getArgument(0);
  scf::ConditionOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::sge, number, zero),
      number);

  constexpr int64_t words = TakeClusterOp::answerBytes / sizeof(int32_t);
  LinearLayout layout(LinearLayout::Storage::SharedMemory, {words});
  RingOp ring = declareRing(
      loop, BufferType::get(i32, layout.appendSteps(Dim::Offset, 0, 1, words)),
      std::string("next program"));
  // The loads may be a program ahead of the MMAs, and those of the epilogue.
  ring.setDepth(3);

  number = b.createBlock(&loop.getAfter(), {}, i32, b.getLoc())->getArgument(0);
  auto acquire = RingAcquireOp::create(b, ring, Agent::Tma);
  TakeClusterOp::create(b, acquire.getBuffers()[0], acquire.getSlot());
  RingCommitOp::create(b, ring, acquire.getSlot(), Agent::Tma);
  auto wait = RingWaitOp::create(b, ring, Agent::Threads);
  Value next = TakenClusterOp::create(b, wait.getBuffers()[0]);
  RingReleaseOp::create(b, ring, wait.getSlot(), Agent::Threads);
  scf::YieldOp::create(b, next);
  return {loop, number, wait};
}

/// The op that says which part of K to run, if the kernel's sums still need it.
static OwnDepthOp findOwnDepth(func::FuncOp kernel) {
  if (tile::getSwitch(kernel, tile::kStreamKAttr) == true)
    eraseDeadOps(kernel);
  OwnDepthOp own;
  kernel.walk([&](OwnDepthOp op) { own = op; });
  if (!own || !own.getFinishes().use_empty())
    return own;
  OpBuilder builder(own);
  own.getFirst().replaceAllUsesWith(createI32(builder, own.getLoc(), 0));
  own.getEnd().replaceAllUsesWith(
      createI32(builder, own.getLoc(), OwnDepthOp::whole));
  return nullptr;
}

static FailureOr<bool> usesLaunchControl(func::FuncOp kernel, bool persists) {
  if (tile::getSwitch(kernel, tile::kLaunchControlAttr) != true)
    return false;
  const Target *target = getTarget(kernel);
  if (!target)
    return failure();
  StringRef obstacle = !persists ? "the kernel is not persistent"
                       : findOwnDepth(kernel)
                           ? "stream-K deals the programs out"
                       : !target->hasLaunchControl ? "the target lacks it"
                                                   : "";
  if (!obstacle.empty())
    emitRemark(kernel.getLoc(), "launch control does not apply: ") << obstacle;
  return obstacle.empty();
}

static void makePersistent(func::FuncOp kernel, bool takesOver) {
  OwnDepthOp own = findOwnDepth(kernel);
  Block &entry = kernel.front();
  SmallVector<Operation *> program = getProgram(entry);
  ImplicitLocOpBuilder b(kernel.getLoc(), entry.getTerminator());
  SmallVector<Value> grid;
  for (unsigned axis : {0, 1, 2})
    grid.push_back(tile::NumProgramsOp::create(b, axis));
  Value count = arith::MulIOp::create(
      b, arith::MulIOp::create(b, grid[0], grid[1]), grid[2]);
  auto [loop, number, end] = takesOver ? takeOverClusters(b)
                             : own     ? dealStretches(b, count, own)
                                       : dealInTurn(b, count);
  loop->setAttr(tripsAttrName, b.getAttr<TripsAttr>(Trips::Programs));

  b.setInsertionPoint(end);
  std::array<Value, 3> position = locate(b, number, grid);
  for (Operation *op : program)
    op->moveBefore(end);
  loop->walk([&](tile::ProgramIdOp id) {
    id.replaceAllUsesWith(position[id.getAxis()]);
    id.erase();
  });
  loop->walk([](OwnDepthOp op) { op.erase(); });
}

/// Whether all programs take equally long, and only stream tiles through rings.
/// Then a ring that is deep enough for one program is so for many.
static bool isWorthIt(func::FuncOp kernel) {
  bool usesTma = false;
  WalkResult walk = kernel.walk([&](Operation *op) {
    usesTma |= isa<TmaLoadOp>(op);
    auto isKnown = [](OpOperand *bound) {
      return getHostExpr(bound->get()).has_value();
    };
    auto acquire = dyn_cast<RingAcquireOp>(op);
    bool suits = !isa<scf::WhileOp, tile::AtomicRMWOp, tile::AtomicCASOp>(op);
    if (isa<scf::ForOp>(op))
      suits = llvm::all_of(getControlOperands(op), isKnown);
    else if (acquire && acquire.getAgent() != Agent::Mma)
      suits = op->getParentOfType<scf::ForOp>() != nullptr;
    return WalkResult(success(suits));
  });
  return usesTma && !walk.wasInterrupted() &&
         getCluster(kernel).getSplits() == 1 &&
         !kernel->hasAttr(tile::kNoWarpSpecializeAttr);
}

namespace {
struct MakePersistentPass
    : tilegpu::impl::MakePersistentPassBase<MakePersistentPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (failed(checkSequential(kernel)))
      return signalPassFailure();
    bool persists =
        tile::asksForPersistence(kernel) && kernel.getNumResults() == 0;
    FailureOr<bool> takesOver = usesLaunchControl(kernel, persists);
    if (failed(takesOver))
      return signalPassFailure();
    if (persists) {
      emitRemark(kernel.getLoc(), "each CTA runs one program after another");
      makePersistent(kernel, *takesOver);
    } else if (!kernel->hasAttr(tile::kPersistentAttr) && isWorthIt(kernel)) {
      OpBuilder builder(kernel.front().getTerminator());
      AdvisePersistenceOp::create(builder, kernel.getLoc());
    }
  }
};
} // namespace
