//===- SeparateRescaling.cpp - A role for sums in tensor memory -----------===//
//
// To rescale a sum, threads wait for the product before, and then go through
// tensor memory. In a role of their own, that happens under the softmax. A ring
// that is updated in place has one consumer, so the epilogue moves too.
//
// Expects: one sequential program, with its roles assigned.
//
// Requires: the role needs only a number for each row or column from the
// compute role, and its stores meet no other access.
//
//===----------------------------------------------------------------------===//

#include "Cutting/Sharing.h"
#include "RoleNeeds.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SEPARATERESCALINGPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

using Ops = SetVector<Operation *>;

/// Whether the kernel chooses to keep an old peak, so that it seldom rescales.
/// To send the factors then costs the softmax more than to look at them.
static bool rescalesLazily(func::FuncOp kernel) {
  BackwardSliceOptions options(
      llvm::IsaPred<tile::BroadcastOp, tile::ReshapeOp, math::ExpOp,
                    math::Exp2Op, arith::MulFOp, arith::SubFOp,
                    arith::SelectOp>);
  options.inclusive = options.omitBlockArguments = true;
  Ops sources;
  kernel.walk([&](RescaleTensorOp rescale) {
    (void)getBackwardSlice(rescale.getFactors(), &sources, options);
  });
  return llvm::any_of(sources, llvm::IsaPred<arith::SelectOp>);
}

/// Whether `op` may leave the compute role along with the sums that it uses.
static bool canMove(Operation *op) {
  if (op->hasTrait<OpTrait::IsTerminator>() ||
      isa<RegionBranchOpInterface>(op) || op->hasAttr(roleAttrName))
    return false;
  if (auto acquire = dyn_cast<RingAcquireOp>(op))
    return acquire.getRing().getDefiningOp<RingOp>().isReadByTma();
  return isPure(op) || isa<RingWaitOp, RingReleaseOp, RingCommitOp,
                           RescaleTensorOp, LoadTensorOp, StoreTensorOp,
                           StoreSharedOp, tile::StoreOp, tile::ViewStoreOp>(op);
}

/// All that threads do with the sums that are updated in place, or nothing if
/// that is more than to start them, rescale them and store them at the end.
static Ops findWorkOnSums(func::FuncOp kernel) {
  Ops ops;
  kernel.walk([&](RingWaitOp wait) {
    if (isInPlaceWait(wait))
      ops.insert(wait);
  });
  for (size_t next = 0; next < ops.size(); ++next) {
    Operation *op = ops[next];
    if (!canMove(op))
      return {};
    ops.insert_range(op->getUsers());
    if (isa<StoreSharedOp, StoreTensorOp>(op))
      if (Operation *source = op->getOperands().back().getDefiningOp())
        ops.insert(source);
  }
  // A load within the sum's loop would make this a second compute role.
  for (auto rescale :
       llvm::make_filter_range(ops, llvm::IsaPred<RescaleTensorOp>))
    if (llvm::any_of(ops, [&](Operation *op) {
          return isa<LoadTensorOp>(op) &&
                 rescale->getParentOp()->isAncestor(op);
        }))
      return {};
  return llvm::any_of(ops, llvm::IsaPred<RescaleTensorOp>) ? ops : Ops();
}

/// The op that makes the row or column of numbers which `value` repeats, or
/// null.
static Operation *findLine(Value value) {
  Operation *op = value.getDefiningOp();
  while (isa_and_present<tile::BroadcastOp, tile::ReshapeOp>(op)) {
    Operation *source = op->getOperand(0).getDefiningOp();
    if (!source || !isPure(source) || isa<RegionBranchOpInterface>(source))
      break;
    op = source;
  }
  auto type =
      op && op->getNumResults() == 1 && !isa<RegionBranchOpInterface>(op)
          ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
          : nullptr;
  bool isLine = type && type.getElementType().isF32() &&
                llvm::is_contained(type.getShape(), type.getNumElements());
  return isLine ? op : nullptr;
}

/// The ops whose results the compute role must send, unless some cannot be
/// sent.
static std::optional<Ops> findLines(const Ops &moved,
                                    const ReplicationAnalysis &replication) {
  Ops lines;
  for (Operation *op : moved) {
    if (replication.isBound(op->getParentOp()))
      return std::nullopt;
    for (Value operand : op->getOperands()) {
      if (moved.contains(operand.getDefiningOp()) ||
          !replication.isBound(operand))
        continue;
      Operation *line = findLine(operand);
      if (!line)
        return std::nullopt;
      lines.insert(line);
    }
  }
  return lines;
}

static bool mayRace(func::FuncOp kernel, const Ops &moved) {
  SmallVector<Operation *> accesses = findAccesses(kernel);
  return llvm::any_of(accesses, [&](Operation *own) {
    return moved.contains(own) && llvm::any_of(accesses, [&](Operation *other) {
             return !moved.contains(other) && mustStayInOrder(own, other);
           });
  });
}

/// Moves `op`, and the arithmetic that it needs, as far up as they can go.
static void hoist(Operation *op, DenseSet<Operation *> &done) {
  if (!isPure(op) || isa<RegionBranchOpInterface>(op) ||
      !done.insert(op).second)
    return;
  Operation *last = nullptr;
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source || source->getBlock() != op->getBlock())
      continue;
    hoist(source, done);
    if (!last || last->isBeforeInBlock(source))
      last = source;
  }
  if (last && op->getNumRegions() == 0)
    op->moveAfter(last);
}

namespace {
struct SeparateRescalingPass
    : tilegpu::impl::SeparateRescalingPassBase<SeparateRescalingPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<RoleAttr> roles = requirePlannedRoles(kernel);
    if (roles.empty())
      return signalPassFailure();
    // Registers suffice for two warpgroups of softmax and no further helper.
    auto isIssuer = [](RoleAttr role) { return role.getWarps() == 1; };
    if (roles.front().getWarps() > 2 * warpgroupWarps ||
        !llvm::all_of(llvm::drop_begin(roles), isIssuer) ||
        llvm::none_of(roles,
                      [](RoleAttr role) { return role.getName() == "mma"; }) ||
        rescalesLazily(kernel))
      return;
    Ops moved = findWorkOnSums(kernel);
    std::optional<Ops> lines =
        findLines(moved, getAnalysis<ReplicationAnalysis>());
    if (moved.empty() || !lines || mayRace(kernel, moved))
      return;

    Builder builder(kernel);
    auto role = builder.getAttr<RoleAttr>(builder.getStringAttr("rescale"),
                                          warpgroupWarps);
    for (Operation *op : moved)
      if (!isPure(op) && !isa<RingReleaseOp>(op))
        op->setAttr(roleAttrName, role.getName());
    DenseSet<Operation *> hoisted;
    for (Operation *line : *lines) {
      hoist(line, hoisted);
      line->setAttr(roleAttrName, roles.front().getName());
    }
    roles.insert(std::next(roles.begin()), role);
    kernel->setAttr(rolesAttrName,
                    builder.getArrayAttr(llvm::to_vector_of<Attribute>(roles)));
    emitRemark(moved.front()->getLoc(),
               "a role of its own rescales this dot's sum");
  }
};
} // namespace
