//===- ViewCopy.cpp - A view load as cp.async copies ----------------------===//
//
// Requires: each copy is aligned, and lies wholly inside the view or outside.
//
//===----------------------------------------------------------------------===//

#include "ViewCopy.h"
#include "Addressing.h"
#include "Support/Factors.h"
#include "Support/Rewriting.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <numeric>

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr int64_t mostCopyBits = 128;

llvm::Expected<ViewCopy> ViewCopy::plan(tile::ViewLoadOp load,
                                        AxisAnalysis &axes) {
  auto view = load.getView().getDefiningOp<tile::MakeViewOp>();
  if (!view)
    return llvm::createStringError("a branch or a loop chooses its view");
  int64_t bits = load.getType().getElementTypeBitWidth();
  int64_t unit =
      std::gcd(mostCopyBits,
               8 * std::min<int64_t>(axes.getDivisibility(view.getBase()), 16));
  auto requireMultiple = [&](int64_t elements) {
    unit = std::gcd(unit, std::gcd(elements, mostCopyBits) * bits);
  };

  SmallVector<Value> strides = view.getStrides();
  bool hasAtoms = view.getType().hasAtoms();
  ViewCopy copy(load,
                hasAtoms || bits < 8 || matchPattern(strides.back(), m_One()));
  if (!hasAtoms) {
    size_t inner = strides.size() - 2 + copy.innerAxis;
    if (!matchPattern(strides[inner], m_One()))
      return llvm::createStringError("neither axis of the tile is contiguous");
    strides.erase(&strides[inner]);
    requireMultiple(axes.getDivisibility(view.getShape()[inner]));

    // Only a row that is too short for any copy is fetched with its neighbours.
    int64_t row = load.getType().getDimSize(copy.innerAxis);
    requireMultiple(std::max<int64_t>(row, 8 * leastCopyBytes / bits));
    if (row * bits >= int64_t{8} * leastCopyBytes)
      requireMultiple(axes.getDivisibility(copy.getOffset(copy.innerAxis)));
    if (load.getConfined())
      requireMultiple(getUsedExtent(load, copy.innerAxis));
  }
  for (Value stride : strides)
    requireMultiple(axes.getDivisibility(stride));

  int64_t least =
      hasAtoms ? mostCopyBits : std::max<int64_t>(8 * leastCopyBytes, bits);
  if (unit < least)
    return llvm::createStringError("fewer than " + Twine(least / 8) +
                                   " bytes are known to be contiguous and "
                                   "aligned");
  if (llvm::Error error = copy.planGranules(unit, axes))
    return error;
  if (llvm::Error error = copy.planBuffer(/*leastRows=*/1, axes))
    return error;
  return copy;
}

int64_t ViewCopy::getAtomBytes() {
  return granule[0] * granule[1] * bufferType.getElementBits() / 8;
}

static Value shiftRight(ImplicitLocOpBuilder &b, Value value, int64_t divisor) {
  Value distance =
      arith::ConstantIntOp::create(b, value.getType(), llvm::Log2_64(divisor));
  return b.createOrFold<arith::ShRSIOp>(value, distance);
}

tile::MakeViewOp ViewCopy::viewAtoms(ImplicitLocOpBuilder &b) {
  tile::MakeViewOp view = getView();
  Value base = tile::IntToPtrOp::create(
      b, tile::PointerType::get(b.getI8Type()),
      tile::PtrToIntOp::create(b, b.getI64Type(), view.getBase()));

  SmallVector<Value> extents = view.getShape(), strides;
  for (auto [extent, atom] :
       llvm::zip(MutableArrayRef(extents).take_back(2), granule))
    extent =
        arith::CeilDivSIOp::create(b, extent, createI32(b, b.getLoc(), atom));
  extents.push_back(createI32(b, b.getLoc(), getAtomBytes()));
  for (Value stride : view.getStrides())
    strides.push_back(shiftRight(b, stride, 8 / bufferType.getElementBits()));
  strides.push_back(arith::ConstantIntOp::create(b, 1, 64));
  return tile::MakeViewOp::create(b, base, extents, strides);
}

/// Moves those of `ops` out of `loop` that are the same on every trip.
static void hoist(llvm::iterator_range<Block::iterator> ops,
                  LoopLikeOpInterface loop) {
  for (Operation &op : llvm::make_early_inc_range(ops))
    if (loop && isPure(&op) &&
        llvm::all_of(op.getOperands(), [&](Value operand) {
          return loop.isDefinedOutsideOfLoop(operand);
        }))
      loop.moveOutOfLoop(&op);
}

void ViewCopy::fill(OpBuilder &builder, Value buffer, Value) {
  ImplicitLocOpBuilder b(load.getLoc(), builder);
  auto loop = dyn_cast<LoopLikeOpInterface>(load->getParentOp());
  Operation *before = &*std::prev(b.getInsertionPoint());
  auto hoistNewOps = [&] {
    hoist({std::next(before->getIterator()), b.getInsertionPoint()}, loop);
  };

  tile::MakeViewOp view = getView();
  SmallVector<Value> offsets = load.getOffsets().drop_back(2);
  SmallVector<int64_t> shape(bufferType.getShape()), used = shape;
  for (unsigned axis : {0, 1}) {
    offsets.push_back(getStart(b, axis));
    // Any other load may bring more than it uses, but need not.
    if (!isBlocked() && (load.getConfined() || axis != innerAxis) &&
        getUsedExtent(load, axis) < load.getType().getDimSize(axis) &&
        load.getType().getDimSize(axis) >= granule[axis])
      used[axis] = llvm::alignTo(getUsedExtent(load, axis), granule[axis]);
  }

  unsigned axis = innerAxis, bits = bufferType.getElementBits();
  int64_t width = granule[innerAxis] * bits / std::max(bits, 8u);
  if (hasAtoms()) {
    view = viewAtoms(b);
    for (unsigned side : {0, 1}) {
      Value &offset = offsets[offsets.size() - 2 + side];
      offset = shiftRight(b, offset, granule[side]);
      shape[side] /= granule[side];
      used[side] /= granule[side];
    }
    offsets.push_back(createI32(b, b.getLoc(), 0));
    shape.push_back(getAtomBytes());
    axis = 2;
    width = mostCopyBits / 8;
  } else if (bits == 4) {
    used.back() /= 2;
  }

  hoistNewOps();
  Addressing addressing(b, view, offsets, shape, loop);
  addressing.confine(used);
  SmallVector<Value> strides = addressing.getByteStrides();
  hoistNewOps();
  CopyAsyncOp::create(b, addressing.pointers, addressing.mask, buffer, axis,
                      width, strides);
}
