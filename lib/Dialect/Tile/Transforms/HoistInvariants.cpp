//===- HoistInvariants.cpp - Move invariant code out of loops -------------===//
//
// MLIR's own hoisting, extended to view loads. That is what brings a row's
// global scale, which the frontend loads with each tile, out of the K loop.
//
// Requires: the loop writes no global memory, and the load is not confined, so
// that it is harmless in front of a loop that never runs.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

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

static void hoist(LoopLikeOpInterface loop) {
  bool loadsMayMove = !mayWriteGlobalMemory(loop);
  moveLoopInvariantCode(
      loop.getLoopRegions(),
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [&](Operation *op, Region *) {
        auto load = dyn_cast<ViewLoadOp>(op);
        return isPure(op) || (loadsMayMove && load && !load.isConfined());
      },
      [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
}

namespace {
struct HoistInvariants : tile::impl::HoistInvariantsPassBase<HoistInvariants> {
  void runOnOperation() override { getOperation().walk(hoist); }
};
} // namespace
