//===- ConnectRoles.cpp - Rings for the edges between roles ---------------===//
//
// An op that belongs to a role runs only there. Where another role needs its
// result, the owner writes the tile to a new ring, and the other reads it back.
//
// Expects: one sequential program, with its roles assigned.
// Ensures: no role needs an op of another, and none can race with another in
// global memory.
//
//===----------------------------------------------------------------------===//

#include "RoleNeeds.h"
#include "Support/Rings.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_CONNECTROLESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Writes `value` to a new ring in the role `owner`, and returns what any role
/// can read back. Null after an error.
static Value passOn(OpResult value, StringAttr owner) {
  Operation *source = value.getOwner();
  auto type = dyn_cast<RankedTensorType>(value.getType());
  auto product = dyn_cast<RegisterProductOpInterface>(source);
  if (!type || (product && product.needsWait()) ||
      !tile::isNumber(type.getElementType()) ||
      type.getElementTypeBitWidth() < 8) {
    emitError(source->getLoc())
        << "another role needs this result of role " << owner
        << ", but only finished tiles of 8 bits or more pass between roles";
    return nullptr;
  }
  int64_t columns = type.getShape().back();
  SmallVector<int64_t> shape = {type.getNumElements() / columns, columns};
  RingOp ring = declareRing(
      source,
      BufferType::get(type.getElementType(),
                      makeSwizzledLayout(shape, /*innerAxis=*/1,
                                         type.getElementTypeBitWidth())),
      getLabel(value));

  ImplicitLocOpBuilder b(source->getLoc(), source->getNextNode());
  Value matrix = b.createOrFold<tile::ReshapeOp>(value, shape);
  auto acquire = RingAcquireOp::create(b, ring, Agent::Threads);
  for (Operation *op : std::initializer_list<Operation *>{
           acquire, StoreSharedOp::create(b, matrix, acquire.getBuffers()[0]),
           RingCommitOp::create(b, ring, acquire.getSlot(), Agent::Threads)})
    op->setAttr(roleAttrName, owner);
  Value buffer = consumeSlot(b, ring, Agent::Threads).getBuffers()[0];
  return b.createOrFold<tile::ReshapeOp>(
      LoadSharedOp::create(b, matrix.getType(), buffer), type.getShape());
}

namespace {
struct ConnectRolesPass
    : tilegpu::impl::ConnectRolesPassBase<ConnectRolesPass> {
  /// Also gives the main role the loads of memory that it may change.
  StringAttr getOwner(Operation *op) {
    if (StringAttr owner = tilegpu::getOwner(op, main))
      return owner;
    bool staysInMain = isa<LoadTensorOp>(op) ||
                       getAnalysis<ReplicationAnalysis>().isOrdered(op);
    return staysInMain ? main : nullptr;
  }

  /// The uses by which `role` first meets the results of other roles.
  llvm::MapVector<Value, SmallVector<OpOperand *>> findEdges(StringAttr role) {
    auto isForeign = [&](Operation *op) {
      StringAttr owner = op ? getOwner(op) : nullptr;
      // Every role can name a ring or a buffer.
      return owner && owner != role && !isa<RingOp, AllocOp>(op);
    };
    Dependencies needs(getOperation(), isForeign);
    getOperation().getBody().walk([&](Operation *op) {
      if (getOwner(op) == role)
        needs.add(op);
    });
    auto isNeeded = [&](OpOperand &use) {
      SmallVector<Value> outgoing = getOutgoingValues(use);
      if (outgoing.empty())
        return needs.contains(use.getOwner()) ||
               (use.getOwner()->hasTrait<OpTrait::IsTerminator>() &&
                needs.contains(use.getOwner()->getParentOp()));
      return llvm::any_of(outgoing,
                          [&](Value next) { return needs.contains(next); });
    };
    llvm::MapVector<Value, SmallVector<OpOperand *>> edges;
    getOperation().getBody().walk([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands())
        if (isForeign(use.get().getDefiningOp()) && isNeeded(use))
          edges[use.get()].push_back(&use);
    });
    return edges;
  }

  LogicalResult connect(ArrayRef<RoleAttr> roles) {
    DenseMap<Value, Value> copies;
    for (RoleAttr role : roles) {
      for (auto &[value, uses] : findEdges(role.getName())) {
        Value &copy = copies[value];
        if (!copy)
          copy = passOn(cast<OpResult>(value), getOwner(value.getDefiningOp()));
        if (!copy)
          return failure();
        for (OpOperand *use : uses)
          use->set(copy);
      }
    }
    return success();
  }

  /// Roles run out of step, so threads of two must not meet in global memory.
  LogicalResult checkRaces() {
    SmallVector<Operation *> accesses;
    getOperation().walk([&](Operation *op) {
      if ((isa<tile::TileDialect>(op->getDialect()) || isa<TmaStoreOp>(op)) &&
          getOwner(op) && (getAddress(op) || writesGlobalMemory(op)))
        accesses.push_back(op);
    });
    auto &replication = getAnalysis<ReplicationAnalysis>();
    auto mayAffect = [&](Operation *first, Operation *second) {
      if (!writesGlobalMemory(first))
        return replication.isOrdered(first) && replication.isOrdered(second);
      return !isa<tile::StoreOp, tile::ViewStoreOp, TmaStoreOp>(first) ||
             mayAlias(first, second);
    };
    for (Operation *moved : accesses) {
      if (getOwner(moved) == main)
        continue;
      for (Operation *other : accesses) {
        if (getOwner(other) == getOwner(moved) ||
            (!mayAffect(moved, other) && !mayAffect(other, moved)))
          continue;
        InFlightDiagnostic error = emitError(moved->getLoc());
        error << "this access by role " << getOwner(moved)
              << " would race with one by role " << getOwner(other);
        error.attachNote(other->getLoc()) << "the other access is here";
        return error;
      }
    }
    return success();
  }

  /// No barrier guards a buffer outside the rings, so only one role may use it.
  LogicalResult checkBuffers() {
    for (AllocOp alloc : getOperation().getOps<AllocOp>()) {
      SmallVector<Operation *> accesses = findBufferAccesses(alloc.getResult());
      auto getUser = [&](Operation *op) { return getOwner(op); };
      if (!llvm::all_equal(llvm::map_to_vector(accesses, getUser)))
        return emitError(alloc.getLoc())
               << "all uses of the buffer '" << alloc.getLabel()
               << "' must have one role";
    }
    return success();
  }

  void runOnOperation() override {
    SmallVector<RoleAttr> roles = requirePlannedRoles(getOperation());
    if (roles.empty())
      return signalPassFailure();
    main = roles.front().getName();
    if (roles.size() > 1 && (failed(checkRaces()) || failed(checkBuffers()) ||
                             failed(connect(roles))))
      signalPassFailure();
  }

  StringAttr main;
};
} // namespace
