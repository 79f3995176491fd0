//===- Dots.cpp - What all kinds of dot have in common --------------------===//

#include "Dots.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace quartile::tile {

OpOperand *getAccumulator(Operation *op) {
  if (!op)
    return nullptr;
  return TypeSwitch<Operation *, OpOperand *>(op)
      .Case<DotOp, DotScaledOp, DotMixedOp>(
          [](auto dot) { return &dot.getAccMutable(); })
      .Default([](Operation *) { return nullptr; });
}

Operation *matchBareProduct(Value value, Block *block) {
  OpOperand *acc = getAccumulator(value.getDefiningOp());
  if (acc && value.hasOneUse() && value.getParentBlock() == block &&
      (matchPattern(acc->get(), m_AnyZeroFloat()) ||
       matchPattern(acc->get(), m_Zero())))
    return acc->getOwner();
  return nullptr;
}

bool feedsDot(Value tile) {
  return llvm::any_of(tile.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (OpOperand *accumulator = getAccumulator(user))
      return &use != accumulator;
    return isa<TransOp, ReshapeOp, SliceOp, UnpackOp, ApplyScaleOp,
               arith::BitcastOp, arith::ExtFOp, arith::TruncFOp,
               arith::SIToFPOp, arith::UIToFPOp>(user) &&
           feedsDot(user->getResult(0));
  });
}

} // namespace quartile::tile
