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

#include "Support/Factors.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/IR/Matchers.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_COPYASYNCPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr unsigned leastCopyBytes = 4;

static bool fillsWithZeroBits(tile::LoadOp load) {
  DenseElementsAttr other;
  return !load.getOther() ||
         (matchPattern(load.getOther(), m_Constant(&other)) &&
          llvm::all_of(other.getRawData(),
                       [](char byte) { return byte == 0; }));
}

/// The store that alone fills the slot of `acquire`.
static StoreSharedOp getOnlyFill(RingAcquireOp acquire) {
  if (acquire.getAgent() != Agent::Threads ||
      acquire.getBuffers().size() != 1 ||
      !acquire.getBuffers()[0].hasOneUse() || !acquire.getSlot().hasOneUse())
    return nullptr;
  return dyn_cast<StoreSharedOp>(*acquire.getBuffers()[0].user_begin());
}

static void copyAsync(RingAcquireOp acquire, const AxisAnalysis &axes) {
  StoreSharedOp store = getOnlyFill(acquire);
  auto commit =
      store ? dyn_cast<RingCommitOp>(*acquire.getSlot().user_begin()) : nullptr;
  if (!commit || !getLayout(store.getValue().getType()))
    return;
  auto trans = store.getValue().getDefiningOp<tile::TransOp>();
  auto load =
      (trans ? trans.getSrc() : store.getValue()).getDefiningOp<tile::LoadOp>();
  if (!load || !load->hasOneUse() || !fillsWithZeroBits(load) ||
      tile::getShape(load.getType()).size() != 2)
    return;

  GlobalAccess access(load.getPtr(), load.getMask(), axes);
  bool transposed = trans && trans.getOrder()[0] == 1;
  unsigned width = std::min(access.getWidth(*getLayout(load.getType())),
                            store.getBuffer().getType().getMap().getContiguity(
                                Dim::Offset, access.axis ^ transposed));
  if (width * access.elementBytes < leastCopyBytes) {
    emitRemark(load.getLoc())
        << "each trip waits for this load: fewer than " << leastCopyBytes
        << " bytes are known to be contiguous and aligned";
    return;
  }

  OpBuilder builder(store);
  Value buffer = transposed ? transposeMatrix(builder, store.getBuffer())
                            : store.getBuffer();
  CopyAsyncOp::create(builder, load.getLoc(), load.getPtr(), load.getMask(),
                      buffer, access.axis, width);
  store.erase();
  acquire.setAgent(Agent::Copy);
  commit.setAgent(Agent::Copy);
  emitRemark(load.getLoc(), "this load is pipelined with cp.async");
}

namespace {
struct CopyAsyncPass : tilegpu::impl::CopyAsyncPassBase<CopyAsyncPass> {
  void runOnOperation() override {
    // A copy can arrive only on a barrier of its own CTA.
    if (getCluster(getOperation()).getPair())
      return;
    AxisAnalysis axes(getOperation());
    for (RingOp ring : getOperation().getOps<RingOp>()) {
      auto isAcquire = llvm::IsaPred<RingAcquireOp>;
      auto acquires = llvm::filter_to_vector(ring->getUsers(), isAcquire);
      // A load in the compute role may have to stay ahead of a store.
      RoleOp role = acquires.size() == 1 ? getRole(acquires.front()) : nullptr;
      if (role && role.getName() != computeRoleName)
        copyAsync(cast<RingAcquireOp>(acquires.front()), axes);
    }
    eraseDeadOps(getOperation());
  }
};
} // namespace
