//===- PrefetchLoads.cpp - View loads and gathers into rings --------------===//
//
// The result is still one sequential program, in which a slot is filled and
// then at once waited for. Loads get ahead of their uses only when the two
// halves go to different roles.
//
// Ensures: any role can run the ops that fill these rings.
//
//===----------------------------------------------------------------------===//

#include "Gather.h"
#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"
#include "TmaCopy.h"

#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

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

/// Whether a result of `group` is needed before `load` is.
static bool isNeededBefore(ArrayRef<TmaCopy> group, tile::ViewLoadOp load) {
  Block *block = load->getBlock();
  SmallVector<Operation *> worklist;
  for (const TmaCopy &copy : group)
    llvm::append_range(worklist, copy.getLoad()->getUsers());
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

static void prefetch(Gather &gather) {
  Value tile = gather.getTile();
  Location loc = tile.getLoc();
  RingOp ring =
      declareRing(tile.getDefiningOp(), gather.getBufferType(), getLabel(tile));
  OpBuilder builder(tile.getDefiningOp());
  auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Copy);
  gather.fill(builder, acquire.getBuffers()[0]);
  RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Copy);
  RingWaitOp wait = consumeSlot(builder, ring, Agent::Threads);
  auto read = [&](OpBuilder &at, ArrayRef<int64_t> offsets,
                  ArrayRef<int64_t> shape) -> Value {
    return LoadSharedOp::create(
        at, loc, tile::withShape(tile.getType(), shape),
        sliceBuffer(at, wait.getBuffers()[0], offsets, shape));
  };
  readAtUses(read, tile, /*transposed=*/false, wait);
}

static void prefetch(MutableArrayRef<TmaCopy> group) {
  SmallVector<BufferType> types;
  SmallVector<std::string> labels;
  for (TmaCopy &copy : group) {
    types.push_back(copy.getBufferType());
    labels.push_back(getLabel(copy.getLoad()));
  }
  tile::ViewLoadOp last = group.back().getLoad();
  RingOp ring = declareRing(last, types, labels);

  OpBuilder builder(last);
  auto acquire =
      RingAcquireOp::create(builder, last.getLoc(), ring, Agent::Tma);
  for (auto [copy, buffer] : llvm::zip(group, acquire.getBuffers()))
    copy.fill(builder, buffer, acquire.getSlot());
  RingCommitOp::create(builder, last.getLoc(), ring, acquire.getSlot(),
                       Agent::Tma);

  RingWaitOp wait = consumeSlot(builder, ring, Agent::Threads);
  for (auto [copy, buffer] : llvm::zip(group, wait.getBuffers())) {
    auto read = [&](OpBuilder &at, ArrayRef<int64_t> offsets,
                    ArrayRef<int64_t> shape) {
      return copy.read(at, buffer, offsets, shape);
    };
    readAtUses(read, copy.getLoad(), /*transposed=*/false, wait);
  }
}

namespace {
struct PrefetchLoadsPass
    : tilegpu::impl::PrefetchLoadsPassBase<PrefetchLoadsPass> {
  llvm::Expected<TmaCopy> plan(tile::ViewLoadOp load) {
    if (getAnalysis<ReplicationAnalysis>().isBound(load.getResult()))
      return llvm::createStringError(
          "it depends on what the kernel writes or multiplies");
    return TmaCopy::plan(load, getAnalysis<AxisAnalysis>());
  }

  void runOnOperation() override {
    if (failed(checkSequential(getOperation())))
      return signalPassFailure();
    DenseSet<Operation *> sources = findFactorSources(getOperation());
    SmallVector<SmallVector<TmaCopy, 4>, 4> groups;
    getOperation().walk([&](tile::ViewLoadOp load) {
      if (!sources.contains(load) || load.getType().getRank() != 2)
        return;
      llvm::Expected<TmaCopy> copy = plan(load);
      if (!copy) {
        emitRemark(load.getLoc())
            << "'" << getLabel(load) << "' is loaded by threads, not by TMA: "
            << toString(copy.takeError());
        return;
      }
      emitRemark(load.getLoc())
          << "'" << getLabel(load) << "' is loaded by TMA";
      if (groups.empty() ||
          groups.back().front().getLoad()->getBlock() != load->getBlock() ||
          isNeededBefore(groups.back(), load))
        groups.emplace_back();
      groups.back().push_back(std::move(*copy));
    });
    SmallVector<Gather> gathers;
    getOperation().walk([&](tile::LoadOp load) {
      if (!sources.contains(load) ||
          getAnalysis<ReplicationAnalysis>().isBound(load.getResult()))
        return;
      if (auto gather = Gather::plan(load, getAnalysis<AxisAnalysis>())) {
        emitRemark(load.getLoc(), "this load is pipelined with cp.async");
        gathers.push_back(*gather);
      }
    });
    for (auto &group : groups)
      prefetch(group);
    for (Gather &gather : gathers)
      prefetch(gather);
    eraseDeadOps(getOperation());
  }
};
} // namespace
