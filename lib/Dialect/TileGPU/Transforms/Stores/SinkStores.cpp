//===- SinkStores.cpp - Store while the tensor core works -----------------===//
//
// In a recurrence, each trip waits for all that the threads do between its
// products. A store is no part of that chain. In front of a commit it even
// lengthens it, as the commit's fence waits until the store is done.
//
// Expects: tiles have layouts.
//
// Requires: the store passes no access whose order matters, and reads no
// registers that the `wgmma` is using.
//
//===----------------------------------------------------------------------===//

#include "Budget/Accumulators.h"
#include "Budget/Registers.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SINKSTORESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The next `wgmma` of its block, if `store` can move there.
static RegisterProductOpInterface
findNextProduct(tile::StoreOp store, const ReplicationAnalysis &replication) {
  auto canPass = [&](Operation *op) {
    return WalkResult(failure(replication.isOrdered(op) ||
                              writesGlobalMemory(op) ||
                              isa<tile::InlineAsmOp, tile::AssertOp>(op)));
  };
  Operation *op = store->getNextNode();
  while (op && !isa<RegisterProductOpInterface>(op) &&
         !op->walk(canPass).wasInterrupted())
    op = op->getNextNode();
  return dyn_cast_if_present<RegisterProductOpInterface>(op);
}

/// Moves `store` behind `product`, if `spare` registers can hold its tile until
/// then.
static void sink(tile::StoreOp store, RegisterProductOpInterface product,
                 int64_t &spare) {
  Value tile = store.getValue();
  auto convert = tile.getDefiningOp<ConvertLayoutOp>();
  bool takesConvert = convert && convert->hasOneUse() &&
                      convert->getBlock() == store->getBlock();
  if (takesConvert)
    tile = convert.getSrc();
  auto isBusy = [&](Operation *user) {
    return isa<RegisterProductOpInterface>(user);
  };
  if (!tile.getDefiningOp() || llvm::any_of(tile.getUsers(), isBusy) ||
      countRegisters(tile) > spare)
    return;
  spare -= countRegisters(tile);
  store->moveAfter(product);
  if (takesConvert)
    convert->moveAfter(product);
}

namespace {
struct SinkStoresPass : tilegpu::impl::SinkStoresPassBase<SinkStoresPass> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    RolesOp roles = getRoles(getOperation());
    if (!target || !roles)
      return signalPassFailure();
    for (RoleOp role : findComputeRoles(roles)) {
      role.walk([&](scf::ForOp loop) {
        if (!waitsForProducts(loop.getBody()))
          return;
        int64_t spare = countSpareRegisters(role, *target);
        // From the last, so that stores which move together keep their order.
        SmallVector<tile::StoreOp> stores(loop.getOps<tile::StoreOp>());
        for (tile::StoreOp store : llvm::reverse(stores))
          if (RegisterProductOpInterface product =
                  findNextProduct(store, getAnalysis<ReplicationAnalysis>()))
            sink(store, product, spare);
      });
    }
  }
};
} // namespace
