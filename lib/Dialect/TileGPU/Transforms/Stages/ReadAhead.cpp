//===- ReadAhead.cpp - The first factors of the next trip -----------------===//
//
// A warp that multiplies by itself would start each trip by waiting for a slot,
// and then for its first reads. In front of the last product of the trip
// before, the tensor core has work meanwhile.
//
// Expects: tiles have layouts, and rings have depths.
//
// Requires: the stages are valid, as `tilegpu-verify-stages` sees it.
//
//===----------------------------------------------------------------------===//

#include "Budget/Accumulators.h"
#include "Budget/Registers.h"
#include "Lookahead.h"
#include "VerifyStages.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_READAHEADPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The reads of `product`'s factors and the waits for their slots, in order.
static SmallVector<Operation *> findReads(RegisterProductOpInterface product) {
  SetVector<Value> sources;
  for (OpOperand &operand : product->getOpOperands())
    if (&operand != &product.getAccMutable())
      sources.insert(operand.get());

  SetVector<Operation *> reads;
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || op->getBlock() != product->getBlock())
      continue;
    if (isa<LoadSharedOp, RingWaitOp>(op))
      reads.insert(op);
    if (isPure(op) || isa<LoadSharedOp>(op))
      sources.insert_range(op->getOperands());
  }
  SmallVector<Operation *> ordered = reads.takeVector();
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  return ordered;
}

/// Whether the slot of `wait` can be full a trip early.
static bool isFilledEarly(RingWaitOp wait) {
  auto ring = wait.getRing().getDefiningOp<RingOp>();
  return ring && ring.getDepth() > 1 &&
         llvm::all_of(ring->getUsers(), [&](Operation *user) {
           return !isa<RingAcquireOp>(user) || getStage(user) ||
                  user->getBlock() != wait->getBlock();
         });
}

static void readAhead(scf::ForOp loop, const ReplicationAnalysis &replication) {
  auto products = findOwnProducts(loop.getBody());
  if (products.size() < 2)
    return;

  // They take the place of the factors of one step, and their scales.
  constexpr int64_t mostRegisters = 48;
  SmallVector<Operation *> reads = findReads(products.front());
  int64_t registers = 0;
  for (Operation *op : reads) {
    auto wait = dyn_cast<RingWaitOp>(op);
    if (getStage(op) || (wait && !isFilledEarly(wait)))
      return;
    registers += wait ? 0 : countRegisters(op->getResult(0));
  }
  if (llvm::none_of(reads, llvm::IsaPred<RingWaitOp>) ||
      registers > mostRegisters)
    return;

  OpBuilder builder(products.back());
  if (keepIfValid(createStage(builder, "read", 1, reads), replication))
    emitRemark(products.front().getLoc(),
               "the first factors of this dot are read a trip ahead");
}

namespace {
struct ReadAheadPass : tilegpu::impl::ReadAheadPassBase<ReadAheadPass> {
  void runOnOperation() override {
    getOperation().walk([&](scf::ForOp loop) {
      readAhead(loop, getAnalysis<ReplicationAnalysis>());
    });
  }
};
} // namespace
