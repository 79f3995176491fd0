//===- LayoutRules.cpp - Layouts that an op relates -----------------------===//

#include "LayoutRules.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;
using namespace quartile::tilegpu;

static constexpr int64_t sectorBytes = 32;

static ArrayRef<int64_t> shapeOf(Value tile) {
  return getShape(tile.getType());
}

LinearLayout tilegpu::moveToRegisters(LinearLayout layout, uint32_t bits) {
  SmallVector<uint32_t> registers(layout.getBases(Dim::Register));
  for (Dim dim : {Dim::Lane, Dim::Warp}) {
    SmallVector<uint32_t> bases(layout.getBases(dim));
    for (uint32_t &basis : bases) {
      if (!(basis & bits))
        continue;
      auto getRank = [&](uint32_t other) {
        return std::tuple((other & bits) != 0, other < basis,
                          std::max(other, basis) - std::min(other, basis));
      };
      registers.push_back(0);
      auto *best = std::min_element(registers.begin(), registers.end() - 1,
                                    [&](uint32_t lhs, uint32_t rhs) {
                                      return getRank(lhs) < getRank(rhs);
                                    });
      std::swap(basis, *best & bits ? registers.back() : *best);
      llvm::erase(registers, 0u);
    }
    layout.setBases(dim, bases);
  }
  return layout.setBases(Dim::Register, registers);
}

/// Lists the registers along `axis` first, in ascending order.
static LinearLayout sortRegisters(LinearLayout layout, unsigned axis) {
  uint32_t mask = layout.getAxisMask(axis);
  ArrayRef<uint32_t> bases = layout.getBases(Dim::Register);
  auto isAlong = [&](uint32_t basis) { return (basis & mask) != 0; };
  auto sorted = llvm::filter_to_vector(bases, isAlong);
  llvm::sort(sorted);
  llvm::copy_if(bases, std::back_inserter(sorted), std::not_fn(isAlong));
  return layout.setBases(Dim::Register, sorted);
}

/// The order of registers in which `op` finds its values with least shuffling.
static LinearLayout orderAsStored(LinearLayout layout, ApplyScaleOp op) {
  auto load = op.getValues().getDefiningOp<LoadSharedOp>();
  if (!load || getElementBitWidth(load.getType()) != 4)
    return sortRegisters(layout, op.getBlockAxis());
  const LinearLayout &memory = load.getBuffer().getType().getMap();
  auto getOffset = [&](uint32_t element) {
    return memory.locate(Dim::Offset, layout.getCoordinates(element));
  };
  SmallVector<uint32_t> bases(layout.getBases(Dim::Register));
  llvm::stable_sort(bases, [&](uint32_t lhs, uint32_t rhs) {
    return getOffset(lhs) < getOffset(rhs);
  });
  return layout.setBases(Dim::Register, bases);
}

static LinearLayout mergePairs(const LinearLayout &pairs,
                               ArrayRef<int64_t> shape) {
  return pairs.coarsen(pairs.getRank() - 1, 2).reshape(shape);
}

/// Repeats the layout of a slice, in further registers, over the whole tile.
static LinearLayout repeat(const LinearLayout &part, ArrayRef<int64_t> shape) {
  LinearLayout whole(LinearLayout::Storage::Registers, shape);
  for (Dim dim : allDims)
    for (uint32_t basis : part.getBases(dim))
      whole.append(dim, whole.getElement(part.getCoordinates(basis)));
  for (unsigned axis : llvm::reverse(llvm::seq(whole.getRank())))
    whole.appendRest(Dim::Register, axis);
  return whole;
}

/// The bits of an element's index that the threads must hold in registers.
static uint32_t getRegisterBits(Operation *op, const LinearLayout &principal) {
  if (isa<JoinOp, SplitOp, UnpackOp, PackOp>(op))
    return 1;
  if (auto slice = dyn_cast<SliceOp>(op)) {
    auto last = llvm::map_to_vector(slice.getType().getShape(),
                                    [](int64_t extent) { return extent - 1; });
    return ~principal.getElement(last);
  }
  if (auto dot = dyn_cast<BlockDotOp>(op))
    return dot.getBlockSize() - 1;
  // Two threads cannot write one byte.
  if (auto store = dyn_cast<StoreSharedOp>(op)) {
    BufferType buffer = store.getBuffer().getType();
    const LinearLayout &memory = buffer.getMap();
    if (buffer.getElementBits() == 4)
      return principal.getElement(
          memory.getCoordinates(memory.apply(Dim::Offset, 1)));
  }
  return 0;
}

