//===- ExchangeSums.cpp - Sums across a cluster ---------------------------===//
//
// A CTA writes only its own memory and the others read it. So it needs nobody's
// leave to reuse the memory of its operands, once its own MMAs are done.
//
//===----------------------------------------------------------------------===//

#include "Support/Preconditions.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_EXCHANGESUMSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Whether `sums` runs once, after every ring in shared memory was last used.
static bool comesLast(SumSplitsOp sums) {
  auto kernel = dyn_cast<func::FuncOp>(sums->getParentOp());
  if (!kernel)
    return false;
  auto isFinished = [&](Operation *user) {
    auto wait = dyn_cast<RingWaitOp>(user);
    // Of a slot that is taken outside loops, reads could come at any time.
    return !wait ||
           (wait->getParentOp() != kernel &&
            kernel.front().findAncestorOpInBlock(*wait)->isBeforeInBlock(sums));
  };
  return llvm::all_of(kernel.getOps<RingOp>(), [&](RingOp ring) {
    return !ring.getType().getBuffers().front().isShared() ||
           llvm::all_of(ring->getUsers(), isFinished);
  });
}

/// At each step the CTAs read from different CTAs, so that none is a
/// bottleneck. A tree of aligned pairs gives all of them the same order.
static Value addSplits(OpBuilder &builder, Value buffer, Type type,
                       unsigned first, unsigned count) {
  if (count == 1)
    return LoadRemoteOp::create(builder, buffer.getLoc(), type, buffer, first);
  unsigned half = llvm::bit_floor(count - 1);
  Value near = addSplits(builder, buffer, type, first, half);
  Value far = addSplits(builder, buffer, type, first + half, count - half);
  return arith::AddFOp::create(builder, buffer.getLoc(), near, far);
}

static SmallVector<Value> readShares(OpBuilder &builder, SumSplitsOp sums,
                                     ValueRange buffers, Value split) {
  Location loc = sums.getLoc();
  SmallVector<Value> shares;
  for (auto [type, buffer] : llvm::zip(sums.getResultTypes(), buffers)) {
    ArrayRef<int64_t> shape = tile::getShape(type);
    SmallVector<Value> offsets(2, createI32(builder, loc, 0));
    offsets[sums.getAxis()] = arith::MulIOp::create(
        builder, loc, split, createI32(builder, loc, shape[sums.getAxis()]));
    Value own = BufferSliceOp::create(builder, loc, buffer, offsets, shape);
    shares.push_back(
        addSplits(builder, own, type, 0, getCluster(sums).getSplits()));
  }
  return shares;
}

/// The same where the last splits have no share.
static SmallVector<Value> readSharesIfAny(OpBuilder &builder, SumSplitsOp sums,
                                          ValueRange buffers, Value split) {
  Value hasShare = arith::CmpIOp::create(
      builder, sums.getLoc(), arith::CmpIPredicate::ult, split,
      createI32(builder, sums.getLoc(), getCluster(sums).getShares()));
  auto read = [&](OpBuilder &inner, Location loc) {
    scf::YieldOp::create(inner, loc, readShares(inner, sums, buffers, split));
  };
  auto skip = [&](OpBuilder &inner, Location loc) {
    SmallVector<Value> zeros;
    for (Type type : sums.getResultTypes())
      zeros.push_back(
          arith::ConstantOp::create(inner, loc, inner.getZeroAttr(type)));
    scf::YieldOp::create(inner, loc, zeros);
  };
  return scf::IfOp::create(builder, sums.getLoc(), hasShare, read, skip)
      .getResults();
}

static void exchange(SumSplitsOp sums) {
  SmallVector<BufferType> types;
  for (Type type : sums.getTiles().getTypes())
    types.push_back(
        BufferType::get(getElementTypeOrSelf(type),
                        makePartialSumsLayout(tile::getShape(type))));
  bool reusesMemory = comesLast(sums);
  RingOp ring = declareRing(
      sums, types, SmallVector<std::string>(types.size(), "partial sums"));
  ring.setDepth(1);
  ring.setAcrossCluster(true);
  ring.setReusesMemory(reusesMemory);

  Location loc = sums.getLoc();
  OpBuilder builder(sums);
  // Other warps, or their wgmmas, may still be reading the operands.
  if (reusesMemory)
    tile::BarrierOp::create(builder, loc);
  auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Threads);
  for (auto [tile, buffer] : llvm::zip(sums.getTiles(), acquire.getBuffers()))
    StoreSharedOp::create(builder, loc, tile, buffer);
  RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Threads);

  auto wait = RingWaitOp::create(builder, loc, ring, Agent::Threads);
  Value split = CtaIdOp::create(builder, loc, ClusterAxis::Split);
  ClusterAttr cluster = getCluster(sums);
  auto read =
      cluster.getShares() == cluster.getSplits() ? readShares : readSharesIfAny;
  sums->replaceAllUsesWith(read(builder, sums, wait.getBuffers(), split));
  // Behind the epilogue, the release would wait for its stores.
  RingReleaseOp::create(builder, loc, ring, wait.getSlot(), Agent::Threads);
  sums.erase();
}

namespace {
struct ExchangeSumsPass
    : tilegpu::impl::ExchangeSumsPassBase<ExchangeSumsPass> {
  void runOnOperation() override {
    if (failed(checkSequential(getOperation())))
      return signalPassFailure();
    getOperation().walk(exchange);
  }
};
} // namespace
