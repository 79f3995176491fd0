//===- CopyAsync.cpp - Fill rings without registers -----------------------===//
//
// A thread that loads a tile and stores it to a slot waits for global memory on
// every trip. With `cp.async` it only starts the copy, so as many trips are in
// flight as the ring has slots.
//
// Expects: tiles have layouts.
//
// Requires: the load fills with zero bits, and its role writes no global
// memory.
//
//===----------------------------------------------------------------------===//

#include "PointerCopy.h"
#include "Support/Factors.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_COPYASYNCPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The store that alone fills the slot of `acquire`.
static StoreSharedOp getOnlyFill(RingAcquireOp acquire) {
  if (acquire.getAgent() != Agent::Threads ||
      acquire.getBuffers().size() != 1 ||
      !acquire.getBuffers()[0].hasOneUse() || !acquire.getSlot().hasOneUse())
    return nullptr;
  return dyn_cast<StoreSharedOp>(*acquire.getBuffers()[0].user_begin());
}

namespace {
/// A fill of a slot that only passes a load on.
struct Copy {
  static std::optional<Copy> match(RingAcquireOp acquire,
                                   const AxisAnalysis &axes);
  void makeAsync();

  RingAcquireOp acquire;
  RingCommitOp commit;
  tile::LoadOp load;
  StoreSharedOp store;
  bool transposed;
  unsigned axis;
  unsigned width;
};
} // namespace

std::optional<Copy> Copy::match(RingAcquireOp acquire,
                                const AxisAnalysis &axes) {
  StoreSharedOp store = getOnlyFill(acquire);
  auto commit =
      store ? dyn_cast<RingCommitOp>(*acquire.getSlot().user_begin()) : nullptr;
  if (!commit || !getLayout(store.getValue().getType()))
    return std::nullopt;
  auto trans = store.getValue().getDefiningOp<tile::TransOp>();
  auto load = dyn_cast_if_present<tile::LoadOp>(findStoredLoad(store));
  if (!load || !load->hasOneUse() || !fillsWithZeroBits(load) ||
      tile::getShape(load.getType()).size() != 2)
    return std::nullopt;

  GlobalAccess access(load.getPtr(), load.getMask(), axes);
  bool transposed = trans && trans.getOrder()[0] == 1;
  unsigned width = std::min(access.getWidth(*getLayout(load.getType())),
                            store.getBuffer().getType().getMap().getContiguity(
                                Dim::Offset, access.axis ^ transposed));
  if (width * access.elementBytes < leastCopyBytes) {
    emitRemark(load.getLoc())
        << "each trip waits for this load: fewer than " << leastCopyBytes
        << " bytes are known to be contiguous and aligned";
    return std::nullopt;
  }
  return Copy{acquire, commit, load, store, transposed, access.axis, width};
}

void Copy::makeAsync() {
  OpBuilder builder(store);
  Value buffer = transposed ? transposeMatrix(builder, store.getBuffer())
                            : store.getBuffer();
  CopyAsyncOp::create(builder, load.getLoc(), load.getPtr(), load.getMask(),
                      buffer, axis, width, /*strides=*/ValueRange());
  store.erase();
  acquire.setAgent(Agent::Copy);
  commit.setAgent(Agent::Copy);
  emitRemark(load.getLoc(), "this load is pipelined with cp.async");
}

/// A load in any other role may have to stay ahead of a store.
static bool onlyFeedsOthers(RoleOp role) {
  auto isQuiet = [](Operation *op) {
    return WalkResult(failure(writesGlobalMemory(op)));
  };
  return role && role->getPrevNode() && !role.walk(isQuiet).wasInterrupted();
}

/// A ring has one producer, so all of its fills change or none does.
static void copyAsync(RingOp ring, const AxisAnalysis &axes) {
  SmallVector<Copy, 2> copies;
  for (Operation *user : ring->getUsers()) {
    auto acquire = dyn_cast<RingAcquireOp>(user);
    if (!acquire)
      continue;
    if (!onlyFeedsOthers(getRole(acquire)))
      return;
    std::optional<Copy> copy = Copy::match(acquire, axes);
    if (!copy)
      return;
    copies.push_back(*copy);
  }
  for (Copy &copy : copies)
    copy.makeAsync();
}

namespace {
struct CopyAsyncPass : tilegpu::impl::CopyAsyncPassBase<CopyAsyncPass> {
  void runOnOperation() override {
    // A copy can arrive only on a barrier of its own CTA.
    if (getCluster(getOperation()).getPair())
      return;
    AxisAnalysis axes(getOperation());
    for (RingOp ring : getOperation().getOps<RingOp>())
      copyAsync(ring, axes);
    eraseDeadOps(getOperation());
  }
};
} // namespace
