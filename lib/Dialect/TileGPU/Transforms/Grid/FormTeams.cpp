//===- FormTeams.cpp - The K loop on several warpgroups of a CTA ----------===//
//
// A warpgroup decodes 64 rows of a left factor, so a short tile leaves an SM
// with too few warps to hide their waits. A team is a role with a warpgroup for
// each 64 rows. It takes a run of each trip's products, and starts from zero.
//
// Expects: one sequential program, with its roles assigned.
//
// Requires: the loop only adds products to its sums, and any role can compute
// their factors and all else that it carries. The order of the additions
// changes.
//
//===----------------------------------------------------------------------===//

#include "Roles/RoleNeeds.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Cost/DotRules.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_FORMTEAMSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// A product and the wait for it.
struct Step {
  RegisterProductOpInterface product;
  ProductWaitOpInterface wait;

  Value getSum() { return wait->getResult(0); }
};

/// The steps by which a trip adds to one of its sums.
using Chain = SmallVector<Step>;
} // namespace

template <typename Op>
static Op getOnlyUser(Value value) {
  return value.hasOneUse() ? dyn_cast<Op>(*value.user_begin()) : nullptr;
}

/// Empty unless `loop` does nothing with `carried` but add products to it.
static Chain findChain(scf::ForOp loop, BlockArgument carried) {
  Chain chain;
  Value sum = carried;
  while (auto product = getOnlyUser<RegisterProductOpInterface>(sum)) {
    auto wait = getOnlyUser<ProductWaitOpInterface>(product->getResult(0));
    if (!wait || product.getAccMutable().get() != sum ||
        wait->getParentOp() != loop)
      return {};
    sum = chain.emplace_back(Step{product, wait}).getSum();
  }
  bool returns =
      sum.hasOneUse() && loop.getTiedLoopYieldedValue(carried)->get() == sum;
  return returns ? chain : Chain();
}

/// A chain for each sum of `loop`, all alike, or else none. They must have all
/// `products`, and those must take their left factors from registers.
static SmallVector<Chain> findChains(scf::ForOp loop, size_t products,
                                     ReplicationAnalysis &replication) {
  // Each team repeats what else the loop carries, such as pointers.
  auto sums =
      llvm::filter_to_vector(loop.getRegionIterArgs(), [&](Value carried) {
        return replication.isBound(carried);
      });
  SmallVector<Chain> chains;
  for (BlockArgument carried : sums) {
    Chain &chain = chains.emplace_back(findChain(loop, carried));
    if (chain.size() * sums.size() != products ||
        carried.getType() != sums.front().getType())
      return {};
    for (Step step : chain) {
      auto isBound = [&](OpOperand &factor) {
        return &factor != &step.product.getAccMutable() &&
               replication.isBound(factor.get());
      };
      if (!isa<TensorType>(step.product.getLhs().getType()) ||
          llvm::any_of(step.product->getOpOperands(), isBound))
        return {};
    }
  }
  return chains;
}

static RankedTensorType getSumType(ArrayRef<Chain> chains) {
  Step first = chains.front().front();
  return cast<RankedTensorType>(first.getSum().getType());
}

/// Whether other roles fill all the rings of `loop`.
static bool onlyConsumes(scf::ForOp loop) {
  WalkResult walk = loop.walk([](RingAcquireOp acquire) {
    return WalkResult(success(acquire->hasAttr(roleAttrName)));
  });
  return !walk.wasInterrupted();
}

/// Gives the last `count` steps of each chain to `team`, with sums of its own,
/// which the loop then returns last.
static void takeSteps(scf::ForOp &loop, MutableArrayRef<Chain> chains,
                      size_t count, StringAttr team) {
  IRRewriter rewriter(loop);
  Value zero = arith::ConstantOp::create(
      rewriter, loop.getLoc(), rewriter.getZeroAttr(getSumType(chains)));
  auto cut = [&](OpBuilder &, Location, ArrayRef<BlockArgument> starts) {
    SmallVector<Value> ends;
    for (auto [chain, start] : llvm::zip_equal(chains, starts)) {
      MutableArrayRef<Step> taken = MutableArrayRef(chain).take_back(count);
      for (Step step : taken) {
        step.product->setAttr(roleAttrName, team);
        step.wait->setAttr(roleAttrName, team);
      }
      OpOperand &first = taken.front().product.getAccMutable();
      ends.push_back(taken.back().getSum());
      ends.back().replaceAllUsesWith(first.get());
      first.set(start);
      chain.pop_back_n(count);
    }
    return ends;
  };
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, SmallVector<Value>(chains.size(), zero), false, cut));
}

