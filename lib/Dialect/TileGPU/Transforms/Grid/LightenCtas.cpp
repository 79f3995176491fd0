//===- LightenCtas.cpp - Many small CTAs in place of roles ----------------===//
//
// Roles and deep rings hide latency within one CTA, which then fills its SM.
// That pays only in long loops over large tiles. Other programs do better if
// they are small, so that several on an SM hide each other's latency.
//
//===----------------------------------------------------------------------===//

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_LIGHTENCTASPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static std::optional<int64_t> getCount(func::FuncOp kernel, StringRef option) {
  auto count = kernel->getAttrOfType<IntegerAttr>(option);
  return count ? std::optional(count.getInt()) : std::nullopt;
}

/// Whether `kernel` has an option that a light CTA could not honour.
static bool asksForSchedule(func::FuncOp kernel) {
  auto isOn = [&](StringRef option) {
    return tile::getSwitch(kernel, option) == true;
  };
  auto isSeveral = [&](StringRef option) {
    return getCount(kernel, option) > 1;
  };
  return tile::asksForPersistence(kernel) || isOn(tile::kAsyncStoresAttr) ||
         isOn(tile::kOrderedSumsAttr) || isSeveral(tile::kNumCTAsAttr) ||
         isSeveral(tile::kSplitKAttr) || isSeveral(tile::kResidentsAttr);
}

/// None if any factor is scaled or FP8, which only the usual schedules serve.
static SmallVector<tile::DotOp> findPlainDots(func::FuncOp kernel) {
  SmallVector<tile::DotOp> dots;
  WalkResult walk = kernel.walk([&](Operation *op) {
    auto dot = dyn_cast<tile::DotOp>(op);
    if (dot)
      dots.push_back(dot);
    return WalkResult(failure(
        isa<tile::DotScaledOp, tile::DotMixedOp, tile::ApplyScaleOp>(op) ||
        (dot && getElementTypeOrSelf(dot.getLhs()).isFloat(8))));
  });
  if (walk.wasInterrupted())
    dots.clear();
  return dots;
}

/// Whether threads store on each trip of the loop around `dot`, as they do the
/// state of a recurrence.
static bool storesInLoop(tile::DotOp dot) {
  Operation *loop = dot->getParentOfType<LoopLikeOpInterface>();
  return loop && contains<tile::StoreOp, tile::ViewStoreOp>(loop);
}

/// Whether dots lie in loops that end before a pipeline would fill.
static bool hasOnlyBriefLoops(ArrayRef<tile::DotOp> dots) {
  constexpr uint64_t mostTrips = 4;
  bool hasLoop = false;
  for (Operation *op : dots) {
    while ((op = op->getParentOfType<LoopLikeOpInterface>())) {
      std::optional<APInt> trips =
          cast<LoopLikeOpInterface>(op).getStaticTripCount();
      if (!trips || trips->ugt(mostTrips))
        return false;
      hasLoop = true;
    }
  }
  return hasLoop;
}

/// Whether a warpgroup is more than the kernel asks for, or its MMAs would be
/// mostly padding.
static bool suitsSingleWarps(ArrayRef<tile::DotOp> dots,
                             std::optional<int64_t> warps) {
  constexpr int64_t leastWarpgroupSide = 64, mostSumsOfWarp = 128 * warpSize;
  int64_t side = 0, sums = 0;
  for (tile::DotOp dot : dots) {
    side = std::max(side, *llvm::max_element(dot.getType().getShape()));
    sums = std::max(sums, dot.getType().getNumElements());
  }
  if (warps && *warps < warpgroupWarps)
    return sums <= *warps * mostSumsOfWarp;
  if (dots.size() > 1 || hasOnlyBriefLoops(dots))
    return side < leastWarpgroupSide;
  // The loads of a GEMM gain from TMA and from splits of K.
  return side <= leastWarpgroupSide && storesInLoop(dots.front());
}

namespace {
struct LightenCtasPass : tilegpu::impl::LightenCtasPassBase<LightenCtasPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Target *target = getTarget(module);
    if (!target)
      return signalPassFailure();
    auto kernels = module.getOps<func::FuncOp>();
    if (target->mma.needsFactorsInRegisters || !llvm::hasSingleElement(kernels))
      return;
    func::FuncOp kernel = *kernels.begin();
    SmallVector<tile::DotOp> dots = findPlainDots(kernel);
    if (dots.empty() || asksForSchedule(kernel))
      return;

    std::optional<int64_t> warps = getCount(kernel, tile::kNumWarpsAttr);
    // A kernel that has stepped down has no memory to spare.
    Fallback light =
        module->hasAttr(fallbackAttrName) ? Fallback::None : Fallback::Light;
    if (suitsSingleWarps(dots, warps)) {
      addFallback(module, light | Fallback::MmaSync);
    } else if (dots.size() > 1 && hasOnlyBriefLoops(dots) &&
               warps <= warpgroupWarps && !target->tensorMemoryColumns) {
      emitRemark(kernel.getLoc(), "its loops are brief, so the kernel runs "
                                  "without roles, and CTAs share an SM");
      kernel->setAttr(tile::kNoWarpSpecializeAttr,
                      UnitAttr::get(&getContext()));
      addFallback(module,
                  light | Fallback::TransientRings | Fallback::SingleSlots);
    }
  }
};
} // namespace
