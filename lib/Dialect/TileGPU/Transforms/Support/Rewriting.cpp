//===- Rewriting.cpp - Small steps that many passes take ------------------===//

#include "Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;

Value tilegpu::createI32(OpBuilder &builder, Location loc, int64_t value) {
  return arith::ConstantIntOp::create(builder, loc, value, 32);
}

void tilegpu::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

Value tilegpu::createAdd(OpBuilder &builder, Location loc, Value lhs,
                         Value rhs) {
  if (getElementTypeOrSelf(lhs).isInteger())
    return arith::AddIOp::create(builder, loc, lhs, rhs);
  return arith::AddFOp::create(builder, loc, lhs, rhs);
}

Value tilegpu::addInitialValue(OpBuilder &builder, Location loc, Value init,
                               Value sum) {
  if (matchPattern(init, m_AnyZeroFloat()) || matchPattern(init, m_Zero()))
    return sum;
  return createAdd(builder, loc, init, sum);
}

Value quartile::tilegpu::createSum(ImplicitLocOpBuilder &builder, Value tile,
                                   unsigned axis) {
  auto reduce =
      quartile::tile::ReduceOp::create(builder, ValueRange(tile), axis);
  OpBuilder::InsertionGuard guard(builder);
  Type number = getElementTypeOrSelf(tile);
  Block *combiner =
      builder.createBlock(&reduce.getCombiner(), {}, {number, number},
                          {builder.getLoc(), builder.getLoc()});
  Value sum = createAdd(builder, builder.getLoc(), combiner->getArgument(0),
                        combiner->getArgument(1));
  quartile::tile::YieldOp::create(builder, sum);
  return reduce.getResult(0);
}
