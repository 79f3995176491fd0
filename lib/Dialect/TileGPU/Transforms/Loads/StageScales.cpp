//===- StageScales.cpp - A ring for scales that TMA cannot load -----------===//
//
// Rows of natural scales are aligned for TMA only at some K. A left factor that
// waits for global memory would be decoded by the transform role, whole. With
// its scales in a ring, that role only copies those.
//
// Expects: the loads that TMA can serve are in rings.
//
//===----------------------------------------------------------------------===//

#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_STAGESCALESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static void stage(Operation *load) {
  Value scales = load->getResult(0);
  auto type = cast<RankedTensorType>(scales.getType());
  RingOp ring = declareRing(
      load,
      BufferType::get(type.getElementType(),
                      makeSwizzledLayout(type.getShape(), /*innerAxis=*/1,
                                         type.getElementTypeBitWidth())),
      getLabel(scales));

  Location loc = load->getLoc();
  OpBuilder builder(load->getContext());
  builder.setInsertionPointAfter(load);
  auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Threads);
  auto store =
      StoreSharedOp::create(builder, loc, scales, acquire.getBuffers()[0]);
  RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Threads);
  Value buffer = consumeSlot(builder, ring, Agent::Threads).getBuffers()[0];
  scales.replaceAllUsesExcept(LoadSharedOp::create(builder, loc, type, buffer),
                              store);
}

namespace {
struct StageScalesPass : tilegpu::impl::StageScalesPassBase<StageScalesPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target || failed(checkSequential(kernel)))
      return signalPassFailure();
    if (!target->mma.takesLhsFromRegisters ||
        target->mma.needsFactorsInRegisters ||
        kernel->hasAttr(tile::kNoWarpSpecializeAttr))
      return;

    SetVector<Operation *> staged;
    kernel.walk([&](tile::DotOp dot) {
      if (!isa<scf::ForOp>(dot->getParentOp()) ||
          getAnalysis<ReplicationAnalysis>().isBound(dot.getLhs()))
        return;
      SmallVector<Operation *> loads =
          findMatrixLoads(dot.getLhs(), dot->getBlock());
      if (llvm::all_of(loads, loadsScales))
        staged.insert_range(loads);
    });
    llvm::for_each(staged, stage);
  }
};
} // namespace
