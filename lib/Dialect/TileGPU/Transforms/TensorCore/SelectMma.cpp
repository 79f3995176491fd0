//===- SelectMma.cpp - Dots into MMA ops ----------------------------------===//
//
// Expects: dots have shapes and types that the target takes.
//
//===----------------------------------------------------------------------===//

#include "Families.h"
#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SELECTMMAPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Moves the arithmetic behind the wait for the slot. Each piece of the result
/// can then be stored as soon as it exists, and need not stay in a register.
static void computeIntoSlot(Operation *store, Value buffer) {
  if (auto slice = buffer.getDefiningOp<BufferSliceOp>())
    buffer = slice.getSrc();
  Operation *acquire = buffer.getDefiningOp<RingAcquireOp>();
  if (!acquire || acquire->getBlock() != store->getBlock())
    return;
  DenseSet<Operation *> moved = {store};
  auto earlier =
      llvm::make_range(acquire->getBlock()->begin(), acquire->getIterator());
  for (Operation *op : llvm::map_to_vector(llvm::reverse(earlier),
                                           [](Operation &op) { return &op; })) {
    bool onlyForStore = llvm::all_of(
        op->getUsers(), [&](Operation *user) { return moved.contains(user); });
    if (isPure(op) && op->getNumRegions() == 0 && onlyForStore) {
      op->moveAfter(acquire);
      moved.insert(op);
    }
  }
}

static void remarkOnInstruction(Operation *dot, const Target &target) {
  InFlightDiagnostic remark = emitRemark(dot->getLoc(), "this dot runs on ");
  remark << target.mma.instruction;
  auto [lhs, rhs] = DotOperands(dot).factors;
  if (isa<tile::DotScaledOp>(dot))
    remark << " with block scales";
  else if (target.mma.hasBlockScales &&
           (isDecoded(lhs->get()) || isDecoded(rhs->get())))
    remark << " after threads decode it: block scales need two scaled tiles, "
              "or two whose dequantisation rounds nothing";
}

namespace {
struct SelectMmaPass : tilegpu::impl::SelectMmaPassBase<SelectMmaPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target || failed(checkSequential(kernel)) ||
        failed(checkDotsFit(kernel, *target)))
      return signalPassFailure();
    Stager stager(*target, getAnalysis<AxisAnalysis>());
    // The slices of a dot share its location.
    DenseSet<Location> reported;
    kernel.walk([&](Operation *op) {
      if (isDot(op) && reported.insert(op->getLoc()).second)
        remarkOnInstruction(op, *target);
    });

    switch (target->mma.family) {
    case MmaFamily::MmaSync:
      selectMmaSync(kernel, getAnalysis<ReplicationAnalysis>());
      break;
    case MmaFamily::Wgmma:
      selectWgmma(kernel, stager, getAnalysis<ReplicationAnalysis>());
      break;
    case MmaFamily::Tcgen05:
      selectTcgen05(kernel, *target, stager,
                    getAnalysis<ReplicationAnalysis>());
      break;
    }
    eraseDeadOps(kernel);
    kernel.walk(
        [](StoreSharedOp store) { computeIntoSlot(store, store.getBuffer()); });
    kernel.walk([](StoreTensorOp store) {
      if (isDecoded(store.getValue()))
        computeIntoSlot(store, store.getBuffer());
    });
  }
};
} // namespace
