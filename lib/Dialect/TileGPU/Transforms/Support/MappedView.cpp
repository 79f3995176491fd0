//===- MappedView.cpp - A view as TMA sees it -----------------------------===//

#include "MappedView.h"

#include "Rewriting.h"
#include "Rings.h"

#include "quartile/Dialect/TileGPU/Analysis/HostValues.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr unsigned maxMapRank = 5;
static constexpr int64_t maxBoxExtent = 256;
/// Each alternative's map takes 128 of the 32764 bytes of a kernel's
/// parameters.
static constexpr unsigned maxAlternatives = 32;

/// The first of a view's operands that the launcher cannot compute, or null.
static Value findUnknown(ArrayRef<Value> operands) {
  auto unknown = llvm::find_if_not(
      operands, [](Value value) { return getHostExpr(value).has_value(); });
  return unknown == operands.end() ? nullptr : *unknown;
}

/// What `operands` are if `condition` has the value `holds`.
static SmallVector<Value> assume(ArrayRef<Value> operands, Value condition,
                                 bool holds) {
  return llvm::map_to_vector(operands, [&](Value value) -> Value {
    auto select = value.getDefiningOp<arith::SelectOp>();
    if (!select || select.getCondition() != condition)
      return value;
    return holds ? select.getTrueValue() : select.getFalseValue();
  });
}

/// Whether a view with these operands is known at launch, or is picked at run
/// time from views that are, as the entry of a list is. `count` counts those.
static bool isKnownAtLaunch(ArrayRef<Value> operands, unsigned &count) {
  Value unknown = findUnknown(operands);
  if (!unknown)
    return ++count <= maxAlternatives;
  auto select = unknown.getDefiningOp<arith::SelectOp>();
  return select &&
         isKnownAtLaunch(assume(operands, select.getCondition(), true),
                         count) &&
         isKnownAtLaunch(assume(operands, select.getCondition(), false), count);
}

llvm::Expected<MappedView>
MappedView::get(Operation *access, RankedTensorType tile, AxisAnalysis &axes) {
  if (access->getParentOfType<func::FuncOp>()->hasAttr(tile::kNoTMAAttr))
    return llvm::createStringError(
        "an argument is empty or has a shape that TMA cannot address");
  if (const Target *target = getTarget(access); !target || !target->hasTma)
    return llvm::createStringError("the target has no TMA");
  if (tile.getRank() != 2)
    return llvm::createStringError("it is not a matrix");
  unsigned bits = tile::getElementBitWidth(tile);
  MappedView mapped(access, bits);
  auto view = mapped.view =
      access->getOperand(0).getDefiningOp<tile::MakeViewOp>();
  if (!view || !isKnownAtLaunch(SmallVector<Value>(view->getOperands()),
                                mapped.alternatives))
    return llvm::createStringError(
        mapped.alternatives > maxAlternatives
            ? "it is picked from too many views"
            : "its address, shape or strides are not known at launch");
  unsigned rank = view.getShape().size();
  if (rank + mapped.hasAtoms() > maxMapRank)
    return llvm::createStringError("it has too many axes");

  auto divides = [&](int64_t factor, Value value) {
    return axes.getDivisibility(value) % factor == 0;
  };
  SmallVector<Value> strides = view.getStrides();
  if (!mapped.hasAtoms()) {
    mapped.innerAxis = matchPattern(strides.back(), m_One()) ? 1 : 0;
    Value *inner = &strides[rank - 2 + mapped.innerAxis];
    if (!matchPattern(*inner, m_One()))
      return llvm::createStringError("neither axis of the tile is contiguous");
    strides.erase(inner);
  }
  if (!divides(tmaUnitBits / 8, view.getBase()))
    return llvm::createStringError("its address is not a multiple of 16");
  if (!llvm::all_of(strides, [&](Value stride) {
        return divides(tmaUnitBits / bits, stride);
      }))
    return llvm::createStringError("a stride is not a multiple of 16 bytes");
  if (bits < 8 && !mapped.hasAtoms() &&
      !divides(8 / bits, view.getShape()[rank - 2 + mapped.innerAxis]))
    return llvm::createStringError("its rows may end inside a byte");
  return mapped;
}

bool MappedView::pad(ArrayRef<int64_t> shape, ValueRange offsets,
                     AxisAnalysis &axes) {
  // TMA then moves rows of 128 values, from addresses that are multiples of 32.
  constexpr int64_t rowValues = 128, alignment = 32;
  auto divides = [&](int64_t factor, Value value) {
    return axes.getDivisibility(value) % factor == 0;
  };
  return isPadded =
             bits == 4 && !hasAtoms() && innerAxis == 1 &&
             shape[1] >= rowValues && divides(rowValues, offsets.back()) &&
             divides(rowValues, view.getShape().back()) &&
             divides(alignment, view.getBase()) &&
             llvm::all_of(view.getStrides().drop_back(), [&](Value stride) {
               return divides(2 * alignment, stride);
             });
}

