//===- PadExtents.cpp - Extents such as 192 -------------------------------===//
//
// Layouts are linear in the bits of an index, so they need powers of two.
// Padding lies at the end of each axis and holds anything. That is harmless as
// long as no op mixes it with the rest, and no access through pointers or store
// reaches it.
//
// Ensures: every extent is a power of two.
//
//===----------------------------------------------------------------------===//

#include "quartile/Dialect/Tile/IR/ExtraOps.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace quartile::tile {
#define GEN_PASS_DEF_PADEXTENTSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

using Shape = SmallVector<int64_t>;

static Shape pad(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(shape, [](int64_t extent) -> int64_t {
    return static_cast<int64_t>(llvm::PowerOf2Ceil(extent));
  });
}

static bool isPadded(Value tile, unsigned axis) {
  return !llvm::isPowerOf2_64(getShape(tile.getType())[axis]);
}

/// For each padded axis, the elements outside it and its odd factor. A reshape
/// that keeps these moves no padding in front of other elements.
static SmallVector<std::pair<int64_t, int64_t>> locatePadding(Value tile) {
  SmallVector<std::pair<int64_t, int64_t>> places;
  int64_t outer = 1;
  for (int64_t extent : getShape(tile.getType())) {
    if (!llvm::isPowerOf2_64(extent))
      places.emplace_back(outer, extent >> llvm::countr_zero<uint64_t>(extent));
    outer *= extent;
  }
  return places;
}

/// What `op`, which has a padded tile, would wrongly do with it, or nothing.
static StringRef findMisuse(Operation *op) {
  auto unless = [](bool isFine, StringRef misuse) {
    return isFine ? "" : misuse;
  };
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([&](SliceOp slice) {
        // Only from the start of an axis is a padded part still aligned.
        return unless(llvm::all_of(llvm::enumerate(slice.getOffsets()),
                                   [&](auto offset) {
                                     return offset.value() == 0 ||
                                            !isPadded(slice, offset.index());
                                   }),
                      "be sliced from the middle of a tile");
      })
      .Case<ReduceOp, ScanOp>([&](auto along) {
        return unless(!isPadded(op->getOperand(0), along.getAxis()),
                      "be reduced or scanned");
      })
      .Case([&](ReshapeOp reshape) {
        return unless(locatePadding(reshape.getSrc()) == locatePadding(reshape),
                      "be merged with an axis before it");
      })
      .Case([&](arith::ConstantOp constant) {
        return unless(isa<SplatElementsAttr>(constant.getValue()),
                      "hold differing constants");
      })
      .Case([&](ViewStoreOp store) {
        return unless(store.getView().getDefiningOp<MakeViewOp>() != nullptr,
                      "be stored to a view that a branch or a loop chose");
      })
      .Case([&](InlineAsmOp assembly) {
        return unless(assembly.getPure(), "go to assembly with side effects");
      })
      .Case([](ExternCallOp) { return "go to a function with side effects"; })
      .Case([&](HistogramOp histogram) {
        return unless(!isPadded(histogram.getSrc(), 0), "be counted");
      })
      .Case<PrintOp, AtomicCASOp, func::ReturnOp>(
          [](auto) { return "be printed, swapped or returned"; })
      .Default(StringRef());
}

/// Which elements of the padded tile belong to `shape`.
static Value createUsedMask(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape) {
  Shape padded = pad(shape);
  Value mask;
  for (auto [axis, used, extent] : llvm::enumerate(shape, padded)) {
    if (used == extent)
      continue;
    Shape along(shape.size(), 1);
    along[axis] = extent;
    Value limit =
        SplatOp::create(b, arith::ConstantIntOp::create(b, used, 32), extent);
    Value inside = arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                         ArangeOp::create(b, 0, extent), limit);
    inside = b.createOrFold<BroadcastOp>(
        b.createOrFold<ReshapeOp>(inside, along), padded);
    mask = mask ? arith::AndIOp::create(b, mask, inside) : inside;
  }
  return mask;
}

/// Ends the view of `store` where a tile of `shape` does.
static void narrowView(ImplicitLocOpBuilder &b, ViewStoreOp store,
                       ArrayRef<int64_t> shape) {
  auto view = store.getView().getDefiningOp<MakeViewOp>();
  SmallVector<Value> extents = view.getShape();
  for (auto [extent, offset, used] :
       llvm::zip(llvm::reverse(extents), llvm::reverse(store.getOffsets()),
                 llvm::reverse(shape))) {
    if (llvm::isPowerOf2_64(used))
      continue;
    // Unlike `offset + used`, this cannot overflow.
    Value size = arith::ConstantIntOp::create(b, used, 32);
    Value latest = arith::SubIOp::create(b, extent, size);
    extent = arith::AddIOp::create(b, arith::MinSIOp::create(b, latest, offset),
                                   size);
  }
  store.getViewMutable().set(MakeViewOp::create(b, view.getBase(), extents,
                                                view.getStrides(),
                                                view.getType().getLayout()));
}

