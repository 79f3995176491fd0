//===- TileCut.cpp - Computing a tile in parts ----------------------------===//
//
// Requires: each op has a rule in CutRules.cpp. Callers keep accesses in order,
// and take the strides of a tile that is written not to overlap.
//
//===----------------------------------------------------------------------===//

#include "TileCut.h"

#include "Support/Rewriting.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

void TileCut::cutAll(Value tile, unsigned axis) {
  follow(tile, axis);
  need(tile, axis);
}

void TileCut::provide(ValueRange tiles, unsigned axis) {
  provided.insert_range(tiles);
  for (Value tile : tiles)
    follow(tile, axis);
  spread();
}

void TileCut::need(Value tile, unsigned axis) {
  backward.emplace_back(tile, axis);
  spread();
}

void TileCut::needFor(ArrayRef<OpOperand *> uses, unsigned axis) {
  callersUses.insert_range(uses);
  for (OpOperand *use : uses)
    need(use->get(), axis);
}

void TileCut::fail(Operation *op) {
  if (obstacle.empty())
    obstacle =
        ("'" + op->getName().getStringRef() + "' needs a whole tile").str();
}

static Operation *getOwner(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

void TileCut::follow(Value tile, unsigned axis) {
  auto [entry, isNew] = followed.try_emplace(tile, axis);
  ArrayRef<int64_t> shape = tile::getShape(tile.getType());
  auto isNeededAcross = [&](unsigned other) {
    return other != axis && needed.contains({tile, other});
  };
  if (entry->second != axis || axis >= shape.size() || shape[axis] < parts ||
      llvm::any_of(llvm::seq<unsigned>(shape.size()), isNeededAcross))
    fail(getOwner(tile));
  else if (isNew)
    forward.emplace_back(tile, axis);
}

void TileCut::spread() {
  while (obstacle.empty() && !(forward.empty() && backward.empty())) {
    if (!forward.empty()) {
      auto [tile, axis] = forward.pop_back_val();
      spreadForward(tile, axis);
    } else {
      auto [tile, axis] = backward.pop_back_val();
      spreadBackward(tile, axis);
    }
  }
}

void TileCut::spreadForward(Value tile, unsigned axis) {
  for (OpOperand &use : tile.getUses()) {
    if (callersUses.contains(&use))
      continue;
    Operation *user = use.getOwner();
    if (getUsingBranch(use)) {
      for (Value value : getOutgoingValues(use)) {
        follow(value, axis);
        backward.emplace_back(value, axis);
      }
      continue;
    }
    std::optional<unsigned> own = findCutAxis(use, axis, parts);
    if (!own)
      return fail(user);
    if (!user->use_empty() || wouldOpBeTriviallyDead(user)) {
      for (Value result : user->getResults())
        follow(result, *own);
    } else if (writeAxes.try_emplace(user, *own).second) {
      writes.push_back(user);
      addOp(user, *own);
    } else if (writeAxes.at(user) != *own) {
      return fail(user);
    }
  }
}

void TileCut::spreadBackward(Value tile, unsigned axis) {
  if (followed.lookup_or(tile, axis) != axis)
    return fail(getOwner(tile));
  if (!needed.insert({tile, axis}).second || provided.contains(tile))
    return;
  if (!getDefiningBranch(tile))
    return addOp(getOwner(tile), axis);

  // It changes in place, so all its users and all that is tied to it follow.
  carried.push_back(tile);
  follow(tile, axis);
  if (getIncomingOperands(tile).empty())
    fail(getOwner(tile));
  for (OpOperand *incoming : getIncomingOperands(tile)) {
    backward.emplace_back(incoming->get(), axis);
    for (Value tied : getOutgoingValues(*incoming))
      backward.emplace_back(tied, axis);
  }
}

void TileCut::addOp(Operation *op, unsigned axis) {
  std::optional<OperandAxes> rule = getOperandAxes(op, axis, parts);
  // An op with effects must not run both whole and in parts.
  if (!rule || (!op->use_empty() && !wouldOpBeTriviallyDead(op)))
    return fail(op);
  for (auto [operand, along] : llvm::zip_equal(op->getOperands(), *rule))
    if (along)
      backward.emplace_back(operand, *along);
  rules.try_emplace({op, axis}, std::move(*rule));
}

SmallVector<unsigned, 1> TileCut::getAxes(Operation *op) const {
  SmallVector<unsigned, 1> axes;
  for (unsigned axis : llvm::seq<unsigned>(getCutShape(op).size()))
    if (rules.contains({op, axis}))
      axes.push_back(axis);
  return axes;
}

/// The pointers, or the view and offsets, by which `op` names its elements.
static ValueRange getPlace(Operation *op) {
  if (auto store = dyn_cast<tile::ViewStoreOp>(op))
    return store->getOperands().drop_back();
  return isa<tile::ViewLoadOp>(op) ? op->getOperands()
                                   : op->getOperands().take_front();
}

/// Whether `pointers` are more than positions times strides, as they are after
/// `% n`, a clamp or a gather. Two of them may then be the same.
static bool mayRepeat(Value pointers) {
  SetVector<Value> tiles;
  tiles.insert(pointers);
  for (unsigned i = 0; i < tiles.size(); ++i) {
    Value value = tiles[i];
    if (!isa<TensorType>(value.getType()))
      continue;
    if (getDefiningBranch(value)) {
      for (OpOperand *incoming : getIncomingOperands(value))
        tiles.insert(incoming->get());
    } else if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                               arith::ExtSIOp, arith::ExtUIOp,
                               arith::ConstantOp, tile::AddPtrOp,
                               tile::ArangeOp, tile::SplatOp, tile::BroadcastOp,
                               tile::ReshapeOp, tile::TransOp, tile::HintOp>(
                   value.getDefiningOp())) {
      tiles.insert_range(value.getDefiningOp()->getOperands());
    } else {
      return true;
    }
  }
  return false;
}

