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

#include "LayoutRules.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <deque>
#include <map>

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace quartile::tilegpu {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

namespace {
struct Node {
  /// Null for values that control flow ties together.
  Operation *op = nullptr;
  SmallVector<OpOperand *> inputs;
  SmallVector<Value> outputs;
  std::optional<GlobalAccess> access;
  /// A neighbour's layout that did not suit the access.
  std::optional<LinearLayout> refused;
  bool isDecided = false;

  ArrayRef<int64_t> getShape() const {
    return tile::getShape((op ? getPrincipalTile(op) : outputs[0]).getType());
  }
};

/// Works on the tiles of one role.
class LayoutAssigner {
public:
  LayoutAssigner(RoleOp role, const AxisAnalysis &axes)
      : role(role), numWarps(role.getWarps()), axes(axes) {}

  LogicalResult buildGraph();
  void decideAll();
  void rewrite();

private:
  LogicalResult addOp(Operation *op);
  void addNode(Node node);
  void tie(MutableArrayRef<OpOperand> first, MutableArrayRef<OpOperand> second,
           ValueRange arguments, ValueRange results);

  int64_t getReducedRun(const Node &access) const;
  LinearLayout chooseAlone(const Node &node) const;
  void decideScatteredBlocks(Node &load);
  void decide(Node &node, function_ref<LinearLayout(OpOperand &)> inputLayout,
              function_ref<LinearLayout()> outputLayout);
  void decide(Node &node, const LinearLayout &principal);
  void offer(Node &node, Value tile, const LinearLayout &layout);
  void want(Value tile, LayoutAttr layout);
  void flood();

  bool isCheaperAgain(Value tile, LayoutAttr layout, unsigned depth = 0) const;
  Value getInLayout(Value tile, LayoutAttr layout);
  Value repeatInLayout(Operation *op, LayoutAttr layout);

  LayoutAttr intern(const LinearLayout &layout) {
    return LayoutAttr::get(role.getContext(), layout);
  }

  RoleOp role;
  unsigned numWarps;
  const AxisAnalysis &axes;

  std::deque<Node> nodes;
  DenseMap<Value, Node *> producers;
  DenseMap<OpOperand *, Node *> users;
  /// Results of index arithmetic.
  SetVector<Value> repeatable;
  /// Loads in a loop that say what its copies fetch. A conversion would join
  /// the warps on each trip, so they count as index arithmetic.
  DenseSet<Operation *> copyIndices;

  std::deque<Node *> worklist;
  DenseMap<Value, LayoutAttr> layouts;
  DenseMap<OpOperand *, LayoutAttr> wanted;
  /// The layouts in which a tile is wanted, then the value that has each.
  DenseMap<std::pair<Value, Attribute>, Value> versions;
};
} // namespace

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

void LayoutAssigner::addNode(Node node) {
  Node &added = nodes.emplace_back(std::move(node));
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
    Node node = {.inputs = {&operand}};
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
    Node node = {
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

void LayoutAssigner::decide(Node &node,
                            function_ref<LinearLayout(OpOperand &)> inputLayout,
                            function_ref<LinearLayout()> outputLayout) {
  for (OpOperand *input : node.inputs)
    wanted[input] = intern(inputLayout(*input));
  for (Value output : node.outputs)
    layouts[output] = intern(outputLayout());
  node.isDecided = true;
  worklist.push_back(&node);
}

void LayoutAssigner::decide(Node &node, const LinearLayout &principal) {
  decide(
      node,
      [&](OpOperand &input) {
        return node.op ? getOperandLayout(input, principal) : principal;
      },
      [&] {
        return node.op ? getResultLayout(node.op, principal) : principal;
      });
}

/// Lets `node` follow the layout of one of its tiles, if it is free to.
void LayoutAssigner::offer(Node &node, Value tile, const LinearLayout &layout) {
  if (node.isDecided)
    return;
  if (node.access && !suits(layout, *node.access)) {
    node.refused = node.refused.value_or(layout);
    return;
  }
  if (auto principal = node.op ? inferPrincipal(node.op, tile, layout) : layout)
    decide(node, *principal);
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
    Node &node = *worklist.front();
    for (OpOperand *input : node.inputs)
      want(input->get(), wanted.at(input));
    for (Value output : node.outputs)
      for (OpOperand &use : output.getUses())
        if (Node *user = users.lookup(&use))
          offer(*user, output, layouts.at(output).getMap());
  }
}

/// The length of the short runs that the role reduces in tiles of this size, as
/// a quantiser does. A thread that has whole runs needs no shuffles, and does
/// not repeat another's work on their results.
int64_t LayoutAssigner::getReducedRun(const Node &access) const {
  ArrayRef<int64_t> shape = access.getShape();
  const GlobalAccess &addresses = *access.access;
  if (addresses.axis + 1 != shape.size())
    return 1;
  for (const Node &node : nodes) {
    auto reduce = dyn_cast_if_present<tile::ReduceOp>(node.op);
    if (!reduce || node.isDecided)
      continue;
    ArrayRef<int64_t> reduced = node.getShape();
    if (reduce.getAxis() + 1 == reduced.size() &&
        llvm::product_of(reduced) == llvm::product_of(shape) &&
        reduced.back() <=
            std::min(shape.back(), 4 * int64_t{addresses.maxWidth}))
      return reduced.back();
  }
  return 1;
}

/// A thread takes as much of a stream as the widest load gives, even if that
/// takes two. So the order of its sums does not depend on its alignment.
static int64_t getStreamedRun(Operation *op, const GlobalAccess &access) {
  int64_t bytes = GlobalAccess::getMostBytes(op);
  return bytes > GlobalAccess::vectorBytes &&
                 int64_t{access.maxWidth} * access.elementBytes >=
                     GlobalAccess::vectorBytes
             ? std::min(bytes / access.elementBytes, access.contiguity)
             : 1;
}

/// The principal layout of a node that no flood has reached.
LinearLayout LayoutAssigner::chooseAlone(const Node &node) const {
  ArrayRef<int64_t> shape = node.getShape();
  if (node.access)
    return chooseLayout(
        *node.access, shape, numWarps, node.refused,
        std::max(getReducedRun(node), getStreamedRun(node.op, *node.access)));
  LinearLayout layout =
      makeCoalescedLayout(shape, shape.size() - 1, 4, numWarps);
  if (auto store = dyn_cast_if_present<StoreSharedOp>(node.op);
      store && shape.size() == 2) {
    BufferType buffer = store.getBuffer().getType();
    layout = makeRowPerThreadLayout(buffer.getMap(), shape,
                                    buffer.getElementBits(), numWarps);
  }
  if (!node.op)
    return layout;
  return inferPrincipal(node.op, getPrincipalTile(node.op), layout)
      .value_or(layout);
}

namespace {
struct BlockReduction {
  Node *node;
  /// Where a load's own layout would put the elements of the reduced tile.
  LinearLayout layout;
};
} // namespace

static bool reducesBlocks(const Node &node) {
  auto reduce = dyn_cast<tile::ReduceOp>(node.op);
  if (!reduce)
    return false;
  ArrayRef<int64_t> shape = node.getShape();
  // Blocks are cut from a matrix, and so have two axes before theirs.
  return shape.size() > 2 && reduce.getAxis() + 1 == shape.size() &&
         shape.back() <= maxBlock;
}

/// The undecided reductions of blocks that `tile` leads to.
static SmallVector<BlockReduction, 2>
findBlockReductions(Value tile, const LinearLayout &layout,
                    const DenseMap<OpOperand *, Node *> &users) {
  // Splits and joins make butterflies, after which a block is where it was.
  using Step = std::tuple<Value, LinearLayout, /*isInButterfly=*/bool>;
  SmallVector<Step, 2> reached = {{tile, layout, false}};
  SmallVector<BlockReduction, 2> found;
  DenseSet<Node *> seen;
  while (!reached.empty()) {
    auto [value, places, isInButterfly] = reached.pop_back_val();
    for (OpOperand &use : value.getUses()) {
      Node *user = users.lookup(&use);
      if (!user || !user->op || user->isDecided || !seen.insert(user).second)
        continue;
      bool isPairwise = isa<tile::SplitOp, tile::JoinOp>(user->op);
      if (isPairwise || user->op->hasTrait<OpTrait::Elementwise>() ||
          isa<tile::ReshapeOp, tile::TransOp>(user->op)) {
        bool stays = isInButterfly || isPairwise;
        for (Value output : user->outputs)
          reached.emplace_back(
              output, stays ? places : *inferPrincipal(user->op, value, places),
              stays);
      } else if (reducesBlocks(*user) &&
                 llvm::product_of(user->getShape()) ==
                     llvm::product_of(layout.getShape())) {
        found.push_back({user, places});
      }
    }
  }
  return found;
}

/// The layout for `reduction` if a load of `width` elements at once scatters
/// its blocks over many threads.
static std::optional<LinearLayout> gatherBlocks(const BlockReduction &reduction,
                                                unsigned width) {
  const LinearLayout &layout = reduction.layout;
  ArrayRef<int64_t> shape = reduction.node->getShape();
  // What one instruction loads: a thread's vector, or else a warp's elements.
  ArrayRef<uint32_t> neighbours =
      width > 1
          ? layout.getBases(Dim::Register).take_front(llvm::Log2_32(width))
          : layout.getBases(Dim::Lane);
  ArrayRef<uint32_t> across = neighbours.take_while([&](uint32_t basis) {
    return basis >= shape.back() * shape.drop_back().back();
  });
  if (across.empty() && width > 1)
    return std::nullopt;
  return makeBlockLayout(shape, across, layout.getSize(Dim::Warp));
}

/// Decides the reductions of blocks that lie across the vectors of `load`, as
/// in a transposed quantiser, or that it loads element by element. Many threads
/// would share each block, and all would repeat the work on its result. So the
/// tile changes hands at once.
void LayoutAssigner::decideScatteredBlocks(Node &load) {
  const GlobalAccess &access = *load.access;
  if (access.contiguity == 1 || isSmall(access, load.getShape(), numWarps))
    return;
  SmallVector<BlockReduction, 2> reductions =
      findBlockReductions(load.outputs[0],
                          makeCoalescedLayout(load.getShape(), access.axis,
                                              access.maxWidth, numWarps),
                          users);
  size_t scattered = llvm::count_if(reductions, [&](const auto &each) {
    return gatherBlocks(each, access.maxWidth).has_value();
  });
  if (scattered == 0)
    return;

  // If other blocks lie along the vectors, the load keeps its layout for them.
  bool servesOthers = scattered < reductions.size();
  if (servesOthers) {
    decide(load, chooseAlone(load));
    worklist.clear();
  }
  for (const BlockReduction &each : reductions) {
    if (auto blocks = gatherBlocks(each, access.maxWidth);
        blocks && !each.node->isDecided) {
      decide(*each.node, *blocks);
      flood();
    }
  }
  if (servesOthers)
    worklist.push_back(&load);
  else if (load.refused) // The tile's other users share the one conversion.
    for (OpOperand &use : load.outputs[0].getUses())
      if (Node *user = users.lookup(&use))
        offer(*user, load.outputs[0], *load.refused);
  flood();
}

/// Whether `op` reduces or scans a short vector of integers, as a program does
/// to look up its work. Warps that each hold all of it need no barrier for
/// that.
static bool searchesTable(Operation *op) {
  constexpr int64_t mostEntries = 256;
  auto isTable = [](Type type) {
    ArrayRef<int64_t> shape = tile::getShape(type);
    return shape.size() == 1 && shape[0] <= mostEntries &&
           getElementTypeOrSelf(type).isInteger();
  };
  return isa_and_present<tile::ReduceOp, tile::ScanOp>(op) &&
         llvm::all_of(op->getOperandTypes(), isTable);
}

void LayoutAssigner::decideAll() {
  for (Node &node : nodes)
    if (auto anchor = dyn_cast_if_present<LayoutAnchorOpInterface>(node.op))
      decide(
          node,
          [&](OpOperand &input) {
            return anchor.getOperandLayout(input.getOperandNumber());
          },
          [&] { return anchor.getResultLayout(); });
    else if (auto copy = dyn_cast_if_present<CopyAsyncOp>(node.op))
      decide(node, makeCopyLayout(copy, numWarps));
  flood();
  for (Node &node : nodes)
    if (!node.isDecided && isa_and_present<tile::LoadOp>(node.op))
      decideScatteredBlocks(node);

  for (Node &node : nodes) {
    if (node.isDecided || !searchesTable(node.op))
      continue;
    LinearLayout layout =
        makeCoalescedLayout(node.getShape(), 0, node.getShape()[0], 1);
    while (layout.getSize(Dim::Warp) < numWarps)
      layout.append(Dim::Warp, 0);
    decide(node, layout);
    flood();
  }

  // Large accesses to global memory go first, then other accesses, then the
  // rest. Within each, larger tiles and then wider vectors go first. But in the
  // layout of a 16-bit load, each store of words would half fill its sectors.
  bool loadsHalves = llvm::any_of(nodes, [](const Node &node) {
    return isa_and_present<tile::LoadOp>(node.op) && node.access &&
           node.access->elementBytes == 2;
  });
  using Rank = std::tuple<bool, bool, int64_t, bool, unsigned>;
  std::multimap<Rank, Node *, std::greater<>> queue;
  for (Node &node : nodes) {
    if (node.isDecided)
      continue;
    ArrayRef<int64_t> shape = node.getShape();
    Rank rank = {node.access && !isSmall(*node.access, shape, numWarps),
                 node.access || isa_and_present<StoreSharedOp>(node.op),
                 llvm::product_of(shape),
                 loadsHalves && isa_and_present<tile::StoreOp>(node.op) &&
                     node.access && node.access->elementBytes == 4 &&
                     node.access->maxWidth == 4,
                 node.access ? node.access->maxWidth : 0};
    queue.emplace(rank, &node);
  }
  for (Node *node : llvm::make_second_range(queue)) {
    if (node->isDecided)
      continue;
    decide(*node, chooseAlone(*node));
    flood();
  }
}

Value LayoutAssigner::repeatInLayout(Operation *op, LayoutAttr layout) {
  Operation *copy = OpBuilder(op).clone(*op);
  for (OpOperand &operand : copy->getOpOperands())
    if (isTensor(operand.get()))
      operand.set(getInLayout(
          operand.get(), intern(getOperandLayout(operand, layout.getMap()))));
  Value result = copy->getResult(0);
  RankedTensorType type = withLayout(result.getType(), layout.getMap());
  result.setType(type);
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    if (auto elements = dyn_cast<DenseElementsAttr>(constant.getValue()))
      constant.setValueAttr(elements.reshape(type));
  return result;
}

/// Whether to repeat the op of `tile` in `layout`, and not convert its result.
bool LayoutAssigner::isCheaperAgain(Value tile, LayoutAttr layout,
                                    unsigned depth) const {
  constexpr unsigned mostOps = 8;
  Operation *op = tile.getDefiningOp();
  if (isa_and_present<LoadSharedOp>(op))
    return depth == 0 && tile::getElementBitWidth(tile.getType()) >= 16;
  bool isLight = isa_and_present<arith::AddFOp, arith::SubFOp, arith::NegFOp,
                                 math::AbsFOp, arith::AndIOp, arith::BitcastOp,
                                 arith::CmpFOp, arith::SelectOp>(op);
  return isLight && depth < mostOps &&
         llvm::all_of(
             op->getOperands(),
             [&](Value operand) {
               return !isTensor(operand) ||
                      matchPattern(operand, m_Constant()) ||
                      versions.contains({operand, layout}) ||
                      isCheaperAgain(operand, layout, depth + 1);
             });
}

Value LayoutAssigner::getInLayout(Value tile, LayoutAttr layout) {
  if (layouts.lookup(tile) == layout)
    return tile;
  if (Value known = versions.lookup({tile, layout}))
    return known;
  Value version;
  if (repeatable.contains(tile) || isCheaperAgain(tile, layout)) {
    version = repeatInLayout(tile.getDefiningOp(), layout);
  } else {
    OpBuilder builder(tile.getContext());
    builder.setInsertionPointAfterValue(tile);
    version = ConvertLayoutOp::create(
        builder, tile.getLoc(), withLayout(tile.getType(), layout.getMap()),
        tile);
  }
  return versions[{tile, layout}] = version;
}

void LayoutAssigner::rewrite() {
  // An op that is repeated must still have its first operands.
  SmallVector<std::pair<OpOperand *, Value>> changes;
  for (Node &node : nodes) {
    for (Value output : node.outputs)
      output.setType(withLayout(output.getType(), layouts.at(output).getMap()));
    for (OpOperand *input : node.inputs)
      changes.emplace_back(input, getInLayout(input->get(), wanted.at(input)));
  }
  for (auto [input, version] : changes)
    input->set(version);
  for (Value original : llvm::reverse(repeatable))
    original.getDefiningOp()->erase();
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
