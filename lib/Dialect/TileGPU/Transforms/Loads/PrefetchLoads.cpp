//===- PrefetchLoads.cpp - The loads of factors into rings ----------------===//
//
// The result is still one sequential program, in which a slot is filled and
// then at once waited for. Loads get ahead of their uses only when the two
// halves go to different roles.
//
// Ensures: any role can run the ops by which TMA or `cp.async` fills a ring.
//
//===----------------------------------------------------------------------===//

#include "PointerCopy.h"
#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"
#include "TmaCopy.h"
#include "ViewCopy.h"

#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_PREFETCHLOADSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The ops that factors and their scales are computed by, short of other dots.
static DenseSet<Operation *> findFactorSources(func::FuncOp kernel) {
  SetVector<Value> values;
  kernel.walk([&](Operation *op) {
    if (!isDot(op))
      return;
    for (OpOperand &operand : op->getOpOperands())
      if (&operand != DotOperands(op).acc)
        values.insert(operand.get());
  });
  DenseSet<Operation *> sources;
  for (unsigned i = 0; i < values.size(); ++i) {
    Operation *op = values[i].getDefiningOp();
    if (op && !isDot(op) && sources.insert(op).second && isPure(op))
      values.insert_range(op->getOperands());
  }
  return sources;
}

/// Loads that share a ring.
using Group = SmallVector<std::unique_ptr<RingLoad>, 4>;

/// Whether a tile of `group` is needed before `load` is.
static bool isNeededBefore(const Group &group, Operation *load) {
  Block *block = load->getBlock();
  SmallVector<Operation *> worklist;
  for (const auto &each : group)
    llvm::append_range(worklist, each->getTile().getUsers());
  while (!worklist.empty()) {
    Operation *user = worklist.pop_back_val();
    if (load->isBeforeInBlock(block->findAncestorOpInBlock(*user)))
      continue;
    if (!isa<tile::TransOp>(user))
      return true;
    llvm::append_range(worklist, user->getUsers());
  }
  return false;
}

/// Reads from a slot the part of a loaded tile that has these offsets and
/// shape.
using Reader =
    function_ref<Value(OpBuilder &, ArrayRef<int64_t>, ArrayRef<int64_t>)>;

/// Replaces `value`, which is the loaded tile or its transpose, by reads of the
/// buffer. Each is placed at its user, and reads no more than that user needs.
static void readAtUses(Reader read, Value value, bool transposed,
                       Operation *wait) {
  Value whole;
  for (OpOperand &use : llvm::make_early_inc_range(value.getUses())) {
    Operation *user = use.getOwner();
    if (isa<StoreSharedOp>(user))
      continue;
    OpBuilder builder(user);
    auto slice = dyn_cast<tile::SliceOp>(user);
    if (auto trans = dyn_cast<tile::TransOp>(user)) {
      readAtUses(read, trans, transposed != (trans.getOrder()[0] == 1), wait);
    } else if (slice && !transposed) {
      slice.replaceAllUsesWith(
          read(builder, slice.getOffsets(), slice.getType().getShape()));
    } else {
      if (!whole) {
        builder.setInsertionPointAfter(wait);
        ArrayRef<int64_t> shape = tile::getShape(value.getType());
        whole = read(builder, {0, 0}, {shape[transposed], shape[!transposed]});
        whole = transposed ? transposeMatrix(builder, whole) : whole;
      }
      use.set(whole);
    }
  }
}

/// Puts `load` in the last of `groups`, if it can wait for the same slot.
static void addToGroup(SmallVectorImpl<Group> &groups,
                       std::unique_ptr<RingLoad> load) {
  Operation *op = load->getTile().getDefiningOp();
  if (groups.empty() ||
      groups.back().front()->getTile().getParentBlock() != op->getBlock() ||
      op->isBeforeInBlock(groups.back().back()->getTile().getDefiningOp()) ||
      isNeededBefore(groups.back(), op))
    groups.emplace_back();
  groups.back().push_back(std::move(load));
}

static void prefetch(const Group &group) {
  SmallVector<BufferType> types;
  SmallVector<std::string> labels;
  for (const auto &load : group) {
    types.push_back(load->getBufferType());
    labels.push_back(getLabel(load->getTile()));
  }
  Operation *last = group.back()->getTile().getDefiningOp();
  Agent agent = group.back()->getAgent();
  RingOp ring = declareRing(last, types, labels);

  ImplicitLocOpBuilder b(last->getLoc(), last->getNextNode());
  auto acquire = RingAcquireOp::create(b, ring, agent);
  for (auto [load, buffer] : llvm::zip(group, acquire.getBuffers()))
    load->fill(b, buffer, acquire.getSlot());
  RingCommitOp::create(b, ring, acquire.getSlot(), agent);

  RingWaitOp wait = consumeSlot(b, ring, Agent::Threads);
  for (auto [load, buffer] : llvm::zip(group, wait.getBuffers())) {
    auto read = [&](OpBuilder &at, ArrayRef<int64_t> offsets,
                    ArrayRef<int64_t> shape) {
      return load->read(at, buffer, offsets, shape);
    };
    readAtUses(read, load->getTile(), /*transposed=*/false, wait);
  }
}

