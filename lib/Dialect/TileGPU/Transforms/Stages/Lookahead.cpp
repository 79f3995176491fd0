//===- Lookahead.cpp - What runs ahead in a loop --------------------------===//

#include "Lookahead.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

#include "llvm/ADT/StringSet.h"

#include <map>

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// The values that `op` and the ops within it use.
static SmallVector<Value> getInputs(Operation *op) {
  SmallVector<Value> inputs;
  op->walk([&](Operation *nested) {
    llvm::append_range(inputs, nested->getOperands());
  });
  return inputs;
}

/// Whether `value` has a user whose ancestor in `block` satisfies `holds`.
static bool isUsedBy(Value value, Block *block,
                     function_ref<bool(Operation *)> holds) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return holds(block->findAncestorOpInBlock(*user));
  });
}

Lookahead::Lookahead(scf::ForOp loop, ArrayRef<Stage> named) : loop(loop) {
  Block *body = loop.getBody();
  // The updates count as one more stage.
  DenseMap<Operation *, size_t> numbers;
  DenseSet<Operation *> moved;
  for (auto [number, stage] : llvm::enumerate(named)) {
    stages.push_back({stage.place, {}});
    moved.insert_range(stage.ops);
    for (Operation *op : stage.ops)
      numbers[op] = number;
  }

  auto need = [&](SmallVector<Value> values, size_t number) {
    while (!values.empty()) {
      Value value = values.pop_back_val();
      Operation *op = value.getDefiningOp();
      if (value.getParentBlock() != body || value == loop.getInductionVar())
        continue;
      if (!op)
        carried.insert(cast<BlockArgument>(value));
      else if (numbers.contains(op) ? numbers.at(op) > number
                                    : !isPure(op) || getStage(op))
        obstacle = op;
      else if (numbers.try_emplace(op, number).second)
        llvm::append_range(values, getInputs(op));
    }
  };
  for (auto [number, stage] : llvm::enumerate(named))
    for (Operation *op : stage.ops)
      need(getInputs(op), number);
  for (size_t i = 0; i < carried.size(); ++i)
    need({loop.getTiedLoopYieldedValue(carried[i])->get()}, named.size());

  for (Operation &op : *body)
    if (auto entry = numbers.find(&op); entry != numbers.end())
      (entry->second < stages.size() ? stages[entry->second].ops : updates)
          .push_back(&op);

  SetVector<Operation *> kept;
  auto isStillUsed = [&](Value value) {
    return isUsedBy(value, body,
                    [&](Operation *user) { return kept.contains(user); });
  };
  for (Operation &op : llvm::reverse(*body)) {
    if (moved.contains(&op))
      llvm::append_range(results,
                         llvm::make_filter_range(op.getResults(), isStillUsed));
    else if (!numbers.contains(&op) ||
             llvm::any_of(op.getResults(), isStillUsed))
      kept.insert(&op);
  }
  for (const Stage &stage : named)
    kept.remove(stage.place);
  llvm::append_range(remaining, llvm::reverse(kept));
}

SmallVector<Lookahead, 0> Lookahead::getAll(scf::ForOp loop) {
  std::map<unsigned, SmallVector<Stage>, std::greater<>> byDistance;
  for (StageOp place : loop.getOps<StageOp>()) {
    Stage &stage = byDistance[place.getAhead()].emplace_back(Stage{place, {}});
    for (Operation &op : *loop.getBody())
      if (op.getDiscardableAttr(stageAttrName) == place.getNameAttr())
        stage.ops.push_back(&op);
  }
  SmallVector<Lookahead, 0> all;
  for (auto &[distance, stages] : byDistance)
    all.emplace_back(loop, stages);
  return all;
}

/// Waits count the groups of copies, so every trip must commit one.
static bool fillsGroupedRing(Operation *op) {
  auto ring = isa<RingAcquireOp, RingCommitOp>(op)
                  ? op->getOperand(0).getDefiningOp<RingOp>()
                  : nullptr;
  return ring && ring.getGrouped();
}

SetVector<Operation *> tilegpu::findSkipped(const Stage &stage) {
  SetVector<Operation *> skipped;
  auto isSkipped = [&](Value input) {
    return skipped.contains(input.getDefiningOp());
  };
  for (Operation *op : stage.ops)
    if (!(isPure(op) || isa<tile::LoadOp, PrefetchOp, CopyAsyncOp>(op) ||
          fillsGroupedRing(op)) ||
        llvm::any_of(getInputs(op), isSkipped))
      skipped.insert(op);
  return skipped;
}

bool Lookahead::needsPeeling() const {
  for (const Stage &stage : stages) {
    SetVector<Operation *> skipped = findSkipped(stage);
    auto runs = [&](Operation *user) { return !skipped.contains(user); };
    for (Operation *op : skipped)
      for (Value result : op->getResults())
        if (isUsedBy(result, op->getBlock(), runs))
          return true;
  }
  return false;
}

LogicalResult Lookahead::check() {
  if (obstacle)
    return emitError(obstacle->getLoc())
           << "a stage needs this '" << obstacle->getName()
           << "', so it must be in that stage, or in an earlier one that is "
              "equally far ahead";
  if (needsPeeling() && getDistance() > 1)
    return emitError(stages.front().place.getLoc(),
                     "a stage that hands on anything but loaded tiles can be "
                     "only one trip ahead");
  return success();
}

bool tilegpu::isCheapToRunAhead(scf::ForOp loop, ArrayRef<Operation *> ops) {
  Lookahead lookahead(loop, Stage{nullptr, llvm::to_vector(ops)});
  auto isCheap = [](Operation *op) {
    return op->getNumRegions() == 0 && !getScratchBytes(op);
  };
  // If one trip's result gives the next trip's operand, nothing can run ahead.
  auto isFromOps = [&](Value value) {
    return llvm::is_contained(ops, value.getDefiningOp());
  };
  return !lookahead.obstacle && !lookahead.needsPeeling() &&
         llvm::all_of(lookahead.stages.front().ops, isCheap) &&
         llvm::all_of(lookahead.updates,
                      [&](Operation *op) {
                        return isCheap(op) &&
                               llvm::none_of(op->getOperands(), isFromOps);
                      }) &&
         llvm::none_of(lookahead.carried, [&](BlockArgument argument) {
           return isFromOps(loop.getTiedLoopYieldedValue(argument)->get());
         });
}

StageOp tilegpu::createStage(OpBuilder &builder, const Twine &name,
                             unsigned distance, ArrayRef<Operation *> ops) {
  llvm::StringSet<> taken;
  for (StageOp stage : builder.getBlock()->getOps<StageOp>())
    taken.insert(stage.getName());
  std::string unique = name.str();
  for (unsigned number = 2; taken.contains(unique); ++number)
    unique = (name + " " + Twine(number)).str();
  auto stage =
      StageOp::create(builder, ops.front()->getLoc(), unique, distance);
  for (Operation *op : ops)
    op->setDiscardableAttr(stageAttrName, stage.getNameAttr());
  return stage;
}
