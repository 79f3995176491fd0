//===- WarmCache.cpp - Prefetch while the previous kernel ends ------------===//
//
// A dependent launch may not read global memory until its predecessor is done,
// and memory would idle meanwhile. But all writes go through L2, so a line that
// is brought there early cannot be stale.
//
// Each role rehearses the start of its work: it computes the same addresses,
// and prefetches where it will load.
//
// Expects: tiles have layouts.
//
// Requires: what is rehearsed has no effects and does not depend on memory.
//
//===----------------------------------------------------------------------===//

#include "Support/Factors.h"
#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Target/Descriptors.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_WARMCACHEPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Any other policy than to keep the data was given for this reason.
static bool isReadOnce(TmaLoadOp load) {
  APInt policy;
  return load.getPolicy() &&
         matchPattern(load.getPolicy(), m_ConstantInt(&policy)) &&
         policy != static_cast<uint64_t>(CachePolicy::EvictLast);
}

/// Beside an operand that is read once, the others are shared and soon in L2.
static bool isWorthPrefetching(TmaLoadOp load) {
  return isReadOnce(load) ||
         llvm::none_of(load->getBlock()->getOps<TmaLoadOp>(), isReadOnce);
}

/// Loads queue behind prefetches, so these should end when the wait does.
static int64_t countTrips(scf::ForOp loop) {
  constexpr int64_t mostBytes = int64_t{48} * 1024;
  int64_t bytes = 0;
  for (TmaLoadOp load : loop.getOps<TmaLoadOp>())
    bytes += load.getReceivedBytes();
  return bytes ? std::max<int64_t>(mostBytes / bytes, 1) : 1;
}

namespace {
class Rehearsal {
public:
  Rehearsal(OpBuilder &builder, const AxisAnalysis &axes)
      : builder(builder), axes(axes) {}

  /// Goes through `ops` up to the end of the first loop that loads.
  void rehearse(llvm::iterator_range<Block::iterator> ops);

  bool hasPrefetched = false;

private:
  void rehearseLoop(scf::ForOp loop);
  void prefetch(TmaLoadOp load);
  void prefetch(tile::LoadOp load);

  bool areKnown(ValueRange values) const {
    return llvm::none_of(values,
                         [&](Value value) { return unknown.contains(value); });
  }
  Value getCopy(Value value) const {
    return value ? copies.lookupOrDefault(value) : value;
  }

  OpBuilder &builder;
  const AxisAnalysis &axes;
  IRMapping copies;
  /// Values that depend on memory, or on earlier trips.
  DenseSet<Value> unknown;
};
} // namespace

void Rehearsal::prefetch(TmaLoadOp load) {
  if (!isWorthPrefetching(load))
    return;
  if (!areKnown({load.getMap(), load.getPolicy()}) ||
      !areKnown(load.getCoordinates()))
    return;
  auto coordinates = llvm::map_to_vector(
      load.getCoordinates(), [&](Value each) { return getCopy(each); });
  TmaPrefetchOp::create(builder, load.getLoc(), getCopy(load.getMap()),
                        coordinates, getCopy(load.getPolicy()));
  hasPrefetched = true;
}

void Rehearsal::prefetch(tile::LoadOp load) {
  if (load.getEvict() != tile::EvictionPolicy::Stream ||
      !isa<TensorType>(load.getType()) || !areKnown(load->getOperands()))
    return;
  PrefetchOp::create(builder, load.getLoc(), getCopy(load.getPtr()),
                     getCopy(load.getMask()),
                     GlobalAccess(load.getPtr(), load.getMask(), axes).axis);
  hasPrefetched = true;
}

void Rehearsal::rehearseLoop(scf::ForOp loop) {
  if (!areKnown({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()}))
    return;
  Location loc = loop.getLoc();
  auto getConstant = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(
        builder, loc, builder.getIntegerAttr(loop.getStep().getType(), value));
  };
  // With a constant count, `ptxas` unrolls no further than it needs to.
  Value zero = getConstant(0), trips = getConstant(countTrips(loop));
  auto shorter = scf::ForOp::create(builder, loc, zero, trips, getConstant(1));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(shorter.getBody());
  Value index = arith::AddIOp::create(
      builder, loc, getCopy(loop.getLowerBound()),
      arith::MulIOp::create(builder, loc, shorter.getInductionVar(),
                            getCopy(loop.getStep())));
  Value runs = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::slt,
                                     index, getCopy(loop.getUpperBound()));
  builder.setInsertionPointToStart(
      scf::IfOp::create(builder, loc, runs).thenBlock());

  copies.map(loop.getInductionVar(), index);
  if (getTrips(loop) == Trips::Programs && areKnown(loop.getInitArgs()) &&
      countTrips(loop) == 1)
    for (auto [carried, first] :
         llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs()))
      copies.map(carried, getCopy(first));
  else
    unknown.insert_range(loop.getRegionIterArgs());
  rehearse(loop.getBody()->without_terminator());
}

void Rehearsal::rehearse(llvm::iterator_range<Block::iterator> ops) {
  for (Operation &op : ops) {
    if (isPure(&op) && op.getNumRegions() == 0 && !getScratchBytes(&op) &&
        areKnown(op.getOperands())) {
      builder.clone(op, copies);
      continue;
    }
    unknown.insert_range(op.getResults());
    if (auto load = dyn_cast<TmaLoadOp>(op))
      prefetch(load);
    else if (auto load = dyn_cast<tile::LoadOp>(op))
      prefetch(load);
    else if (auto loop = dyn_cast<scf::ForOp>(op);
             loop && accessesGlobalMemory(loop))
      return rehearseLoop(loop);
  }
}

static void warmCache(RoleOp role, const AxisAnalysis &axes) {
  Block *body = role.getBody();
  auto first = llvm::find_if(
      *body, [](Operation &op) { return accessesGlobalMemory(&op); });
  OpBuilder builder(body, first);
  auto branch = scf::IfOp::create(
      builder, role.getLoc(), InFirstWaveOp::create(builder, role.getLoc()));
  builder.setInsertionPointToStart(branch.thenBlock());
  Rehearsal rehearsal(builder, axes);
  rehearsal.rehearse({first, body->end()});
  if (!rehearsal.hasPrefetched)
    branch.erase();
}

/// Whether threads decode factors straight from the loads' rings. They are then
/// slower than memory, and prefetches would only hold up their first loads.
static bool decodesUnstaged(func::FuncOp kernel) {
  bool decodes = false, stages = false;
  kernel.walk([&](RegisterProductOpInterface product) {
    decodes |= isDecoded(product.getLhs());
  });
  kernel.walk([&](RingAcquireOp acquire) {
    stages |= acquire.getAgent() == Agent::Threads &&
              isa<scf::ForOp>(acquire->getParentOp()) &&
              !getTrips(acquire->getParentOp());
  });
  return decodes && !stages;
}

namespace {
struct WarmCachePass : tilegpu::impl::WarmCachePassBase<WarmCachePass> {
  void runOnOperation() override {
    if (tile::getSwitch(getOperation(), tile::kDependentLaunchAttr) != true ||
        decodesUnstaged(getOperation()))
      return;
    AxisAnalysis axes(getOperation());
    getOperation().walk([&](RoleOp role) { warmCache(role, axes); });
    eraseDeadOps(getOperation());
  }
};
} // namespace
