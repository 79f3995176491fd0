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

/// The wait between `product` and `next`, if the latter only adds to the former
/// and nothing needs that wait.
static Operation *findIdleWait(RegisterProductOpInterface product,
                               RegisterProductOpInterface next) {
  auto wait =
      next.getAccMutable().get().getDefiningOp<ProductWaitOpInterface>();
  bool isIdle = wait && wait.getAcc() == product->getResult(0) &&
                wait->hasOneUse() &&
                isa<BufferType>(product.getLhs().getType()) &&
                llvm::all_of(llvm::make_range(std::next(wait->getIterator()),
                                              next->getIterator()),
                             [](Operation &op) { return isPure(&op); });
  return isIdle ? wait.getOperation() : nullptr;
}

static void skew(scf::ForOp loop, int64_t spare,
                 const ReplicationAnalysis &replication) {
  SmallVector<RegisterProductOpInterface> products(
      loop.getOps<RegisterProductOpInterface>());
  if (products.size() < 2 || !loop.getOps<StageOp>().empty())
    return;
  // The first product is in pieces if its K is no power of two.
  RegisterProductOpInterface second = products.pop_back_val(),
                             first = products.back();
  SmallVector<Operation *> idle;
  for (auto [piece, next] : llvm::zip(products, llvm::drop_begin(products)))
    idle.push_back(findIdleWait(piece, next));
  if (llvm::is_contained(idle, nullptr))
    return;
  DenseSet<Operation *> early = findDependents(loop, first->getResult(0));
  DenseSet<Operation *> late = findDependents(loop, second->getResult(0));
  // The second product reads its left factor while the next trip's is computed,
  // so registers must hold two.
  Value factor = second.getLhs();
  if (late.contains(first) || !early.contains(factor.getDefiningOp()) ||
      late.contains(factor.getDefiningOp()) || !second->hasOneUse() ||
      !getLayout(factor.getType()) || countRegisters(factor) > spare)
    return;

  for (Operation *wait : idle) {
    wait->replaceAllUsesWith(wait->getOperands());
    wait->erase();
  }
  // A factor that is carried must be copied on each trip (AssemblerFaults.cpp).
  // If it is rounded in its own trip instead, that is the copy.
  Operation *rounding =
      factor.hasOneUse() ? factor.getDefiningOp<arith::TruncFOp>() : nullptr;
  SmallVector<Operation *> issue, work;
  for (Operation &op : loop.getBody()->without_terminator()) {
    // What is cheap to repeat is not worth carrying.
    if (late.contains(&op) || &op == second || &op == rounding ||
        isa<tile::BroadcastOp, tile::ReshapeOp>(op))
      continue;
    if (early.contains(&op) || (!isPure(&op) && op.isBeforeInBlock(second)))
      (first->isBeforeInBlock(&op) ? work : issue).push_back(&op);
  }
  auto builder = OpBuilder::atBlockBegin(loop.getBody());
  if (rounding)
    builder.setInsertionPointAfter(rounding);
  StageOp product = createStage(builder, "product", 1, issue);
  builder.setInsertionPointAfter(second);
  if (keepIfValid({product, createStage(builder, "work", 1, work)},
                  replication))
    emitRemark(first.getLoc(),
               "this product and the work on it run a trip ahead");
}

/// The same for a role that only issues MMAs. It would otherwise wait for the
/// left factor, and the threads for their next product after that.
static void skewIssuer(scf::ForOp loop,
                       const ReplicationAnalysis &replication) {
  Block *body = loop.getBody();
  auto isFilledByThreads = [](Operation &op) {
    auto wait = dyn_cast<RingWaitOp>(op);
    return wait && llvm::any_of(wait.getRing().getUsers(), [](Operation *user) {
             auto acquire = dyn_cast<RingAcquireOp>(user);
             return acquire && acquire.getAgent() == Agent::Threads &&
                    !getRole(acquire)->getPrevNode();
           });
  };
  auto factor = llvm::find_if(*body, isFilledByThreads);
  auto before = llvm::reverse(llvm::make_range(body->begin(), factor));
  auto commit = llvm::find_if(before, llvm::IsaPred<RingCommitOp>);
  if (factor == body->end() || commit == before.end() ||
      !loop.getOps<StageOp>().empty())
    return;

  // A later slot of the same ring must be opened in turn, but is not needed
  // yet.
  SmallVector<Operation *> issue, opens;
  DenseSet<Value> rings;
  for (Operation &op : body->without_terminator()) {
    auto wait = dyn_cast<RingWaitOp>(op);
    if (!commit->isBeforeInBlock(&op) && !isPure(&op)) {
      issue.push_back(&op);
      if (wait)
        rings.insert(wait.getRing());
    } else if (wait && rings.contains(wait.getRing())) {
      opens.push_back(&op);
    }
  }
  auto builder = OpBuilder::atBlockBegin(body);
  SmallVector<StageOp> stages = {createStage(builder, "product", 1, issue)};
  builder.setInsertionPoint(body->getTerminator());
  if (!opens.empty())
    stages.push_back(createStage(builder, "slots", 1, opens));
  if (keepIfValid(stages, replication))
    emitRemark(commit->getLoc(), "this product runs a trip ahead");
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
    for (RoleOp role : llvm::drop_begin(roles.getOps<RoleOp>()))
      role.walk([&](scf::ForOp loop) {
        if (!loop.getOps<IssuedOpInterface>().empty())
          skewIssuer(loop, getAnalysis<ReplicationAnalysis>());
      });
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
