//===- StepDown.cpp - Further tries for a kernel that does not fit --------===//
//
// Whether a kernel fits is known only once it is scheduled, and what would make
// it fit is decided by the first passes. So each step starts again from the
// tile IR, and gives up more speed for room than the one before.
//
//===----------------------------------------------------------------------===//

#include "StepDown.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace quartile;

using tilegpu::Fallback;

namespace {
/// Every step also does without roles, and has transient rings.
struct Step {
  bool stagesLate = false;
  bool usesMmaSync = false;
  bool addsWarps = false;
};
} // namespace

static constexpr Step steps[] = {
    {},
    {.stagesLate = true},
    {.usesMmaSync = true},
    {.stagesLate = true, .usesMmaSync = true},
    {.stagesLate = true, .usesMmaSync = true, .addsWarps = true},
};

static constexpr int32_t mostWarps = 16;

static int64_t getCount(func::FuncOp kernel, StringRef option) {
  auto count = kernel->getAttrOfType<IntegerAttr>(option);
  return count ? count.getInt() : 1;
}

/// Whoever asks for one of these is better off without it than with a step
/// down. The launcher asks for them on the compiler's advice.
static bool asksForFasterSchedule(func::FuncOp kernel) {
  return tile::getSwitch(kernel, tile::kPersistentAttr) == true ||
         getCount(kernel, tile::kSplitKAttr) > 1 ||
         getCount(kernel, tile::kResidentsAttr) > 1;
}

LogicalResult quartile::stepDown(ModuleOp module, unsigned index) {
  auto kernels = module.getOps<func::FuncOp>();
  if (index >= std::size(steps) || !llvm::hasSingleElement(kernels))
    return failure();
  func::FuncOp kernel = *kernels.begin();
  const Step &step = steps[index];
  // Without their own instruction, or their registers, such dots would be many
  // times slower than on smaller tiles.
  bool isScaled = contains<tile::DotScaledOp, tile::DotMixedOp>(kernel);
  if (asksForFasterSchedule(kernel) || (isScaled && step.usesMmaSync))
    return failure();

  module.getContext()->loadDialect<tilegpu::TileGPUDialect>();
  Builder builder(module);
  InFlightDiagnostic remark = emitRemark(
      kernel.getLoc(), "the kernel is short of room, so it runs without roles");
  kernel->setAttr(tile::kNoWarpSpecializeAttr, builder.getUnitAttr());
  kernel->setAttr(tile::kAsyncStoresAttr, builder.getBoolAttr(false));
  if (tile::asksForPersistence(kernel)) {
    kernel->setAttr(tile::kPersistentAttr, builder.getBoolAttr(false));
    remark << ", with a CTA for each program";
  }
  addFallback(module, Fallback::TransientRings);
  if (!isScaled)
    addFallback(module, Fallback::Spills);
  if (index > 0 && !kernel->hasAttr(tile::kNumCTAsAttr))
    kernel->setAttr(tile::kNumCTAsAttr, builder.getI32IntegerAttr(1));
  if (step.stagesLate) {
    addFallback(module, Fallback::LateStaging);
    remark << ", with its factors waiting in registers";
  }
  if (step.usesMmaSync)
    addFallback(module, Fallback::MmaSync);
  if (step.addsWarps && getCount(kernel, tile::kNumWarpsAttr) < mostWarps) {
    kernel->setAttr(tile::kNumWarpsAttr, builder.getI32IntegerAttr(mostWarps));
    remark << ", on " << mostWarps << " warps";
  }
  remark << "; smaller tiles may be faster";
  return success();
}