/// Keeps `op` to the elements of `shape`, once its tiles have been padded.
static void confine(Operation *op, ArrayRef<int64_t> shape) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  TypeSwitch<Operation *>(op)
      .Case([](arith::ConstantOp constant) {
        constant.setValueAttr(
            cast<DenseElementsAttr>(constant.getValue())
                .resizeSplat(cast<ShapedType>(constant.getType())));
      })
      .Case<ViewLoadOp, LoadScaledOp>([&](auto load) {
        if (!load.getUsed())
          load.setUsed(shape);
      })
      .Case([&](ViewStoreOp store) { narrowView(b, store, shape); })
      .Case<LoadOp, StoreOp, AtomicRMWOp>([&](auto access) {
        Value mask = createUsedMask(b, shape);
        if (access.getMask())
          mask = arith::AndIOp::create(b, access.getMask(), mask);
        access.getMaskMutable().assign(mask);
      })
      .Case([&](AssertOp check) {
        Value isUsed = createUsedMask(b, shape);
        Value yes = SplatOp::create(b, arith::ConstantIntOp::create(b, 1, 1),
                                    pad(shape));
        check.getConditionMutable().set(
            arith::SelectOp::create(b, isUsed, check.getCondition(), yes));
      });
}

/// `count` positions of `matrix` from `start` along `axis`. The slice is taken
/// first, so that a transposed load is still read where it lies.
static Value takePiece(ImplicitLocOpBuilder &b, Value matrix, unsigned axis,
                       int64_t start, int64_t count) {
  if (auto trans = matrix.getDefiningOp<TransOp>())
    return TransOp::create(
        b, takePiece(b, trans.getSrc(), trans.getOrder()[axis], start, count),
        trans.getOrder());
  Shape offsets(2), shape(getShape(matrix.getType()));
  offsets[axis] = start;
  shape[axis] = count;
  return SliceOp::create(b, matrix, offsets, shape);
}

/// Replaces a dot whose K would be padded by one for each power of two in K.
template <typename Dot>
static void cutDepth(Dot dot) {
  int64_t depth = dot.getLhs().getType().getDimSize(1);
  if (llvm::isPowerOf2_64(depth))
    return;
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  Value sum = dot.getAcc();
  for (int64_t start = 0, count; start < depth; start += count) {
    count = static_cast<int64_t>(llvm::bit_floor<uint64_t>(depth - start));
    SmallVector<Value> operands;
    // Scales follow their values, and the left factor's have K as axis 1.
    for (OpOperand &operand : dot->getOpOperands()) {
      unsigned axis =
          operand.getOperandNumber() < dot.getRhsMutable().getOperandNumber();
      int64_t block = depth / getShape(operand.get().getType())[axis];
      operands.push_back(&operand == &dot.getAccMutable()
                             ? sum
                             : takePiece(b, operand.get(), axis, start / block,
                                         count / block));
    }
    Operation *piece = b.clone(*dot);
    piece->setOperands(operands);
    sum = piece->getResult(0);
  }
  dot.replaceAllUsesWith(sum);
  dot.erase();
}

namespace {
struct PadExtents : tile::impl::PadExtentsPassBase<PadExtents> {
  /// Notes `op` if it has a tile to pad.
  LogicalResult visit(Operation *op) {
    SmallVector<Value> values(op->getResults());
    for (Region &region : op->getRegions())
      llvm::append_range(values, region.getArguments());
    size_t numOwn = values.size();
    llvm::append_range(values, op->getOperands());
    bool isNoted = false;
    for (auto [index, value] : llvm::enumerate(values)) {
      ArrayRef<int64_t> shape = getShape(value.getType());
      if (!needsPadding(value.getType()))
        continue;
      StringRef misuse = findMisuse(op);
      if (op == getOperation() || !isTile(value.getType()) ||
          llvm::product_of(pad(shape)) > kMaxTileElements)
        misuse = "be padded here";
      if (!misuse.empty())
        return op->emitError()
               << "an axis whose extent is not a power of two, as in "
               << formatShape(shape) << ", cannot " << misuse;
      if (index < numOwn)
        tiles.push_back(value);
      if (!std::exchange(isNoted, true))
        ops.emplace_back(op, Shape(shape));
    }
    return success();
  }

  void runOnOperation() override {
    getOperation().walk(cutDepth<DotOp>);
    getOperation().walk(cutDepth<DotScaledOp>);
    getOperation().walk(cutDepth<DotMixedOp>);
    tiles.clear();
    ops.clear();
    if (getOperation()
            .walk([&](Operation *op) { return WalkResult(visit(op)); })
            .wasInterrupted())
      return signalPassFailure();
    for (Value tile : tiles)
      tile.setType(withShape(tile.getType(), pad(getShape(tile.getType()))));
    for (auto &[op, shape] : ops)
      confine(op, shape);
  }

  SmallVector<Value> tiles;
  SmallVector<std::pair<Operation *, Shape>, 0> ops;
};
} // namespace
