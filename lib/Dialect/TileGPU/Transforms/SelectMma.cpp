//===- SelectMma.cpp - Dots into MMA ops ----------------------------------===//
//
// An accumulator in tensor memory only ever flows from the tensor core to the
// threads. A chain of dots starts from nothing, and the threads add its initial
// value when they read the sum. Within the chain the accumulator is replaced by
// a flag that says whether anything has been added yet, since a loop may run
// no trips.
//
// Expects: dots have shapes and types that the target takes.
//
//===----------------------------------------------------------------------===//

#include "Factors.h"
#include "Preconditions.h"
#include "Rewriting.h"
#include "Rings.h"
#include "Staging.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SELECTMMAPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Moves the accumulator to tensor memory, and returns its buffer.
static Value placeAccumulator(AccumulatorChain &chain) {
  Value init = chain.init->get();
  auto type = cast<RankedTensorType>(init.getType());
  Operation *first = chain.init->getOwner();
  Location loc = chain.dots.front()->getLoc();
  RingOp ring =
      declareRing(chain.dots.front(),
                  BufferType::get(type.getElementType(),
                                  makeTensorAccumulatorLayout(type.getShape())),
                  std::string("accumulator"));

  OpBuilder builder(first);
  auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Mma);
  chain.init->set(arith::ConstantIntOp::create(builder, loc, 0, 1));
  SmallVector<OpOperand *> uses = chain.retype(builder.getI1Type());

  builder.setInsertionPointAfterValue(chain.result);
  RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Mma);
  Value sum = LoadTensorOp::create(
      builder, loc, type,
      consumeSlot(builder, ring, Agent::Threads).getBuffers()[0]);
  if (!isDot(chain.result.getDefiningOp()))
    sum = arith::SelectOp::create(
        builder, loc, chain.result, sum,
        arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type)));
  if (!matchPattern(init, m_AnyZeroFloat()))
    sum = arith::AddFOp::create(builder, loc, init, sum);
  for (OpOperand *use : uses)
    use->set(sum);
  return acquire.getBuffers()[0];
}

static void selectTcgen05(Operation *dot, Value accumulator, Stager &stager) {
  DotOperands operands(dot);
  Value factors[2], scales[2];
  auto join = operands.factors[1]->get().getDefiningOp<JoinPairOp>();
  for (unsigned side : {0, 1}) {
    factors[side] = stager.getFactor(
        side == 1 && join ? join.getSrc() : operands.factors[side]->get(),
        1 - side);
    if (operands.scales[side])
      scales[side] = stager.getScales(dot, operands.scales[side]->get(), side);
  }
  OpBuilder builder(dot);
  Location loc = dot->getLoc();
  MmaOp::create(builder, loc, factors[0], factors[1], scales[0], scales[1],
                accumulator, operands.acc->get(), /*pair=*/join != nullptr,
                dot->getAttrOfType<IntegerAttr>(columnsAttrName));
  dot->replaceAllUsesWith(arith::ConstantIntOp::create(builder, loc, 1, 1));
  dot->erase();
}

static void selectWgmma(tile::DotOp dot, Stager &stager, bool lhsIsBound) {
  // The left factor can stay in registers, unless another role could hide the
  // time that it takes to load. One from outside the loop would take up its
  // registers throughout, and `ptxas` can lose those: see AssemblerFaults.cpp.
  Value lhs = dot.getLhs();
  auto loop = dot->getParentOfType<LoopLikeOpInterface>();
  if (stager.isInPlace(lhs, 1) || (loop && loop.isDefinedOutsideOfLoop(lhs)) ||
      (!lhsIsBound && !findMatrixLoads(lhs, dot->getBlock()).empty()))
    lhs = stager.getFactor(lhs, 1);
  Value rhs = stager.getFactor(dot.getRhs(), 0);
  OpBuilder builder(dot);
  Value sum = WgmmaOp::create(builder, dot.getLoc(), lhs, rhs, dot.getAcc());
  dot.replaceAllUsesWith(
      WgmmaWaitOp::create(builder, dot.getLoc(), sum, 0).getResult());
  dot.erase();
}

/// Moves the arithmetic behind the wait for the slot. Each piece of the result
/// can then be stored as soon as it exists, and need not stay in a register.
static void computeIntoSlot(StoreSharedOp store) {
  Value buffer = store.getBuffer();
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
  remark << (target.mma == MmaFamily::Wgmma ? "wgmma" : "tcgen05.mma");
  auto [lhs, rhs] = DotOperands(dot).factors;
  if (isa<tile::DotScaledOp>(dot))
    remark << " with block scales";
  else if (target.hasBlockScaledMma &&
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

    if (target->mma == MmaFamily::Tcgen05) {
      DenseMap<Operation *, Value> accumulators;
      for (AccumulatorChain &chain : AccumulatorChain::findAll(kernel)) {
        Value buffer = placeAccumulator(chain);
        for (Operation *dot : chain.dots)
          accumulators[dot] = buffer;
      }
      kernel.walk([&](Operation *op) {
        if (isDot(op))
          selectTcgen05(op, accumulators.at(op), stager);
      });
    } else {
      auto &replication = getAnalysis<ReplicationAnalysis>();
      SmallVector<std::pair<tile::DotOp, bool>> dots;
      kernel.walk([&](tile::DotOp dot) {
        dots.emplace_back(dot, replication.isBound(dot.getLhs()));
      });
      for (auto [dot, lhsIsBound] : dots)
        selectWgmma(dot, stager, lhsIsBound);
    }
    eraseDeadOps(kernel);
    kernel.walk(computeIntoSlot);
  }
};
} // namespace
