//===- AssignLayouts.cpp - Give every tile a layout -----------------------===//
//
// A node is an op, or the values that a loop or branch ties together, and one
// layout decides it. Anchors are decided in order of importance, and each
// decision floods to the undecided nodes around it, producers and users alike.
// No decision is revised: where a user wants another layout than the producer
// has, a conversion goes in between.
//
// Index arithmetic takes no part in this. It is cheaper to repeat than to
// convert, so it is cloned for each layout that a user wants. Broadcasts count
// as such too, which moves any conversion to their small operand. Reads of
// shared memory, and light arithmetic on tiles that are converted anyway, are
// repeated in place of a conversion.
//
// Expects: tiles have no layouts and lie in roles.
// Ensures: the layouts at each op are related as in LayoutRules.h.
//
//===----------------------------------------------------------------------===//

#include "LayoutAssigner.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace quartile::tilegpu {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

void LayoutAssigner::addNode(LayoutNode node) {
  LayoutNode &added = nodes.emplace_back(std::move(node));
  for (OpOperand *input : added.inputs)
    users[input] = &added;
  for (Value output : added.outputs)
    producers[output] = &added;
}

/// Adds a node for each position of these ranges. Unused ones are empty.
void LayoutAssigner::tie(MutableArrayRef<OpOperand> first,
                         MutableArrayRef<OpOperand> second,
                         ValueRange arguments, ValueRange results) {
  for (auto [index, operand] : llvm::enumerate(first)) {
    if (!isTensor(operand.get()))
      continue;
    LayoutNode node = {.inputs = {&operand}};
    if (!second.empty())
      node.inputs.push_back(&second[index]);
    for (ValueRange values : {arguments, results})
      if (!values.empty())
        node.outputs.push_back(values[index]);
    addNode(std::move(node));
  }
}

LogicalResult LayoutAssigner::addOp(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    tie(loop.getInitArgsMutable(), *loop.getYieldedValuesMutable(),
        loop.getRegionIterArgs(), loop.getResults());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    tie(loop.getInitsMutable(), loop.getYieldOp()->getOpOperands(),
        loop.getBeforeArguments(), {});
    tie(loop.getConditionOp().getArgsMutable(), {}, loop.getAfterArguments(),
        loop.getResults());
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    if (branch.getNumResults() != 0)
      tie(branch.thenYield()->getOpOperands(),
          branch.elseYield()->getOpOperands(), {}, branch.getResults());
  } else if (!isa<scf::YieldOp, scf::ConditionOp>(op)) {
    LayoutNode node = {
        op, {}, llvm::filter_to_vector(ValueRange(op->getResults()), isTensor)};
    for (OpOperand &operand : op->getOpOperands())
      if (isTensor(operand.get()))
        node.inputs.push_back(&operand);
    if (node.inputs.empty() && node.outputs.empty())
      return success();
    if (!isa<LayoutAnchorOpInterface>(op) &&
        (!hasLayoutRule(op) || isa<RegionBranchOpInterface>(op)))
      return op->emitOpError("has no rule for its layouts");

    auto isRepeatable = [&](OpOperand *input) {
      return repeatable.contains(input->get());
    };
    bool isCheap = op->hasTrait<OpTrait::Elementwise>() ||
                   isa<arith::ConstantOp, tile::ArangeOp, tile::SplatOp,
                       tile::ReshapeOp, tile::TransOp, tile::HintOp>(op);
    isCheap |= copyIndices.contains(op);
    if (isa<tile::BroadcastOp>(op) ||
        (isCheap && op->getNumResults() == 1 &&
         llvm::all_of(node.inputs, isRepeatable))) {
      repeatable.insert(op->getResult(0));
      return success();
    }
    node.access = GlobalAccess::get(op, axes);
    addNode(std::move(node));
  }
  return success();
}