std::array<int64_t, 2> MappedView::getAtomShape() {
  return isBlocked() ? std::array{scaleAtomRows, scaleAtomColumns}
                     : getPackedAtomShape(bits);
}

SmallVector<int64_t> MappedView::getBoxShape(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> box(shape);
  if (hasAtoms()) {
    for (auto [extent, atom] : llvm::zip(box, getAtomShape()))
      if (extent > maxBoxExtent * atom)
        extent = std::gcd(extent, maxBoxExtent * atom);
    return box;
  }
  box[innerAxis] =
      getSwizzleWidth(box[innerAxis], getHeldBits()) * 8 / getHeldBits();
  if (int64_t &rows = box[1 - innerAxis]; rows > maxBoxExtent)
    rows = std::gcd(rows, maxBoxExtent);
  return box;
}

SmallVector<Value> MappedView::toMapAxes(OpBuilder &builder, ValueRange values,
                                         bool roundUp) {
  Location loc = access->getLoc();
  auto divide = [&](Value value, int64_t divisor) {
    // The host has no shifts, and an offset may be negative.
    if (!roundUp)
      return builder.createOrFold<arith::ShRSIOp>(
          loc, value, createI32(builder, loc, llvm::Log2_64(divisor)));
    value = builder.createOrFold<arith::AddIOp>(
        loc, value, createI32(builder, loc, divisor - 1));
    return builder.createOrFold<arith::DivSIOp>(
        loc, value, createI32(builder, loc, divisor));
  };
  SmallVector<Value> result = values.drop_back(2);
  values = values.take_back(2);
  if (hasAtoms()) {
    result.push_back(divide(values[0], getAtomShape()[0]));
    result.push_back(divide(values[1], getAtomShape()[1]));
    result.push_back(createI32(builder, loc, roundUp ? getAtomWords() : 0));
    return result;
  }
  result.push_back(values[1 - innerAxis]);
  result.push_back(divide(values[innerAxis], std::max(1u, 8 / getHeldBits())));
  return result;
}

/// Computes `value` again at the builder's position, from the arguments.
static Value recompute(OpBuilder &builder, Value value, IRMapping &copies) {
  Operation *op = value.getDefiningOp();
  if (op && !copies.contains(value)) {
    for (Value operand : op->getOperands())
      recompute(builder, operand, copies);
    builder.clone(*op, copies);
  }
  return copies.lookupOrDefault(value);
}

Value MappedView::declareMap(ArrayRef<Value> operands,
                             ArrayRef<int64_t> shape) {
  OpBuilder builder = getDeclarationBuilder(access);
  Location loc = access->getLoc();
  IRMapping copies;
  auto hoist = [&](Value value) { return recompute(builder, value, copies); };
  unsigned rank = view.getShape().size();

  SmallVector<Value> strides;
  for (auto [axis, stride] : llvm::enumerate(operands.take_back(rank))) {
    if (!hasAtoms() && axis == rank - 2 + innerAxis)
      continue;
    Value factor = arith::ConstantIntOp::create(
        builder, loc, bits < 8 ? 8 / bits : bits / 8, 64);
    strides.push_back(
        bits < 8
            ? builder.createOrFold<arith::DivSIOp>(loc, hoist(stride), factor)
            : builder.createOrFold<arith::MulIOp>(loc, hoist(stride), factor));
  }
  SmallVector<Value> extents =
      toMapAxes(builder, llvm::map_to_vector(operands.slice(1, rank), hoist),
                /*roundUp=*/true);

  SmallVector<int32_t> box(rank - 2, 1);
  unsigned elementBytes = 4, swizzle = 0;
  if (hasAtoms()) {
    llvm::append_values(box, shape[0] / getAtomShape()[0],
                        shape[1] / getAtomShape()[1], getAtomWords());
  } else {
    unsigned width = getSwizzleWidth(shape[innerAxis], getHeldBits());
    elementBytes = llvm::divideCeil(bits, 8);
    swizzle = width > tmaUnitBits / 8 ? width : 0;
    llvm::append_values(box, shape[1 - innerAxis], width / elementBytes);
  }
  return TensorMapOp::create(builder, loc, hoist(operands.front()), extents,
                             strides, box, elementBytes, swizzle, isPadded);
}

Value MappedView::pickMap(OpBuilder &builder, ArrayRef<Value> operands,
                          ArrayRef<int64_t> box) {
  Value unknown = findUnknown(operands);
  if (!unknown)
    return declareMap(operands, box);
  Value condition = unknown.getDefiningOp<arith::SelectOp>().getCondition();
  Value ifTrue = pickMap(builder, assume(operands, condition, true), box);
  Value ifFalse = pickMap(builder, assume(operands, condition, false), box);
  return arith::SelectOp::create(builder, access->getLoc(), condition, ifTrue,
                                 ifFalse);
}

Value MappedView::createMap(OpBuilder &builder, ArrayRef<int64_t> box) {
  return pickMap(builder, SmallVector<Value>(view->getOperands()), box);
}
