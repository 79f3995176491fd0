//===- HoistInvariants.cpp - Move invariant code out of loops -------------===//
//
// MLIR's own hoisting, extended to view loads. That is what brings a row's
// global scale, which the frontend loads with each tile, out of the K loop.
//
// Requires: the loop writes no global memory, and the load is not confined, so
// that it is harmless in front of a loop that never runs. From a view that may
// be invalid in that case, it then reads nothing.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace quartile::tile {
#define GEN_PASS_DEF_HOISTINVARIANTSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

static bool mayWriteGlobalMemory(Operation *op) {
  auto effects = getEffectsRecursively(op);
  return !effects || llvm::any_of(*effects, [](const auto &effect) {
    return isa<MemoryEffects::Write>(effect.getEffect()) &&
           !isa<Host>(effect.getResource());
  });
}

/// Whether `view` is of an argument. The program may have made any other from
/// an address that is valid only if the loop runs.
static bool isAlwaysValid(Value view) {
  if (auto made = view.getDefiningOp<MakeViewOp>())
    return isAlwaysValid(made.getBase());
  if (auto select = view.getDefiningOp<arith::SelectOp>())
    return isAlwaysValid(select.getTrueValue()) &&
           isAlwaysValid(select.getFalseValue());
  return isa<BlockArgument>(view) &&
         isa<FunctionOpInterface>(view.getParentBlock()->getParentOp());
}

/// Moves the tile out of its view unless `loop` runs, so that nothing is read.
static void readOnlyIfLoopRuns(ViewLoadOp load, scf::ForOp loop) {
  ImplicitLocOpBuilder b(load.getLoc(), loop);
  Value runs = b.createOrFold<arith::CmpIOp>(
      loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                            : arith::CmpIPredicate::slt,
      loop.getLowerBound(), loop.getUpperBound());
  OpOperand &offset = load.getOffsetsMutable()[0];
  Value outside = arith::ConstantIntOp::create(b, INT32_MIN, 32);
  offset.set(b.createOrFold<arith::SelectOp>(runs, offset.get(), outside));
}

static void hoist(LoopLikeOpInterface loop) {
  bool loadsMayMove = !mayWriteGlobalMemory(loop);
  auto counted = dyn_cast<scf::ForOp>(loop.getOperation());
  moveLoopInvariantCode(
      loop.getLoopRegions(),
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [&](Operation *op, Region *) {
        auto load = dyn_cast<ViewLoadOp>(op);
        return isPure(op) || (loadsMayMove && load && !load.getConfined() &&
                              (counted || isAlwaysValid(load.getView())));
      },
      [&](Operation *op, Region *) {
        if (auto load = dyn_cast<ViewLoadOp>(op);
            load && !isAlwaysValid(load.getView()))
          readOnlyIfLoopRuns(load, counted);
        loop.moveOutOfLoop(op);
      });
}

namespace {
struct HoistInvariants : tile::impl::HoistInvariantsPassBase<HoistInvariants> {
  void runOnOperation() override { getOperation().walk(hoist); }
};
} // namespace
