//===- ExpandViews.cpp - Views as pointers and masks ----------------------===//

#include "Addressing.h"

#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;
using tilegpu::Addressing;
using tilegpu::isFP4;

namespace quartile::tilegpu {
#define GEN_PASS_DEF_EXPANDVIEWSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

/// The bytes of a tile of packed FP4, in their natural order.
static Value loadPairs(ImplicitLocOpBuilder &builder, const Addressing &even,
                       function_ref<Value(Value)> load) {
  Type bytes = getPointeeTileType(even.pointers.getType());
  ArrayRef<int64_t> shape = getShape(bytes);
  auto splat = [&](int64_t value, unsigned bits) -> Value {
    return SplatOp::create(
        builder, arith::ConstantIntOp::create(builder, value, bits), shape);
  };
  Value shift = arith::TruncIOp::create(
      builder, bytes, builder.createOrFold<BroadcastOp>(even.firstBit, shape));
  auto loadNibbles = [&](Value pointers) -> Value {
    return arith::AndIOp::create(
        builder, arith::ShRUIOp::create(builder, load(pointers), shift),
        splat(0xF, 8));
  };
  int64_t distance =
      makePackedLayout(getPackedAtomShape(4), 4).locate(Dim::Offset, {0, 1}) /
      2;
  Value low = loadNibbles(even.pointers);
  Value high = loadNibbles(AddPtrOp::create(
      builder, even.pointers.getType(), even.pointers, splat(distance, 32)));
  return arith::OrIOp::create(
      builder, low, arith::ShLIOp::create(builder, high, splat(4, 8)));
}

static void expandLoad(ImplicitLocOpBuilder &builder, ViewLoadOp op,
                       Addressing &addressing) {
  if (DenseI64ArrayAttr used = op.getUsedAttr(); used && op.getConfined()) {
    SmallVector<int64_t> corner(used.asArrayRef());
    corner.back() /= isFP4(op.getType()) ? 2 : 1;
    addressing.confine(corner);
  }
  auto type =
      cast<ShapedType>(getPointeeTileType(addressing.pointers.getType()));
  Value other;
  if (APInt fill = op.getFillBits(); !fill.isZero())
    other = arith::ConstantOp::create(
        builder, isFP4(op.getType())
                     ? DenseElementsAttr::get(type, APInt::getSplat(8, fill))
                     : DenseElementsAttr::get(type, Attribute(*op.getFill())));
  auto load = [&](Value pointers) -> Value {
    return LoadOp::create(builder, pointers, addressing.mask, other,
                          CacheModifier::None,
                          op.getEvict().value_or(EvictionPolicy::Normal));
  };
  Value tile = addressing.firstBit ? loadPairs(builder, addressing, load)
                                   : load(addressing.pointers);
  if (isFP4(op.getType()))
    tile = UnpackOp::create(builder, tile);
  op.replaceAllUsesWith(tile);
}

static void expandStore(ImplicitLocOpBuilder &builder, ViewStoreOp op,
                        Addressing &addressing) {
  Value tile = op.getValue();
  if (isFP4(tile.getType()))
    tile = builder.createOrFold<PackOp>(tile);
  StoreOp::create(builder, addressing.pointers, tile, addressing.mask);
}

template <typename Op>
static LogicalResult
expand(Op op, RankedTensorType tile, const tilegpu::AxisAnalysis &axes,
       void (*finish)(ImplicitLocOpBuilder &, Op, Addressing &)) {
  auto view = op.getView().template getDefiningOp<MakeViewOp>();
  if (!view)
    return op.emitError("a view cannot be chosen by a branch or a loop");
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (isFP4(tile)) {
    if (tile.getShape().back() < 2 || view.getType().isBlocked() ||
        !(view.getType().isPacked() ||
          matchPattern(view.getStrides().back(), m_One())))
      return op.emitError("FP4 values move in pairs, so the last axis needs a "
                          "stride of 1 and a tile of at least 2");
    if (Value offset = op.getOffsets().back();
        axes.getDivisibility(offset) < 2) {
      Value isOdd =
          arith::TruncIOp::create(builder, builder.getI1Type(), offset);
      Value isEven = arith::XOrIOp::create(
          builder, isOdd, arith::ConstantIntOp::create(builder, 1, 1));
      AssertOp::create(builder, isEven, "an FP4 tile starts within a byte");
    }
  }
  Addressing addressing(builder, view, op.getOffsets(), tile.getShape());
  finish(builder, op, addressing);
  op.erase();
  return success();
}

namespace {
struct ExpandViewsPass : tilegpu::impl::ExpandViewsPassBase<ExpandViewsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    tilegpu::AxisAnalysis axes(function);
    WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
      if (auto load = dyn_cast<ViewLoadOp>(op))
        return expand(load, load.getType(), axes, expandLoad);
      if (auto store = dyn_cast<ViewStoreOp>(op))
        return expand(store, store.getValue().getType(), axes, expandStore);
      return success();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    function.walk([](MakeViewOp view) {
      if (view.use_empty())
        view.erase();
    });
  }
};
} // namespace