bool TileCut::keepToOnePart(Operation *first, Operation *second) const {
  return getAxes(first).size() == 1 && getAxes(first) == getAxes(second) &&
         getCutShape(first) == getCutShape(second) &&
         llvm::equal(getPlace(first), getPlace(second)) &&
         !mayRepeat(first->getOperand(0));
}

RankedTensorType TileCut::getPartType(Value tile, unsigned axis) const {
  return divideType(tile.getType(), axis, parts);
}

void TileCut::begin(Value partIndex, OpBuilder *builder) {
  assert(obstacle.empty() && (!builder || carried.empty()));
  index = partIndex;
  destination = builder;
  for (Value tile : carried) {
    unsigned axis = followed.at(tile);
    tile.setType(getPartType(tile, axis));
    setPart(tile, axis, tile);
  }
}

void TileCut::setPart(Value tile, unsigned axis, Value part) {
  results[{tile, axis}] = part;
}

Operation *TileCut::copy(Operation *op, unsigned axis) {
  SmallVector<Value> operands;
  for (auto [operand, along] :
       llvm::zip_equal(op->getOperands(), rules.at({op, axis})))
    operands.push_back(along ? getPart(operand, *along) : operand);
  OpBuilder beside(op);
  return copyForPart(destination ? *destination : beside, op, operands,
                     {axis, parts, index});
}

Value TileCut::getPart(Value tile, unsigned axis) {
  if (!results.contains({tile, axis})) {
    Operation *op = tile.getDefiningOp();
    for (auto [whole, part] :
         llvm::zip_equal(op->getResults(), copy(op, axis)->getResults()))
      setPart(whole, axis, part);
  }
  return results.at({tile, axis});
}

void TileCut::finish(Operation *kernel) {
  DenseSet<OpOperand *> done;
  for (Value tile : carried)
    for (OpOperand *incoming : getIncomingOperands(tile))
      if (done.insert(incoming).second)
        incoming->set(getPart(incoming->get(), followed.at(tile)));
  // Copies that go to one place must access memory in the originals' order.
  SmallVector<Operation *> inOrder;
  kernel->walk([&](Operation *op) {
    if (writeAxes.contains(op) || (destination && getAddress(op)))
      inOrder.push_back(op);
  });
  for (Operation *op : inOrder)
    for (unsigned axis : getAxes(op))
      if (writeAxes.contains(op))
        copy(op, axis);
      else
        getPart(op->getResult(0), axis);
  for (Operation *write : writes)
    write->erase();
  eraseDeadOps(kernel);
}
