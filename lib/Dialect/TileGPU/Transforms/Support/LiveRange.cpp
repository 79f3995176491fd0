//===- LiveRange.cpp - When a resource is in use --------------------------===//

#include "LiveRange.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

Positions::Positions(Operation *root) {
  unsigned next = 0;
  root->walk([&](Operation *op, const WalkStage &) {
    ranges[op].include({next, next});
    ++next;
  });
}

LiveRange Positions::getRange(Value value) const {
  Block *block = value.getParentBlock();
  if (isa<BlockArgument>(value))
    return getRange(block->getParentOp());
  unsigned defined = getRange(value.getDefiningOp()).last;
  LiveRange range = {defined, defined};
  for (Operation *user : value.getUsers())
    range.include(getRange(block->findAncestorOpInBlock(*user)));
  return range;
}
