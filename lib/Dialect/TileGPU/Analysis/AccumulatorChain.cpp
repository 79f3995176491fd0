//===- AccumulatorChain.cpp - Dots that add up ----------------------------===//

#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

bool tilegpu::isDot(Operation *op) {
  return isa<tile::DotOp, tile::DotScaledOp>(op);
}

SmallVector<Operation *> tilegpu::findDots(Operation *kernel) {
  SmallVector<Operation *> dots;
  kernel->walk([&](Operation *op) {
    if (isDot(op))
      dots.push_back(op);
  });
  return dots;
}

DotOperands::DotOperands(Operation *dot) {
  if (auto scaled = dyn_cast<tile::DotScaledOp>(dot)) {
    factors = {&scaled.getLhsMutable(), &scaled.getRhsMutable()};
    scales = {&scaled.getLhsScalesMutable(), &scaled.getRhsScalesMutable()};
    acc = &scaled.getAccMutable();
  } else {
    auto plain = cast<tile::DotOp>(dot);
    factors = {&plain.getLhsMutable(), &plain.getRhsMutable()};
    acc = &plain.getAccMutable();
  }
}

static OpOperand *getOnlyUseInBlock(Value value) {
  if (!value.hasOneUse() ||
      value.user_begin()->getBlock() != value.getParentBlock())
    return nullptr;
  return &*value.use_begin();
}

static std::optional<AccumulatorChain> follow(OpOperand &use);

static void append(AccumulatorChain &chain, const AccumulatorChain &tail) {
  llvm::append_range(chain.dots, tail.dots);
  llvm::append_range(chain.values, tail.values);
  chain.result = tail.result;
}

/// The tensor core keeps order only among MMAs of one kind.
static bool areSameKind(Operation *lhs, Operation *rhs) {
  return llvm::equal(lhs->getOperandTypes(), rhs->getOperandTypes(),
                     [](Type left, Type right) {
                       return getElementTypeOrSelf(left) ==
                              getElementTypeOrSelf(right);
                     });
}

/// The chain through the one dot or loop that `use` enters.
static std::optional<AccumulatorChain> followOnce(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isDot(op) && DotOperands(op).acc == &use)
    return AccumulatorChain{&use, op->getResult(0), {op}, {op->getResult(0)}};

  auto loop = dyn_cast<scf::ForOp>(op);
  BlockArgument carried = loop ? loop.getTiedLoopRegionIterArg(&use) : nullptr;
  OpOperand *first = carried ? getOnlyUseInBlock(carried) : nullptr;
  std::optional<AccumulatorChain> body = first ? follow(*first) : std::nullopt;
  if (!body ||
      getOnlyUseInBlock(body->result) != loop.getTiedLoopYieldedValue(carried))
    return std::nullopt;
  body->init = &use;
  body->result = loop.getTiedLoopResult(&use);
  body->values.append({carried, body->result});
  return body;
}

static std::optional<AccumulatorChain> follow(OpOperand &use) {
  std::optional<AccumulatorChain> chain = followOnce(use);
  while (chain) {
    OpOperand *next = getOnlyUseInBlock(chain->result);
    std::optional<AccumulatorChain> tail =
        next ? followOnce(*next) : std::nullopt;
    if (!tail || !areSameKind(chain->dots.back(), tail->dots.front()))
      break;
    append(*chain, *tail);
  }
  return chain;
}

SmallVector<OpOperand *> AccumulatorChain::retype(Type type) {
  for (Value value : values)
    value.setType(type);
  return SmallVector<OpOperand *>(llvm::make_pointer_range(result.getUses()));
}

std::vector<AccumulatorChain> AccumulatorChain::findAll(Operation *kernel) {
  std::vector<AccumulatorChain> chains;
  DenseSet<Value> covered;
  kernel->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      std::optional<AccumulatorChain> first = followOnce(use);
      if (!first || covered.contains(first->result))
        continue;
      chains.push_back(follow(use).value_or(*first));
      covered.insert_range(chains.back().values);
    }
  });
  return chains;
}
