//===- HintEvictions.cpp - Tiles that are read once -----------------------===//

#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Target/Descriptors.h"

#include "llvm/ADT/MapVector.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_HINTEVICTIONSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr unsigned gridAxes = 3;

/// A bit for each axis of the grid that the box's position depends on.
static unsigned findGridAxes(TmaLoadOp load) {
  SmallVector<Value> position = load.getCoordinates();
  position.push_back(load.getMap());
  unsigned axes = 0;
  for (Value source : findSources(position))
    if (auto id = source.getDefiningOp<tile::ProgramIdOp>())
      axes |= 1 << id.getAxis();
  return axes;
}

static void hint(TmaLoadOp load, unsigned axes) {
  ImplicitLocOpBuilder b(load.getLoc(), load);
  Value isReadOnce = arith::ConstantIntOp::create(b, 1, 1);
  for (unsigned axis = 0; axis < gridAxes; ++axis)
    if (!(axes >> axis & 1))
      isReadOnce = b.createOrFold<arith::AndIOp>(
          isReadOnce,
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                tile::NumProgramsOp::create(b, axis),
                                createI32(b, b.getLoc(), 1)));
  auto encode = [&](CachePolicy policy) -> Value {
    return arith::ConstantIntOp::create(b, static_cast<int64_t>(policy), 64);
  };
  load.getPolicyMutable().assign(
      arith::SelectOp::create(b, isReadOnce, encode(CachePolicy::EvictFirst),
                              encode(CachePolicy::Normal)));
}

namespace {
struct HintEvictionsPass
    : tilegpu::impl::HintEvictionsPassBase<HintEvictionsPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (failed(checkSequential(kernel)))
      return signalPassFailure();
    if (tile::getSwitch(kernel, tile::kEvictionHintsAttr) == false)
      return;
    llvm::MapVector<TmaLoadOp, unsigned> loads;
    unsigned all = 0;
    kernel.walk(
        [&](TmaLoadOp load) { all |= loads[load] = findGridAxes(load); });
    // Where all tiles depend on an axis, programs along it may still share
    // them.
    for (auto [load, axes] : loads)
      if (axes && axes != all && !load.getPolicy())
        hint(load, axes);
  }
};
} // namespace
