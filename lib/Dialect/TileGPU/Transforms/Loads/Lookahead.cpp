//===- Lookahead.cpp - Operands of a later trip ---------------------------===//

#include "Lookahead.h"

#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

std::optional<Lookahead> Lookahead::get(scf::ForOp loop,
                                        ArrayRef<Operation *> ops) {
  Lookahead lookahead;
  lookahead.loop = loop;
  SetVector<Value> needed;
  for (Operation *op : ops)
    needed.insert_range(op->getOperands());
  SetVector<Operation *> sources;
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() != loop.getBody() ||
        value == loop.getInductionVar() || llvm::is_contained(ops, op))
      continue;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      lookahead.carried.push_back(argument);
      needed.insert(loop.getTiedLoopYieldedValue(argument)->get());
      continue;
    }
    if (!isPure(op) || op->getNumRegions() != 0 || getScratchBytes(op))
      return std::nullopt;
    sources.insert(op);
    needed.insert_range(op->getOperands());
  }
  // The ops themselves are not there to feed the next trip's operands.
  auto isOwnResult = [&](Value value) {
    return llvm::is_contained(ops, value.getDefiningOp());
  };
  for (BlockArgument argument : lookahead.carried)
    if (isOwnResult(loop.getTiedLoopYieldedValue(argument)->get()))
      return std::nullopt;
  for (Operation &op : *loop.getBody()) {
    if (!sources.contains(&op))
      continue;
    if (llvm::any_of(op.getOperands(), isOwnResult))
      return std::nullopt;
    lookahead.sources.push_back(&op);
  }
  return lookahead;
}

Lookahead::Trip Lookahead::createFirst(OpBuilder &builder) {
  using enum arith::CmpIPredicate;
  Trip trip = {arith::CmpIOp::create(
                   builder, loop.getLoc(), loop.getUnsignedCmp() ? ult : slt,
                   loop.getLowerBound(), loop.getUpperBound()),
               loop.getLowerBound()};
  for (BlockArgument argument : carried)
    trip.push_back(loop.getTiedLoopInit(argument)->get());
  return trip;
}

Lookahead::Trip Lookahead::advance(OpBuilder &builder, ValueRange trip,
                                   IRMapping &copies) {
  Value counter = trip[1];
  copies.map(loop.getInductionVar(), counter);
  copies.map(carried, trip.drop_front(2));
  for (Operation *op : sources)
    builder.clone(*op, copies);

  // The next counter may overflow, but the distance to the bound cannot.
  ImplicitLocOpBuilder b(loop.getLoc(), builder);
  Value hasMore = arith::CmpIOp::create(
      b, arith::CmpIPredicate::ugt,
      arith::SubIOp::create(b, loop.getUpperBound(), counter), loop.getStep());
  Trip next = {arith::AndIOp::create(b, isMade(trip), hasMore),
               arith::AddIOp::create(b, counter, loop.getStep())};
  for (BlockArgument argument : carried)
    next.push_back(
        copies.lookupOrDefault(loop.getTiedLoopYieldedValue(argument)->get()));
  return next;
}

void tilegpu::carry(scf::ForOp loop, ValueRange inits,
                    function_ref<SmallVector<Value>(ValueRange)> update) {
  IRRewriter rewriter(loop);
  auto placeholders = UnrealizedConversionCastOp::create(
      rewriter, loop.getLoc(), inits.getTypes(), ValueRange());
  SmallVector<Value> next = update(placeholders.getResults());
  auto longer = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, inits, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return next; }));
  rewriter.replaceOp(
      placeholders,
      ValueRange(longer.getRegionIterArgs().take_back(inits.size())));
}
