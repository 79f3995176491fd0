//===- LocateAhead.cpp - Find the next tile early -------------------------===//
//
// A program's number becomes a position by several divisions. In front of the
// loop over programs, those of the first cost nothing, as the load role has to
// wait there anyway.
//
// Expects: the kernel is split into roles.
//
// Requires: what is moved is arithmetic on the loop's counter. It is computed
// only for programs that exist.
//
//===----------------------------------------------------------------------===//

#include "Support/Rewriting.h"
#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace quartile::tilegpu {
#define GEN_PASS_DEF_LOCATEAHEADPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

/// The ops of `loop` that compute integers from nothing in it but its counter.
static SetVector<Operation *> findArithmetic(scf::ForOp loop) {
  SetVector<Operation *> ops;
  auto isKnown = [&](Value value) {
    return value == loop.getInductionVar() ||
           loop.isDefinedOutsideOfLoop(value) ||
           ops.contains(value.getDefiningOp());
  };
  for (Operation &op : loop.getBody()->without_terminator())
    if (isMemoryEffectFree(&op) && op.getNumRegions() == 0 &&
        op.getNumResults() == 1 && op.getResult(0).getType().isInteger() &&
        llvm::all_of(op.getOperands(), isKnown))
      ops.insert(&op);
  return ops;
}

static void rotate(scf::ForOp loop) {
  SetVector<Operation *> ops = findArithmetic(loop);
  // What the counter does not change is better left to be recomputed.
  DenseSet<Value> varying = {loop.getInductionVar()};
  SmallVector<Value> carried;
  for (Operation *op : ops) {
    if (llvm::none_of(op->getOperands(),
                      [&](Value value) { return varying.contains(value); }))
      continue;
    varying.insert(op->getResult(0));
    if (llvm::any_of(op->getUsers(),
                     [&](Operation *user) { return !ops.contains(user); }))
      carried.push_back(op->getResult(0));
  }
  if (carried.empty())
    return;

  Location loc = loop.getLoc();
  Value counter = loop.getInductionVar(), step = loop.getStep();
  IRRewriter rewriter(loop);
  Value last = arith::SubIOp::create(rewriter, loc, loop.getUpperBound(),
                                     createI32(rewriter, loc, 1));
  auto computeFor = [&](OpBuilder &builder, Value program) {
    IRMapping copies;
    copies.map(counter, arith::MinSIOp::create(builder, loc, program, last));
    for (Operation *op : ops)
      builder.clone(*op, copies);
    return llvm::map_to_vector(
        carried, [&](Value value) { return copies.lookup(value); });
  };
  Attribute trips = loop->getAttr(tripsAttrName);
  FailureOr<LoopLikeOpInterface> rotated = loop.replaceWithAdditionalYields(
      rewriter, computeFor(rewriter, loop.getLowerBound()),
      /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &builder, Location, ArrayRef<BlockArgument> positions) {
        SmallVector<Value> next = computeFor(
            builder, arith::AddIOp::create(builder, loc, counter, step));
        for (auto [value, position] : llvm::zip(carried, positions))
          value.replaceAllUsesWith(position);
        return next;
      });
  rotated.value()->setAttr(tripsAttrName, trips);
}

namespace {
struct LocateAheadPass : tilegpu::impl::LocateAheadPassBase<LocateAheadPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    RolesOp roles = getRoles(kernel);
    if (!roles)
      return signalPassFailure();
    if (!roles.getTensorColumns())
      return;
    for (RoleOp role : roles.getOps<RoleOp>()) {
      if (role.getWarps() > 1 || !contains<TmaLoadOp>(role))
        continue;
      for (scf::ForOp loop : llvm::to_vector(role.getOps<scf::ForOp>()))
        if (getTrips(loop) == Trips::Programs &&
            loop.getStep().getType().isInteger(32))
          rotate(loop);
    }
    eraseDeadOps(kernel);
  }
};
} // namespace
