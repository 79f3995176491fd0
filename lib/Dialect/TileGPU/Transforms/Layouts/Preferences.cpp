//===- Preferences.cpp - Which layouts to decide on, and when -------------===//

#include "LayoutAssigner.h"

#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

#include <map>

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Many light CTAs keep L2 busy, where a store of half the width makes twice
/// the requests.
static bool storesTooNarrowly(const LayoutNode &node,
                              const LinearLayout &layout) {
  return isa<tile::StoreOp>(node.op) && hasFallback(node.op, Fallback::Light) &&
         !isSmall(*node.access, node.getShape(), layout.getSize(Dim::Warp)) &&
         node.access->getWidth(layout) < node.access->maxWidth;
}

/// Lets `node` follow the layout of one of its tiles, if it is free to.
void LayoutAssigner::offer(LayoutNode &node, Value tile,
                           const LinearLayout &layout) {
  if (node.isDecided)
    return;
  if (node.access &&
      (!suits(layout, *node.access) || storesTooNarrowly(node, layout))) {
    node.refused = node.refused.value_or(layout);
    return;
  }
  if (auto principal = node.op ? inferPrincipal(node.op, tile, layout) : layout)
    decide(node, *principal);
}

/// The length of the short runs that the role reduces in tiles of this size, as
/// a quantiser does. A thread that has whole runs needs no shuffles, and does
/// not repeat another's work on their results.
int64_t LayoutAssigner::getReducedRun(const LayoutNode &access) const {
  ArrayRef<int64_t> shape = access.getShape();
  const GlobalAccess &addresses = *access.access;
  if (addresses.axis + 1 != shape.size())
    return 1;
  for (const LayoutNode &node : nodes) {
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

/// If the role scans tiles like that of `access` across their rows, gives each
/// thread neighbouring rows. Only their totals then pass between threads.
LinearLayout LayoutAssigner::gatherScannedAxis(LinearLayout layout,
                                               const LayoutNode &access) const {
  for (const LayoutNode &node : nodes) {
    auto scan = dyn_cast_if_present<tile::ScanOp>(node.op);
    if (!scan || node.isDecided || access.refused ||
        node.getShape() != access.getShape() ||
        scan.getAxis() == access.access->axis)
      continue;
    int64_t step = 1;
    for (Dim dim : {Dim::Register, Dim::Lane, Dim::Warp}) {
      SmallVector<uint32_t> bases(layout.getBases(dim));
      for (uint32_t &basis : bases)
        if (basis & layout.getAxisMask(scan.getAxis()))
          basis =
              layout.getElement(scan.getAxis(), std::exchange(step, 2 * step));
      layout.setBases(dim, bases);
    }
    break;
  }
  return layout;
}

/// Whether each element of a result of `op` comes from one place in its
/// operands.
static bool keepsElementsApart(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() ||
         isa<tile::ReshapeOp, tile::TransOp, tile::SplitOp, tile::JoinOp>(op);
}

/// The bits of an index into `tile` that undecided splits go on to take.
static uint32_t
findSplitBits(Value tile, const DenseMap<OpOperand *, LayoutNode *> &users) {
  // A lane's basis stands for each bit, since these ops keep lanes in order.
  LinearLayout start(LinearLayout::Storage::Registers,
                     tile::getShape(tile.getType()));
  for (uint32_t bit = 1; bit < start.getNumElements(); bit *= 2)
    start.append(Dim::Lane, bit);
  SmallVector<std::pair<Value, LinearLayout>, 2> reached = {{tile, start}};
  DenseSet<LayoutNode *> seen;
  uint32_t bits = 0;
  while (!reached.empty()) {
    auto [value, places] = reached.pop_back_val();
    for (OpOperand &use : value.getUses()) {
      LayoutNode *user = users.lookup(&use);
      if (!user || !user->op || user->isDecided ||
          !keepsElementsApart(user->op) || !seen.insert(user).second)
        continue;
      bool isSplit = isa<tile::SplitOp>(user->op);
      for (auto [bit, place] :
           llvm::zip(start.getBases(Dim::Lane), places.getBases(Dim::Lane)))
        if (isSplit && place == 1)
          bits |= bit;
      LinearLayout principal =
          isSplit ? places : *inferPrincipal(user->op, value, places);
      for (Value output : user->outputs)
        reached.emplace_back(output, getResultLayout(user->op, principal));
    }
  }
  return bits;
}

/// A layout that gives each thread whole butterflies of what `load` reads, if
/// one suits the load. In any other, each of their stages converts the tile.
std::optional<LinearLayout>
LayoutAssigner::gatherButterflies(const LayoutNode &load) const {
  uint32_t bits = findSplitBits(load.outputs[0], users);
  if (llvm::popcount(bits) < 2)
    return std::nullopt;
  const GlobalAccess &access = *load.access;
  // Loads of less than half the width cost more than the conversions do.
  for (unsigned width : {access.maxWidth, (access.maxWidth + 1) / 2}) {
    LinearLayout plain =
        makeCoalescedLayout(load.getShape(), access.axis, width, numWarps);
    LinearLayout gathered = moveToRegisters(plain, bits);
    if (gathered.getSize(Dim::Register) == plain.getSize(Dim::Register) &&
        suits(gathered, access))
      return gathered;
  }
  return std::nullopt;
}

/// The principal layout of a node that no flood has reached.
LinearLayout LayoutAssigner::chooseAlone(const LayoutNode &node) const {
  ArrayRef<int64_t> shape = node.getShape();
  if (node.access) {
    // In a loop, a way through shared memory takes far fewer instructions than
    // shuffles, and its barriers cost little among many CTAs.
    bool avoidsShuffles = isa<tile::StoreOp>(node.op) &&
                          hasFallback(role, Fallback::Light) &&
                          node.op->getParentOfType<LoopLikeOpInterface>();
    int64_t run =
        std::max(getReducedRun(node), getStreamedRun(node.op, *node.access));
    if (isa<tile::LoadOp>(node.op) && run == 1 && !node.refused)
      if (std::optional<LinearLayout> gathered = gatherButterflies(node))
        return *gathered;
    return gatherScannedAxis(
        chooseLayout(*node.access, shape, numWarps,
                     avoidsShuffles ? std::nullopt : node.refused, run),
        node);
  }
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
  LayoutNode *node;
  /// Where a load's own layout would put the elements of the reduced tile.
  LinearLayout layout;
};
} // namespace

static bool reducesBlocks(const LayoutNode &node) {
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
                    const DenseMap<OpOperand *, LayoutNode *> &users) {
  // Splits and joins make butterflies, after which a block is where it was.
  using Step = std::tuple<Value, LinearLayout, /*isInButterfly=*/bool>;
  SmallVector<Step, 2> reached = {{tile, layout, false}};
  SmallVector<BlockReduction, 2> found;
  DenseSet<LayoutNode *> seen;
  while (!reached.empty()) {
    auto [value, places, isInButterfly] = reached.pop_back_val();
    for (OpOperand &use : value.getUses()) {
      LayoutNode *user = users.lookup(&use);
      if (!user || user->isDecided || !seen.insert(user).second)
        continue;
      if (!user->op) {
        for (Value output : user->outputs)
          reached.emplace_back(output, places, isInButterfly);
      } else if (keepsElementsApart(user->op)) {
        bool stays =
            isInButterfly || isa<tile::SplitOp, tile::JoinOp>(user->op);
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
void LayoutAssigner::decideScatteredBlocks(LayoutNode &load) {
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
  std::deque<LayoutNode *> postponed;
  if (servesOthers) {
    LinearLayout own = chooseAlone(load);
    decide(load, own);
    // So does a loop or branch that carries the tile to them.
    for (OpOperand &use : load.outputs[0].getUses())
      if (LayoutNode *carrier = users.lookup(&use); carrier && !carrier->op)
        offer(*carrier, load.outputs[0], own);
    std::swap(worklist, postponed);
  }
  for (const BlockReduction &each : reductions) {
    if (auto blocks = gatherBlocks(each, access.maxWidth);
        blocks && !each.node->isDecided) {
      decide(*each.node, *blocks);
      flood();
    }
  }
  if (servesOthers)
    worklist = std::move(postponed);
  else if (load.refused) // The tile's other users share the one conversion.
    for (OpOperand &use : load.outputs[0].getUses())
      if (LayoutNode *user = users.lookup(&use))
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
  for (LayoutNode &node : nodes)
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
  for (LayoutNode &node : nodes)
    if (!node.isDecided && isa_and_present<tile::LoadOp>(node.op))
      decideScatteredBlocks(node);

  for (LayoutNode &node : nodes) {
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
  bool loadsHalves = llvm::any_of(nodes, [](const LayoutNode &node) {
    return isa_and_present<tile::LoadOp>(node.op) && node.access &&
           node.access->elementBytes == 2;
  });
  using Rank = std::tuple<bool, bool, int64_t, bool, unsigned>;
  std::multimap<Rank, LayoutNode *, std::greater<>> queue;
  for (LayoutNode &node : nodes) {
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
  for (LayoutNode *node : llvm::make_second_range(queue)) {
    if (node->isDecided)
      continue;
    decide(*node, chooseAlone(*node));
    flood();
  }
}