bool tilegpu::hasLayoutRule(Operation *op) {
  if (isa<BroadcastOp, ReshapeOp, TransOp, JoinOp, SplitOp, SliceOp, UnpackOp,
          PackOp, ReduceOp, GatherOp, HistogramOp, ApplyScaleOp, BlockDotOp>(
          op))
    return true;
  ArrayRef<int64_t> shape = shapeOf(getPrincipalTile(op));
  auto fits = [&](Type type) {
    return !isa<TensorType>(type) || getShape(type) == shape;
  };
  return llvm::all_of(op->getOperandTypes(), fits) &&
         llvm::all_of(op->getResultTypes(), fits);
}

Value tilegpu::getPrincipalTile(Operation *op) {
  auto isTensor = [](Value value) { return isa<TensorType>(value.getType()); };
  if (auto gather = dyn_cast<GatherOp>(op);
      gather && gather.getSrc().getType().getNumElements() >
                    gather.getType().getNumElements())
    return gather.getSrc();
  auto result = llvm::find_if(op->getResults(), isTensor);
  if (result != op->result_end() &&
      !isa<SplitOp, SliceOp, PackOp, ReduceOp, HistogramOp, BlockDotOp>(op))
    return *result;
  return *llvm::find_if(op->getOperands(), isTensor);
}

LinearLayout tilegpu::getOperandLayout(OpOperand &operand,
                                       const LinearLayout &principal) {
  Operation *op = operand.getOwner();
  ArrayRef<int64_t> shape = shapeOf(operand.get());
  if (isa<BroadcastOp, GatherOp>(op))
    return principal.shrink(shape);
  if (isa<ReshapeOp>(op))
    return principal.reshape(shape);
  if (isa<JoinOp, UnpackOp>(op))
    return mergePairs(principal, shape);
  if (auto trans = dyn_cast<TransOp>(op)) {
    SmallVector<int32_t> inverse(shape.size());
    for (auto [axis, source] : llvm::enumerate(trans.getOrder()))
      inverse[source] = static_cast<int32_t>(axis);
    return principal.transpose(inverse);
  }
  if (auto scale = dyn_cast<ApplyScaleOp>(op))
    return &operand == &scale.getValuesMutable()
               ? orderAsStored(principal, scale)
               : principal.coarsen(scale.getBlockAxis(), scale.getBlockSize());
  return principal;
}

LinearLayout tilegpu::getResultLayout(Operation *op,
                                      const LinearLayout &principal) {
  ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  if (isa<SplitOp, PackOp>(op))
    return mergePairs(principal, shape);
  if (isa<SliceOp, GatherOp>(op))
    return principal.shrink(shape);
  if (isa<HistogramOp>(op))
    return makeCoalescedLayout(shape, 0, 4, principal.getSize(Dim::Warp));
  if (auto dot = dyn_cast<BlockDotOp>(op))
    return principal.coarsen(1, dot.getBlockSize());
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    unsigned axis = reduce.getAxis();
    return principal.coarsen(axis, principal.getShape()[axis]).reshape(shape);
  }
  return principal;
}

std::optional<LinearLayout>
tilegpu::inferPrincipal(Operation *op, Value tile, const LinearLayout &layout) {
  ArrayRef<int64_t> shape = shapeOf(getPrincipalTile(op));
  if (auto trans = dyn_cast<TransOp>(op); trans && tile == trans.getSrc())
    return layout.transpose(trans.getOrder());
  if (isa<ReshapeOp>(op))
    return layout.reshape(shape);
  if (layout.getShape() == shape)
    return moveToRegisters(layout, getRegisterBits(op, layout));
  if (isa<JoinOp, SplitOp, UnpackOp, PackOp>(op))
    return makePairsLayout(layout, shape);
  if (isa<SliceOp>(op))
    return repeat(layout, shape);
  return std::nullopt;
}

/// Gives the bits of an element's index, in the order of `left`, to `width`
/// registers, the lanes, the warps and further registers.
static LinearLayout dealBits(ArrayRef<int64_t> shape, ArrayRef<uint32_t> left,
                             int64_t width, unsigned numWarps) {
  LinearLayout layout(LinearLayout::Storage::Registers, shape);
  int64_t share = layout.getNumElements() / (warpSize * numWarps);
  while (layout.getSize(Dim::Register) < std::min(width, share))
    layout.append(Dim::Register, left.consume_front());
  for (auto [dim, size] :
       {std::pair(Dim::Lane, warpSize), {Dim::Warp, numWarps}})
    while (layout.getSize(dim) < size)
      layout.append(dim, left.empty() ? 0 : left.consume_front());
  for (uint32_t basis : left)
    layout.append(Dim::Register, basis);
  return layout;
}