/// Has the main role add the last results of `loop`, which `team` computes, to
/// those of its own `chains`.
static void addTeamSums(scf::ForOp loop, ArrayRef<Chain> chains,
                        StringAttr team) {
  RankedTensorType type = getSumType(chains);
  size_t count = chains.size();
  auto buffer =
      BufferType::get(type.getElementType(),
                      makeSwizzledLayout(type.getShape(), /*innerAxis=*/1,
                                         type.getElementTypeBitWidth()));
  RingOp ring =
      declareRing(loop, SmallVector<BufferType>(count, buffer),
                  SmallVector<std::string>(count, "sums of " + team.str()));
  ring.setDepth(1);

  ImplicitLocOpBuilder b(loop.getLoc(), loop->getNextNode());
  auto give = [&](Operation *op) { op->setAttr(roleAttrName, team); };
  auto acquire = RingAcquireOp::create(b, ring, Agent::Threads);
  give(acquire);
  for (auto [sum, slot] : llvm::zip_equal(loop.getResults().take_back(count),
                                          acquire.getBuffers()))
    give(StoreSharedOp::create(b, sum, slot));
  give(RingCommitOp::create(b, ring, acquire.getSlot(), Agent::Threads));

  auto wait = RingWaitOp::create(b, ring, Agent::Threads);
  for (auto [chain, slot] : llvm::zip_equal(chains, wait.getBuffers())) {
    OpOperand &yielded = *Step(chain.back()).getSum().use_begin();
    Value sum = loop.getResult(yielded.getOperandNumber());
    Value total =
        createAdd(b, b.getLoc(), sum, LoadSharedOp::create(b, type, slot));
    sum.replaceAllUsesExcept(total, total.getDefiningOp());
  }
  RingReleaseOp::create(b, ring, wait.getSlot(), Agent::Threads);
}

namespace {
struct FormTeamsPass : tilegpu::impl::FormTeamsPassBase<FormTeamsPass> {
  unsigned countTeams(ArrayRef<Chain> chains, ArrayRef<RoleAttr> roles,
                      unsigned teamWarps, const Target &target) {
    size_t steps = chains.front().size();
    if (getOperation()->hasAttr(tile::kNumWarpsAttr))
      return roles.front().getWarps() / teamWarps;
    // A role that stages factors has the warps and registers that teams need.
    if (roles.front().getWarps() != teamWarps ||
        llvm::any_of(roles.drop_front(),
                     [](RoleAttr role) { return role.getWarps() > 1; }))
      return 1;
    ArrayRef<int64_t> shape = getSumType(chains).getShape();
    auto residents =
        getOperation()->getAttrOfType<IntegerAttr>(tile::kResidentsAttr);
    return cost::chooseTeams(
        cost::countDecoderSets(target.mma, {shape[0], shape[1]},
                               std::ssize(chains)),
        residents ? residents.getValue().getLimitedValue(UINT16_MAX) : 1,
        steps);
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target)
      return signalPassFailure();
    SmallVector<RoleAttr> roles = requirePlannedRoles(kernel);
    if (roles.empty())
      return signalPassFailure();
    SmallVector<Operation *> products;
    kernel.walk([&](RegisterProductOpInterface op) { products.push_back(op); });
    auto loop = products.empty()
                    ? nullptr
                    : dyn_cast<scf::ForOp>(products.front()->getParentOp());
    auto isAssigned = [](Operation *op) { return op->hasAttr(roleAttrName); };
    if (!loop || roles.size() == 1 || llvm::any_of(products, isAssigned) ||
        tile::getSwitch(kernel, tile::kOrderedSumsAttr) == true ||
        !onlyConsumes(loop))
      return;
    SmallVector<Chain> chains =
        findChains(loop, products.size(), getAnalysis<ReplicationAnalysis>());
    if (chains.empty() || !isAnyRoleFreeToRun(loop))
      return;

    unsigned warps = warpgroupWarps * getSumType(chains).getDimSize(0) /
                     target->mma.leastRows;
    size_t steps = chains.front().size();
    unsigned teams = countTeams(chains, roles, warps, *target);
    while (teams > 1 && steps % teams)
      teams /= 2;
    if (teams <= 1)
      return;

    emitRemark(loop.getLoc())
        << teams << " teams of " << warps << " warps share each step along K";
    Builder builder(kernel);
    roles.front() = builder.getAttr<RoleAttr>(roles.front().getName(), warps);
    for (unsigned number = teams; number > 1; --number) {
      StringAttr team = builder.getStringAttr("team " + Twine(number));
      roles.insert(roles.begin() + 1, builder.getAttr<RoleAttr>(team, warps));
      takeSteps(loop, chains, steps / teams, team);
      addTeamSums(loop, chains, team);
    }
    kernel->setAttr(rolesAttrName,
                    builder.getArrayAttr(llvm::to_vector_of<Attribute>(roles)));
  }

  /// Whether the bounds of `loop`, and of all around it, are known to any role.
  bool isAnyRoleFreeToRun(scf::ForOp loop) {
    auto &replication = getAnalysis<ReplicationAnalysis>();
    for (Operation *op = loop; op != getOperation(); op = op->getParentOp())
      if (replication.isBound(op))
        return false;
    return true;
  }
};
} // namespace