namespace {
struct PrefetchLoadsPass
    : tilegpu::impl::PrefetchLoadsPassBase<PrefetchLoadsPass> {
  bool isBound(Operation *load) {
    return getAnalysis<ReplicationAnalysis>().isBound(load->getResult(0));
  }

  template <typename Copy>
  llvm::Expected<Copy> plan(tile::ViewLoadOp load) {
    if (isBound(load))
      return llvm::createStringError(
          "it depends on what the kernel writes or multiplies");
    return Copy::plan(load, getAnalysis<AxisAnalysis>());
  }

  /// Null if threads are to make `load`. A remark says which, and why.
  std::unique_ptr<RingLoad> planView(tile::ViewLoadOp load,
                                     const Target &target) {
    InFlightDiagnostic remark = emitRemark(load.getLoc());
    remark << "'" << getLabel(load) << "' is loaded by ";
    std::string obstacle;
    if (target.hasTma) {
      llvm::Expected<TmaCopy> copy = plan<TmaCopy>(load);
      if (copy) {
        remark << "TMA";
        return std::make_unique<TmaCopy>(std::move(*copy));
      }
      obstacle = ", not by TMA: " + toString(copy.takeError());
    }
    if (target.mma.needsFactorsInRegisters) {
      llvm::Expected<ViewCopy> copy = plan<ViewCopy>(load);
      if (copy) {
        remark << "cp.async" << obstacle;
        return std::make_unique<ViewCopy>(std::move(*copy));
      }
      std::string reason = toString(copy.takeError());
      if (obstacle.empty())
        obstacle = ", not by cp.async: " + reason;
    }
    remark << "threads" << obstacle;
    return nullptr;
  }

  std::unique_ptr<RingLoad> planPointers(Operation *load,
                                         const Target &target) {
    if (isBound(load) ||
        !(target.mma.needsFactorsInRegisters || isGather(load)))
      return nullptr;
    auto copy = PointerCopy::plan(load, getAnalysis<AxisAnalysis>());
    if (!copy)
      return nullptr;
    emitRemark(load->getLoc(), "this load is pipelined with cp.async");
    return std::make_unique<PointerCopy>(*copy);
  }

  /// Each warp needs much of a factor, so threads share the loading too.
  std::unique_ptr<RingLoad> planThreads(Operation *load) {
    Type type = load->getResult(0).getType();
    Type element = getElementTypeOrSelf(type);
    if (llvm::is_contained(tile::getShape(type), 1) ||
        !tile::isNumber(element) ||
        !(element.isF64() ||
          llvm::is_contained({4u, 8u, 16u, 32u},
                             tile::getElementBitWidth(type))))
      return nullptr;
    unsigned axis = 1;
    if (auto access = GlobalAccess::get(load, getAnalysis<AxisAnalysis>()))
      axis = access->axis;
    else if (auto view = load->getOperand(0).getDefiningOp<tile::MakeViewOp>())
      axis = tile::getElementBitWidth(type) < 8 ||
             !matchPattern(view.getStrides().take_back(2)[0], m_One());
    return std::make_unique<ThreadLoad>(getLoadedMatrix(load, axis), axis);
  }

  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target || failed(checkSequential(getOperation())))
      return signalPassFailure();
    if (hasFallback(getOperation(), Fallback::LateStaging))
      return;

    DenseSet<Operation *> sources = findFactorSources(getOperation());
    bool isForWarps = target->mma.needsFactorsInRegisters;
    SmallVector<Group, 2> byTma, byCopies, alone;
    getOperation().walk([&](Operation *op) {
      if (!isa<tile::LoadOp, tile::ViewLoadOp>(op) || !sources.contains(op) ||
          tile::getShape(op->getResult(0).getType()).size() != 2)
        return;
      auto view = dyn_cast<tile::ViewLoadOp>(op);
      auto load = view ? planView(view, *target) : planPointers(op, *target);
      if (!load && isForWarps)
        load = planThreads(op);
      if (!load)
        return;
      if (load->getAgent() == Agent::Tma)
        addToGroup(byTma, std::move(load));
      else if (load->getAgent() == Agent::Copy && isForWarps)
        addToGroup(byCopies, std::move(load));
      else
        alone.emplace_back().push_back(std::move(load));
    });

    for (const Group &group : llvm::concat<Group>(byTma, byCopies, alone))
      prefetch(group);
    eraseDeadOps(getOperation());
  }
};
} // namespace