LinearLayout tilegpu::makeCoalescedLayout(ArrayRef<int64_t> shape,
                                          unsigned axis, int64_t width,
                                          unsigned numWarps) {
  LinearLayout order(LinearLayout::Storage::Registers, shape);
  order.appendRest(Dim::Register, axis);
  for (unsigned other : llvm::reverse(llvm::seq(order.getRank())))
    order.appendRest(Dim::Register, other);

  return dealBits(shape, order.getBases(Dim::Register), width, numWarps);
}

LinearLayout tilegpu::makeBlockLayout(ArrayRef<int64_t> shape,
                                      ArrayRef<uint32_t> across,
                                      unsigned numWarps) {
  LinearLayout layout(LinearLayout::Storage::Registers, shape);
  SmallVector<uint32_t> order;
  for (uint32_t bit = 1; bit < layout.getNumElements(); bit *= 2)
    if (!llvm::is_contained(across, bit))
      order.push_back(bit);
  int64_t share = layout.getNumElements() / (warpSize * numWarps);
  size_t position =
      llvm::Log2_64(std::min(share, maxBlock) * warpSize) - across.size();
  order.insert(order.begin() + std::min(position, order.size()), across.begin(),
               across.end());
  return dealBits(shape, order, maxBlock, numWarps);
}

LinearLayout tilegpu::makeCopyLayout(CopyAsyncOp copy, unsigned numWarps) {
  constexpr int64_t lanesPerLine = 8;
  ArrayRef<int64_t> shape = shapeOf(copy.getPtr());
  unsigned axis = copy.getAxis();
  int64_t width = std::min<int64_t>(copy.getWidth(), shape[axis]);
  LinearLayout layout(LinearLayout::Storage::Registers, shape);
  layout.appendSteps(Dim::Register, axis, 1, width);

  LinearLayout order = layout;
  order.appendSteps(Dim::Lane, axis, width,
                    std::min(width * lanesPerLine, shape[axis]));
  for (unsigned other : llvm::seq(layout.getRank()))
    if (other != axis)
      order.appendRest(Dim::Lane, other);
  ArrayRef<uint32_t> left =
      order.appendRest(Dim::Lane, axis).getBases(Dim::Lane);
  for (auto [dim, size] :
       {std::pair(Dim::Lane, warpSize), {Dim::Warp, numWarps}})
    while (layout.getSize(dim) < size)
      layout.append(dim, left.empty() ? 0 : left.consume_front());
  // Copies along a row come first, and differ only in a constant offset.
  for (uint32_t basis : llvm::reverse(left))
    layout.append(Dim::Register, basis);
  return layout;
}

bool tilegpu::isSmall(const GlobalAccess &access, ArrayRef<int64_t> shape,
                      unsigned numWarps) {
  return llvm::product_of(shape) * access.elementBytes <=
         GlobalAccess::vectorBytes * warpSize * numWarps;
}

bool tilegpu::suits(const LinearLayout &layout, const GlobalAccess &access) {
  int64_t bytes = access.elementBytes;
  int64_t width = access.getWidth(layout);
  if (isSmall(access, layout.getShape(), layout.getSize(Dim::Warp)) ||
      width * bytes >= GlobalAccess::vectorBytes)
    return true;
  // Narrower instructions will do if a warp's fill whole sectors.
  int64_t run = width;
  while (run < access.contiguity && (layout.getElement(access.axis, run) &
                                     getElementBits(layout, Dim::Lane)))
    run *= 2;
  return run >= std::min(sectorBytes / bytes, access.contiguity) &&
         (width == access.maxWidth || width * bytes >= 4);
}

LinearLayout tilegpu::chooseLayout(const GlobalAccess &access,
                                   ArrayRef<int64_t> shape, unsigned numWarps,
                                   const std::optional<LinearLayout> &nearby,
                                   int64_t leastRun) {
  if (nearby) {
    LinearLayout widened = moveToRegisters(
        *nearby, nearby->getElement(access.axis, access.maxWidth - 1));
    if (staysWithinWarps(*nearby, widened) && suits(widened, access))
      return sortRegisters(widened, access.axis);
  }
  return makeCoalescedLayout(shape, access.axis,
                             std::max<int64_t>(access.maxWidth, leastRun),
                             numWarps);
}
