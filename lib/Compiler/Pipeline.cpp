//===- Pipeline.cpp - The order of the passes -----------------------------===//

#include "Pipeline.h"

#include "quartile/Conversion/Passes.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace quartile;

void quartile::buildTileToTileGPUPipeline(OpPassManager &pipeline,
                                          StringRef target) {
  pipeline.addPass(tilegpu::createSetTargetPass({target.str()}));
  OpPassManager &kernel = pipeline.nest<func::FuncOp>();
  tile::buildOptimizationPipeline(kernel);

  kernel.addPass(tilegpu::createPromoteSumsPass());
  kernel.addPass(tilegpu::createDivideTilesPass());
  kernel.addPass(createLoopInvariantCodeMotionPass());
  kernel.addPass(createCSEPass());
  kernel.addPass(tilegpu::createSplitKPass());

  kernel.addPass(tilegpu::createExpandVectorDotsPass());
  kernel.addPass(tilegpu::createMaskProductsPass());
  kernel.addPass(tilegpu::createShapeDotsPass());
  kernel.addPass(tilegpu::createDecodeDotsPass());
  kernel.addPass(createCSEPass());
  kernel.addPass(tilegpu::createSliceDotsPass());
  kernel.addPass(tilegpu::createPairDotsPass());
  kernel.addPass(tilegpu::createNarrowDotsPass());
  kernel.addPass(tilegpu::createPrefetchLoadsPass());
  kernel.addPass(tilegpu::createStageScalesPass());
  kernel.addPass(tilegpu::createSelectMmaPass());
  kernel.addPass(tilegpu::createSeparateConsumersPass());
  kernel.addPass(tilegpu::createHintEvictionsPass());

  kernel.addPass(tilegpu::createMakePersistentPass());
  kernel.addPass(tilegpu::createExchangeSumsPass());
  kernel.addPass(tilegpu::createDrainInPiecesPass());
  kernel.addPass(tilegpu::createOverlapAccumulatorsPass());

  kernel.addPass(tilegpu::createStageStoresPass());
  kernel.addPass(tilegpu::createAssignRolesPass());
  kernel.addPass(tilegpu::createShareRingsPass());
  kernel.addPass(tilegpu::createSplitRolesPass());

  kernel.addPass(tilegpu::createExpandViewsPass());
  kernel.addPass(createCSEPass());

  kernel.addPass(tilegpu::createAssignLayoutsPass());
  kernel.addPass(tilegpu::createCopyAsyncPass());
  kernel.addPass(tilegpu::createLoadAheadPass());
  kernel.addPass(createCSEPass());

  kernel.addPass(tilegpu::createSizeRingsPass());
  kernel.addPass(tilegpu::createOverlapWgmmaPass());
  kernel.addPass(tilegpu::createAllocatePass());

  kernel.addPass(tilegpu::createOverlapLaunchesPass());
  kernel.addPass(tilegpu::createWarmCachePass());
  kernel.addPass(tilegpu::createInsertBarriersPass());
  pipeline.addPass(tilegpu::createWriteManifestPass());
}

void quartile::buildTileGPUToNVVMPipeline(OpPassManager &pipeline) {
  pipeline.addPass(tilegpu::createVerifyRingsPass());
  pipeline.addNestedPass<func::FuncOp>(tilegpu::createFillAheadPass());
  pipeline.addPass(createConvertTileGPUToNVVMPass());
}

namespace {
struct TargetOptions : PassPipelineOptions<TargetOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The GPU, such as sm_100a")};
};
} // namespace

void quartile::registerPassesAndPipelines() {
  registerCanonicalizerPass();
  registerCSEPass();
  tile::registerTilePasses();
  tilegpu::registerTileGPUPasses();
  registerConversionPasses();

  PassPipelineRegistration<TargetOptions>(
      "tile-to-tilegpu", "Schedule a tile program for a GPU",
      [](OpPassManager &pipeline, const TargetOptions &options) {
        buildTileToTileGPUPipeline(pipeline, options.target);
      });
  PassPipelineRegistration<>("tilegpu-to-nvvm", "Lower a scheduled program",
                             buildTileGPUToNVVMPipeline);
  PassPipelineRegistration<TargetOptions>(
      "tile-to-nvvm", "Schedule a tile program for a GPU, and lower it",
      [](OpPassManager &pipeline, const TargetOptions &options) {
        buildTileToTileGPUPipeline(pipeline, options.target);
        buildTileGPUToNVVMPipeline(pipeline);
      });
}
