//===- SkipRescaling.cpp - Rescale sums only when needed ------------------===//
//
// Attention multiplies its sums by `exp(old peak - new peak)` on every trip.
// Peaks soon stop rising, and that factor is then exactly 1. A vote costs a
// warp less than the multiplication, and far less than a way through tensor
// memory.
//
// Between `mma.sync` ops a branch would cost more than it saves.
//
// Expects: dots have their instructions.
//
//===----------------------------------------------------------------------===//

#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SKIPRESCALINGPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Whether `value` comes from what a loop carries minus its next value, which
/// is the larger of two or a choice between them.
static bool isChangeOfPeak(Value value, bool allowsFactor = true) {
  if (auto scaled = value.getDefiningOp<arith::MulFOp>())
    return allowsFactor && (isChangeOfPeak(scaled.getLhs(), false) ||
                            isChangeOfPeak(scaled.getRhs(), false));
  auto change = value.getDefiningOp<arith::SubFOp>();
  auto loop = change ? dyn_cast<scf::ForOp>(change->getParentOp()) : nullptr;
  auto old = loop ? dyn_cast<BlockArgument>(change.getLhs()) : nullptr;
  OpOperand *next = old ? loop.getTiedLoopYieldedValue(old) : nullptr;
  return next && next->get() == change.getRhs() &&
         isa_and_present<arith::MaxNumFOp, arith::MaximumFOp, arith::SelectOp>(
             change.getRhs().getDefiningOp());
}

static bool isMostlyOne(Value factors) {
  Operation *op = factors.getDefiningOp<tile::BroadcastOp>();
  while (isa_and_present<tile::BroadcastOp, tile::ReshapeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<math::ExpOp, math::Exp2Op>(op) &&
         isChangeOfPeak(op->getOperand(0));
}

static void skip(arith::MulFOp product) {
  Value sums = product.getLhs(), factors = product.getRhs();
  if (!isMostlyOne(factors))
    std::swap(sums, factors);
  if (!product->hasOneUse() || !isMostlyOne(factors))
    return;
  Operation *user = *product->user_begin();
  ImplicitLocOpBuilder b(product.getLoc(), user);
  auto load = sums.getDefiningOp<LoadTensorOp>();
  auto store = dyn_cast<StoreTensorOp>(user);
  if (load && store && load->hasOneUse() &&
      load.getBuffer() == store.getBuffer() &&
      load->getBlock() == store->getBlock() &&
      llvm::all_of(llvm::make_range(std::next(load->getIterator()),
                                    store->getIterator()),
                   [](Operation &op) { return isPure(&op); })) {
    RescaleTensorOp::create(b, factors, store.getBuffer());
    store.erase();
  } else if (auto wgmma = dyn_cast<WgmmaOp>(user);
             wgmma && wgmma.getAcc() == product) {
    b.setInsertionPoint(product);
    product.replaceAllUsesWith(RescaleOp::create(b, sums, factors).getResult());
  }
}

namespace {
struct SkipRescalingPass
    : tilegpu::impl::SkipRescalingPassBase<SkipRescalingPass> {
  void runOnOperation() override {
    SmallVector<arith::MulFOp> products;
    getOperation().walk([&](arith::MulFOp op) { products.push_back(op); });
    llvm::for_each(products, skip);
    eraseDeadOps(getOperation());
  }
};
} // namespace
