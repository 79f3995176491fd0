//===- Pipeline.cpp - The order of the passes -----------------------------===//

#include "Pipeline.h"

#include "quartile/Conversion/Passes.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace quartile;

/// Ends with one sequential program, in which ops have their roles.
static void buildTileToPlanPipeline(OpPassManager &pipeline, StringRef target) {
  pipeline.addPass(tilegpu::createSetTargetPass({target.str()}));
  pipeline.addPass(tilegpu::createLightenCtasPass());
  OpPassManager &kernel = pipeline.nest<func::FuncOp>();
  tile::buildOptimizationPipeline(kernel);

  kernel.addPass(tilegpu::createPromoteSumsPass());
  kernel.addPass(tilegpu::createDivideTilesPass());
  kernel.addPass(createLoopInvariantCodeMotionPass());
  kernel.addPass(createCSEPass());
  kernel.addPass(tilegpu::createSplitKPass());
  kernel.addPass(tilegpu::createStreamKPass());

  kernel.addPass(tilegpu::createExpandVectorDotsPass());
  kernel.addPass(tilegpu::createMaskProductsPass());
  kernel.addPass(tilegpu::createShapeDotsPass());
  kernel.addPass(tilegpu::createDecodeDotsPass());
  kernel.addPass(createCSEPass());
  kernel.addPass(tilegpu::createSliceDotsPass());
  kernel.addPass(tilegpu::createDealRowsPass());
  kernel.addPass(tilegpu::createPairDotsPass());
  kernel.addPass(tilegpu::createNarrowDotsPass());
  kernel.addPass(tilegpu::createPrefetchLoadsPass());
  kernel.addPass(tilegpu::createStageScalesPass());
  kernel.addPass(tilegpu::createStageLinesPass());
  kernel.addPass(tilegpu::createSelectMmaPass());
  kernel.addPass(tilegpu::createSkipRescalingPass());
  kernel.addPass(tilegpu::createSeparateConsumersPass());
  kernel.addPass(tilegpu::createHintEvictionsPass());

  kernel.addPass(tilegpu::createMakePersistentPass());
  kernel.addPass(tilegpu::createExchangeSumsPass());
  kernel.addPass(tilegpu::createDrainInPiecesPass());
  kernel.addPass(tilegpu::createRelaySumsPass());
  kernel.addPass(tilegpu::createOverlapAccumulatorsPass());

  kernel.addPass(tilegpu::createStageStoresPass());
  kernel.addPass(tilegpu::createAssignRolesPass());
  kernel.addPass(tilegpu::createFormTeamsPass());
  kernel.addPass(tilegpu::createSeparateRescalingPass());
}

static void buildPlanToTileGPUPipeline(OpPassManager &pipeline) {
  OpPassManager &kernel = pipeline.nest<func::FuncOp>();
  kernel.addPass(tilegpu::createConnectRolesPass());
  kernel.addPass(tilegpu::createShareRingsPass());
  kernel.addPass(tilegpu::createSplitRolesPass());

  kernel.addPass(tilegpu::createExpandViewsPass());
  kernel.addPass(tile::createFoldComparisonsPass());
  kernel.addPass(createCSEPass());

  kernel.addPass(tilegpu::createAssignLayoutsPass());
  kernel.addPass(tilegpu::createCopyAsyncPass());
  kernel.addPass(tilegpu::createLoadAheadPass());
  kernel.addPass(createCSEPass());

  kernel.addPass(tilegpu::createSizeRingsPass());
  kernel.addPass(tilegpu::createOverlapWgmmaPass());
  kernel.addPass(tilegpu::createSinkStoresPass());
  kernel.addPass(tilegpu::createSkewProductsPass());
  kernel.addPass(tilegpu::createTakeTurnsPass());
  kernel.addPass(tilegpu::createFillAheadPass());
  kernel.addPass(tilegpu::createReadAheadPass());
  kernel.addPass(tilegpu::createOverlapFillsPass());
  kernel.addPass(tilegpu::createAllocatePass());

  kernel.addPass(tilegpu::createOverlapLaunchesPass());
  kernel.addPass(tilegpu::createLocateAheadPass());
  kernel.addPass(tilegpu::createWarmCachePass());
  pipeline.addPass(tilegpu::createWriteManifestPass());
}

void quartile::buildTileToTileGPUPipeline(OpPassManager &pipeline,
                                          StringRef target) {
  buildTileToPlanPipeline(pipeline, target);
  buildPlanToTileGPUPipeline(pipeline);
}

void quartile::buildTileGPUToNVVMPipeline(OpPassManager &pipeline) {
  pipeline.addPass(tilegpu::createVerifyRingsPass());
  OpPassManager &kernel = pipeline.nest<func::FuncOp>();
  kernel.addPass(tilegpu::createVerifyStagesPass());
  kernel.addPass(tilegpu::createGroupCopiesPass());
  kernel.addPass(tilegpu::createExpandStagesPass());
  kernel.addPass(tilegpu::createInsertBarriersPass());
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
  PassPipelineRegistration<TargetOptions>(
      "tile-to-plan", "Schedule a tile program as far as a role for each op",
      [](OpPassManager &pipeline, const TargetOptions &options) {
        buildTileToPlanPipeline(pipeline, options.target);
      });
  PassPipelineRegistration<>("plan-to-tilegpu",
                             "Split a plan into its roles, and budget them",
                             buildPlanToTileGPUPipeline);
  PassPipelineRegistration<>("tilegpu-to-nvvm", "Lower a scheduled program",
                             buildTileGPUToNVVMPipeline);
  PassPipelineRegistration<TargetOptions>(
      "tile-to-nvvm", "Schedule a tile program for a GPU, and lower it",
      [](OpPassManager &pipeline, const TargetOptions &options) {
        buildTileToTileGPUPipeline(pipeline, options.target);
        buildTileGPUToNVVMPipeline(pipeline);
      });
}
