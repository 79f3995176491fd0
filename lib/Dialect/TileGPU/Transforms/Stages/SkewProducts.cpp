//===- SkewProducts.cpp - Work on one product beside another --------------===//
//
// In attention, threads turn the first product into the left factor of the
// second, and the tensor core idles meanwhile. If the first product and that
// work run a trip ahead, the work overlaps the second product of the trip
// before.
//
// Expects: rings have depths, and the kernel its residents.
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

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SKEWPRODUCTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The ops in the body of `loop` that depend on `source`, on any trip.
static DenseSet<Operation *> findDependents(scf::ForOp loop, Value source) {
  DenseSet<Operation *> dependents;
  SetVector<Value> values;
  values.insert(source);
  for (size_t i = 0; i < values.size(); ++i) {
    for (OpOperand &use : values[i].getUses()) {
      Operation *user = loop.getBody()->findAncestorOpInBlock(*use.getOwner());
      if (user == loop.getBody()->getTerminator())
        values.insert(loop.getRegionIterArg(use.getOperandNumber()));
      else if (dependents.insert(user).second)
        values.insert_range(user->getResults());
    }
  }
  return dependents;
}

static void skew(scf::ForOp loop, int64_t spare,
                 const ReplicationAnalysis &replication) {
  SmallVector<RegisterProductOpInterface> products(
      loop.getOps<RegisterProductOpInterface>());
  if (products.size() != 2 || !loop.getOps<StageOp>().empty())
    return;
  RegisterProductOpInterface first = products[0], second = products[1];
  DenseSet<Operation *> early = findDependents(loop, first->getResult(0));
  DenseSet<Operation *> late = findDependents(loop, second->getResult(0));
  // The second product reads its left factor while the next trip's is computed,
  // so registers must hold two.
  Value factor = second.getLhs();
  if (late.contains(first) || !early.contains(factor.getDefiningOp()) ||
      late.contains(factor.getDefiningOp()) || !second->hasOneUse() ||
      !getLayout(factor.getType()) || countRegisters(factor) > spare)
    return;

  SmallVector<Operation *> issue, work;
  for (Operation &op : loop.getBody()->without_terminator()) {
    // What is cheap to repeat is not worth carrying.
    if (late.contains(&op) || &op == second ||
        isa<tile::BroadcastOp, tile::ReshapeOp>(op))
      continue;
    if (early.contains(&op) || (!isPure(&op) && op.isBeforeInBlock(second)))
      (first->isBeforeInBlock(&op) ? work : issue).push_back(&op);
  }
  auto builder = OpBuilder::atBlockBegin(loop.getBody());
  StageOp product = createStage(builder, "product", 1, issue);
  builder.setInsertionPointAfter(second);
  if (keepIfValid({product, createStage(builder, "work", 1, work)},
                  replication))
    emitRemark(first.getLoc(),
               "this product and the work on it run a trip ahead");
}

namespace {
struct SkewProductsPass
    : tilegpu::impl::SkewProductsPassBase<SkewProductsPass> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    RolesOp roles = getRoles(getOperation());
    if (!target || !roles)
      return signalPassFailure();
    // Residents already fill each other's waits. Without a role for the loads,
    // the slots that a skew holds are better spent on running those ahead.
    if (roles.getResidents() > 1 || llvm::hasSingleElement(*roles.getBody()))
      return;
    for (RoleOp role : findComputeRoles(roles)) {
      int64_t spare =
          countSpareRegisters(role, *target, &RegisterNeeds::alternating);
      role.walk([&](scf::ForOp loop) {
        if (waitsForProducts(loop.getBody()))
          skew(loop, spare, getAnalysis<ReplicationAnalysis>());
      });
    }
  }
};
} // namespace