LogicalResult LayoutAssigner::buildGraph() {
  role.walk([&](CopyAsyncOp copy) {
    for (Value source : findSources(copy.getPtr()))
      if (auto load = source.getDefiningOp<tile::LoadOp>();
          load && !load.getIsVolatile() &&
          load->getBlock() == copy->getBlock() &&
          isa<scf::ForOp>(load->getParentOp()))
        copyIndices.insert(load);
  });
  WalkResult walk = role.walk<WalkOrder::PreOrder>(
      [&](Operation *op) { return WalkResult(addOp(op)); });
  return failure(walk.wasInterrupted());
}

void LayoutAssigner::decide(LayoutNode &node,
                            function_ref<LinearLayout(OpOperand &)> inputLayout,
                            function_ref<LinearLayout()> outputLayout) {
  for (OpOperand *input : node.inputs)
    wanted[input] = intern(inputLayout(*input));
  for (Value output : node.outputs)
    layouts[output] = intern(outputLayout());
  node.isDecided = true;
  worklist.push_back(&node);
}

void LayoutAssigner::decide(LayoutNode &node, const LinearLayout &principal) {
  decide(
      node,
      [&](OpOperand &input) {
        return node.op ? getOperandLayout(input, principal) : principal;
      },
      [&] {
        return node.op ? getResultLayout(node.op, principal) : principal;
      });
}

void LayoutAssigner::want(Value tile, LayoutAttr layout) {
  if (!versions.try_emplace({tile, layout}).second)
    return;
  if (!repeatable.contains(tile))
    return offer(*producers.at(tile), tile, layout.getMap());
  for (OpOperand &operand : tile.getDefiningOp()->getOpOperands())
    if (isTensor(operand.get()))
      want(operand.get(), intern(getOperandLayout(operand, layout.getMap())));
}

void LayoutAssigner::flood() {
  for (; !worklist.empty(); worklist.pop_front()) {
    LayoutNode &node = *worklist.front();
    for (OpOperand *input : node.inputs)
      want(input->get(), wanted.at(input));
    for (Value output : node.outputs)
      for (OpOperand &use : output.getUses())
        if (LayoutNode *user = users.lookup(&use))
          offer(*user, output, layouts.at(output).getMap());
  }
}

/// Code grows with a thread's share of a tile, and so does the time to compile
/// it.
static LogicalResult checkSize(Operation *op, RankedTensorType type) {
  constexpr int64_t maxShare = 1024;
  unsigned numWarps = getRole(op).getWarps();
  int64_t share = type.getNumElements() / (int64_t{numWarps} * warpSize);
  if (share <= maxShare)
    return success();
  return emitError(op->getLoc())
         << "out of resources: a tile of " << tile::formatShape(type.getShape())
         << " on " << numWarps << " warps gives each thread " << share
         << " elements, and " << maxShare
         << " is the most; use a smaller tile or more warps";
}

static LogicalResult checkTiles(func::FuncOp function) {
  if (llvm::any_of(function.getArguments(), isTensor))
    return function.emitError("a kernel cannot take a tile as an argument");
  WalkResult walk = function.walk([](Operation *op) -> WalkResult {
    for (Value result : op->getResults()) {
      Type type = result.getType();
      if (isTensor(result) &&
          (!isa<RankedTensorType>(type) || !tile::isTile(type) ||
           tile::needsPadding(type) || getLayout(type) || !getRole(op)))
        return op->emitOpError("must lie in a role and give a tile with no "
                               "layout yet, but gives ")
               << type;
      if (isTensor(result) &&
          failed(checkSize(op, cast<RankedTensorType>(type))))
        return failure();
    }
    return success();
  });
  return failure(walk.wasInterrupted());
}

namespace {
struct AssignLayoutsPass
    : tilegpu::impl::AssignLayoutsPassBase<AssignLayoutsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkTiles(function)))
      return signalPassFailure();
    AxisAnalysis axes(function);
    function.walk([&](RoleOp role) {
      LayoutAssigner assigner(role, axes);
      if (failed(assigner.buildGraph()))
        return signalPassFailure();
      assigner.decideAll();
      assigner.rewrite();
    });
  }
};
} // namespace
