//===- Pipeline.cpp - The order of the tile passes ------------------------===//

#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace quartile::tile {
namespace {
#define GEN_PASS_REGISTRATION
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace

static void addCleanUp(OpPassManager &pipeline) {
  pipeline.addPass(createCanonicalizerPass());
  pipeline.addPass(createCSEPass());
}

void buildOptimizationPipeline(OpPassManager &pipeline) {
  pipeline.addPass(createUpgradePass());
  pipeline.addPass(createPadExtentsPass());
  addCleanUp(pipeline);
  pipeline.addPass(createExpandScaledLoadsPass());
  pipeline.addPass(createFormScaledDotsPass());
  pipeline.addPass(createFuseAccumulatorsPass());
  pipeline.addPass(createHoistInvariantsPass());
  // Dots share an accumulator only if their factors are the same values.
  addCleanUp(pipeline);
  pipeline.addPass(createSinkScalesPass());
  pipeline.addPass(createDecomposeDotsPass());
  pipeline.addPass(createRaiseViewBasesPass());
  pipeline.addPass(createRaiseLoadsPass());
  addCleanUp(pipeline);
  pipeline.addPass(createFoldViewLoadsPass());
  pipeline.addPass(createUnsignRemaindersPass());
  pipeline.addPass(createFoldComparisonsPass());
  pipeline.addPass(createLoopInvariantCodeMotionPass());
  addCleanUp(pipeline);
  pipeline.addPass(createDropDeadStatePass());
  pipeline.addPass(createFlushWeightsPass());
}

void registerTilePasses() {
  registerTileTransformPasses();
  PassPipelineRegistration<>(
      "tile-optimize", "The rewrites that are the same for every GPU",
      [](OpPassManager &pipeline) {
        buildOptimizationPipeline(pipeline.nest<func::FuncOp>());
      });
}

} // namespace quartile::tile
