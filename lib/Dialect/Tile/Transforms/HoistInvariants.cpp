//===- HoistInvariants.cpp - Move invariant code out of loops -------------===//
//
// MLIR's own hoisting, extended to view loads and to vectors that are loaded
// through pointers. That is what brings a row's global scale, which the
// frontend loads with each tile, and the indices of a gather out of the K loop.
//
// Requires: the loop writes no global memory, and the load is not confined, so
// that it is harmless in front of a loop that never runs. From a view that may
// be invalid in that case, and through pointers, it then reads nothing. A
// division that such a load needs then divides by one.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Analysis/SliceAnalysis.h"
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

static Value createRuns(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  return b.createOrFold<arith::CmpIOp>(
      loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                            : arith::CmpIPredicate::slt,
      loop.getLowerBound(), loop.getUpperBound());
}

/// Moves the tile out of its view unless `loop` runs, so that nothing is read.
static void readOnlyIfLoopRuns(ViewLoadOp load, scf::ForOp loop) {
  ImplicitLocOpBuilder b(load.getLoc(), loop);
  Value runs = createRuns(b, loop);
  OpOperand &offset = load.getOffsetsMutable()[0];
  Value outside = arith::ConstantIntOp::create(b, INT32_MIN, 32);
  offset.set(b.createOrFold<arith::SelectOp>(runs, offset.get(), outside));
}

static void readOnlyIfLoopRuns(LoadOp load, scf::ForOp loop) {
  ImplicitLocOpBuilder b(load.getLoc(), loop);
  Value mask =
      SplatOp::create(b, createRuns(b, loop), getShape(load.getType()));
  if (load.getMask())
    mask = arith::AndIOp::create(b, load.getMask(), mask);
  load.getMaskMutable().assign(mask);
}

static bool isVector(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile && llvm::is_contained(tile.getShape(), tile.getNumElements());
}

/// Whether `op` loads one row or column, which takes few registers to keep.
static bool loadsVector(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  return load && !load.getIsVolatile() && isVector(load.getType());
}

/// Whether `op` is a division on which the place of a row or column depends.
static bool placesVector(Operation *op) {
  if (!isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          op) ||
      isa<TensorType>(op->getResult(0).getType()))
    return false;
  SetVector<Operation *> users;
  getForwardSlice(op, &users, ForwardSliceOptions([&](Operation *user) {
                    return user->getBlock() == op->getBlock() &&
                           (isa<ViewLoadOp>(user) ||
                            llvm::none_of(user->getResultTypes(),
                                          llvm::IsaPred<TensorType>));
                  }));
  return llvm::any_of(users, [](Operation *user) {
    return isa<ViewLoadOp>(user) && isVector(user->getResult(0).getType());
  });
}

static void divideOnlyIfLoopRuns(Operation *division, scf::ForOp loop) {
  ImplicitLocOpBuilder b(division->getLoc(), loop);
  Value divisor = division->getOperand(1);
  Value one = arith::ConstantIntOp::create(b, divisor.getType(), 1);
  division->setOperand(
      1, b.createOrFold<arith::SelectOp>(createRuns(b, loop), divisor, one));
}

static void hoist(LoopLikeOpInterface loop) {
  bool loadsMayMove = !mayWriteGlobalMemory(loop);
  auto counted = dyn_cast<scf::ForOp>(loop.getOperation());
  moveLoopInvariantCode(
      loop.getLoopRegions(),
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [&](Operation *op, Region *) {
        auto load = dyn_cast<ViewLoadOp>(op);
        bool canMove = load ? !load.getConfined() &&
                                  (counted || isAlwaysValid(load.getView()))
                            : counted && (loadsVector(op) || placesVector(op));
        return isPure(op) || (loadsMayMove && canMove);
      },
      [&](Operation *op, Region *) {
        if (auto load = dyn_cast<ViewLoadOp>(op);
            load && !isAlwaysValid(load.getView()))
          readOnlyIfLoopRuns(load, counted);
        if (auto load = dyn_cast<LoadOp>(op))
          readOnlyIfLoopRuns(load, counted);
        if (!isPure(op) && placesVector(op))
          divideOnlyIfLoopRuns(op, counted);
        loop.moveOutOfLoop(op);
      });
}

namespace {
struct HoistInvariants : tile::impl::HoistInvariantsPassBase<HoistInvariants> {
  void runOnOperation() override { getOperation().walk(hoist); }
};
} // namespace
