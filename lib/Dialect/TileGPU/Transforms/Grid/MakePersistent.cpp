//===- MakePersistent.cpp - A loop over programs --------------------------===//
//
// Programs may run in any order, so those of one cluster need nothing between
// them. They are dealt out in turn, which suits programs of equal length.
//
// Requires: no program waits for another. This is advised only for kernels
// without atomics and `while` loops.
//
//===----------------------------------------------------------------------===//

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

static void makePersistent(func::FuncOp kernel) {
  Block &entry = kernel.front();
  SmallVector<Operation *> program = getProgram(entry);
  ImplicitLocOpBuilder b(kernel.getLoc(), entry.getTerminator());
  SmallVector<Value> grid;
  for (unsigned axis : {0, 1, 2})
    grid.push_back(tile::NumProgramsOp::create(b, axis));
  Value count = arith::MulIOp::create(
      b, arith::MulIOp::create(b, grid[0], grid[1]), grid[2]);
  Value first = ClusterIdOp::create(b), step = NumClustersOp::create(b);
  auto loop = scf::ForOp::create(b, first, count, step);
  loop->setAttr(tripsAttrName, b.getAttr<TripsAttr>(Trips::Programs));

  b.setInsertionPoint(loop.getBody()->getTerminator());
  std::array<Value, 3> position = locate(b, loop.getInductionVar(), grid);
  for (Operation *op : program)
    op->moveBefore(loop.getBody()->getTerminator());
  loop.walk([&](tile::ProgramIdOp id) {
    id.replaceAllUsesWith(position[id.getAxis()]);
    id.erase();
  });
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
    std::optional<bool> isWanted =
        tile::getSwitch(kernel, tile::kPersistentAttr);
    if (isWanted == true && kernel.getNumResults() == 0) {
      emitRemark(kernel.getLoc(), "each CTA runs one program after another");
      makePersistent(kernel);
    } else if (!isWanted && isWorthIt(kernel)) {
      OpBuilder builder(kernel.front().getTerminator());
      AdvisePersistenceOp::create(builder, kernel.getLoc());
    }
  }
};
} // namespace
