//===- Factors.cpp - Rewriting the factors of dots ------------------------===//

#include "Factors.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

Value tilegpu::transposeMatrix(OpBuilder &builder, Value matrix) {
  if (isa<BufferType>(matrix.getType()))
    return builder.createOrFold<BufferTransOp>(matrix.getLoc(), matrix);
  auto inner = matrix.getDefiningOp<tile::TransOp>();
  if (inner && inner.getOrder()[0] == 1)
    return inner.getSrc();
  return builder.createOrFold<tile::TransOp>(matrix.getLoc(), matrix,
                                             ArrayRef<int32_t>{1, 0});
}

SmallVector<tile::ApplyScaleOp> tilegpu::getDecodings(Value factor) {
  SmallVector<tile::ApplyScaleOp> decodings;
  SetVector<Value> sources;
  sources.insert(factor);
  for (unsigned i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (auto decoding = dyn_cast_if_present<tile::ApplyScaleOp>(op))
      decodings.push_back(decoding);
    else if (op && (isa<tile::TransOp, JoinPairOp>(op) ||
                    op->hasTrait<OpTrait::Elementwise>()))
      sources.insert_range(op->getOperands());
  }
  return decodings;
}

bool tilegpu::isDecoded(Value factor) { return !getDecodings(factor).empty(); }

bool tilegpu::isDecodedAlong(Value factor, unsigned axis) {
  Operation *op = factor.getDefiningOp();
  if (auto decoding = dyn_cast_if_present<tile::ApplyScaleOp>(op))
    return decoding.getBlockAxis() == axis;
  if (auto trans = dyn_cast_if_present<tile::TransOp>(op))
    return isDecodedAlong(trans.getSrc(), trans.getOrder()[axis]);
  // A global scale and a conversion may follow the decoding.
  return isa_and_present<arith::MulFOp, arith::TruncFOp, arith::ExtFOp>(op) &&
         isDecodedAlong(op->getOperand(0), axis);
}

bool tilegpu::isDecodedInLoop(Value factor) {
  return isa<LoopLikeOpInterface>(factor.getParentBlock()->getParentOp()) &&
         isDecoded(factor) && tile::getElementBitWidth(factor.getType()) == 16;
}

bool tilegpu::isPacked(Value factor) {
  return llvm::any_of(getDecodings(factor), [](tile::ApplyScaleOp decoding) {
    Operation *source = decoding.getValues().getDefiningOp();
    while (isa_and_present<tile::TransOp, tile::SliceOp>(source))
      source = source->getOperand(0).getDefiningOp();
    auto load = dyn_cast_if_present<tile::ViewLoadOp>(source);
    return load && load.getView().getType().isPacked();
  });
}

bool tilegpu::meetsWiderFactor(Operation *dot, unsigned side) {
  auto getBits = [operands = DotOperands(dot)](unsigned each) {
    return tile::getElementBitWidth(operands.factors[each]->get().getType());
  };
  return getBits(side) < getBits(1 - side);
}

SmallVector<Operation *> tilegpu::findMatrixLoads(Value factor, Block *block) {
  SmallVector<Operation *> loads;
  SetVector<Value> sources;
  sources.insert(factor);
  for (unsigned i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || op->getBlock() != block)
      continue;
    if (isa<tile::LoadOp, tile::ViewLoadOp>(op) &&
        tile::getShape(sources[i].getType()).size() > 1)
      loads.push_back(op);
    sources.insert_range(op->getOperands());
  }
  return loads;
}

static bool servesAsScales(Value value) {
  SetVector<Value> values;
  values.insert(value);
  for (size_t i = 0; i < values.size(); ++i) {
    for (OpOperand &use : values[i].getUses()) {
      Operation *user = use.getOwner();
      auto decoding = dyn_cast<tile::ApplyScaleOp>(user);
      if (isa<tile::TransOp, tile::ReshapeOp, tile::SliceOp>(user) ||
          user->hasTrait<OpTrait::Elementwise>())
        values.insert_range(user->getResults());
      else if (!decoding || &use != &decoding.getScalesMutable())
        return false;
    }
  }
  return true;
}

bool tilegpu::loadsScales(Operation *load) {
  return tile::getShape(load->getResult(0).getType()).size() == 2 &&
         servesAsScales(load->getResult(0));
}

std::optional<unsigned> tilegpu::findSourceAxis(tile::ReshapeOp op,
                                                unsigned axis) {
  int64_t outer = llvm::product_of(op.getType().getShape().take_front(axis));
  for (auto [source, extent] :
       llvm::enumerate(tile::getShape(op.getSrc().getType()))) {
    if (outer == 1 && extent > 1)
      return source;
    outer /= extent;
  }
  return std::nullopt;
}

/// The axis of the operands of `op` from which `axis` of its result is computed
/// position by position, as far as they are equally long.
static std::optional<unsigned> findOperandAxis(Operation *op, unsigned axis) {
  if (auto reshape = dyn_cast<tile::ReshapeOp>(op))
    return findSourceAxis(reshape, axis);
  if (auto trans = dyn_cast<tile::TransOp>(op))
    return trans.getOrder()[axis];
  if (op->hasTrait<OpTrait::Elementwise>() ||
      isa<tile::ApplyScaleOp, tile::SliceOp, tile::BroadcastOp, tile::UnpackOp,
          tile::AddPtrOp, tile::LoadOp, SpanOp>(op))
    return axis;
  return std::nullopt;
}

int64_t tilegpu::getUsedExtent(Value factor, unsigned axis) {
  // What is computed from padding is padding, as is a gather that it indexes.
  int64_t extent = tile::getShape(factor.getType())[axis];
  SetVector<std::pair<Value, unsigned>> sources;
  sources.insert({factor, axis});
  for (unsigned i = 0; i < sources.size(); ++i) {
    auto [value, along] = sources[i];
    Operation *op = value.getDefiningOp();
    int64_t length = tile::getShape(value.getType())[along];
    if (auto load = dyn_cast_if_present<tile::ViewLoadOp>(op);
        load && load.getUsed() && length == extent &&
        load.getUsedAttr()[along] < extent)
      return load.getUsedAttr()[along];
    std::optional<unsigned> source =
        op ? findOperandAxis(op, along) : std::nullopt;
    if (!source)
      continue;
    for (Value operand : op->getOperands()) {
      // Between reshapes, the axis may be the high bits of a longer one.
      ArrayRef<int64_t> shape = tile::getShape(operand.getType());
      if (*source < shape.size() &&
          (isa<tile::ReshapeOp>(op) ? shape[*source] >= extent
                                    : shape[*source] == length))
        sources.insert({operand, *source});
    }
  }
  return extent;
}

IntegerAttr tilegpu::getUsedColumns(Operation *dot) {
  auto scaled = dyn_cast<tile::DotScaledOp>(dot);
  int32_t columns = scaled ? scaled.getUsedColumns()
                           : cast<tile::DotOp>(dot).getUsedColumns();
  return columns ? Builder(dot).getI32IntegerAttr(columns) : nullptr;
}

void tilegpu::setUsedColumns(Operation *dot, int64_t columns) {
  if (auto scaled = dyn_cast<tile::DotScaledOp>(dot))
    return scaled.setUsedColumns(columns);
  cast<tile::DotOp>(dot).setUsedColumns(columns);
}

SmallVector<int64_t> Window::getShape(Value matrix) const {
  SmallVector<int64_t> shape(tile::getShape(matrix.getType()));
  shape[axis] = extent;
  return shape;
}

namespace {
struct FactorCutter {
  Value cut(Value value, Window window) {
    auto key = std::pair(value, window.axis);
    if (Value known = done.lookup(key))
      return known;
    Value result =
        isa<TensorType>(value.getType()) ? cutAnew(value, window) : value;
    done[key] = result;
    return result;
  }

  Value cutAnew(Value value, Window window) {
    Operation *op = value.getDefiningOp();
    if (auto trans = dyn_cast_if_present<tile::TransOp>(op);
        trans && trans.getOrder()[0] == 1) {
      window.axis = 1 - window.axis;
      return transposeMatrix(builder, cut(trans.getSrc(), window));
    }
    if (!isDecoded(value) || op->getNumResults() != 1)
      return cutSource(value, window);

    // An operand that is shorter along the axis holds scales.
    int64_t extent = tile::getShape(value.getType())[window.axis];
    IRMapping operands;
    for (Value operand : op->getOperands()) {
      ArrayRef<int64_t> shape = tile::getShape(operand.getType());
      int64_t block = shape.empty() ? 1 : extent / shape[window.axis];
      int64_t blocks = std::max<int64_t>(window.extent / block, 1);
      operands.map(operand,
                   cut(operand, {window.axis, window.offset / block, blocks}));
    }
    Value result = builder.clone(*op, operands)->getResult(0);
    result.setType(tile::withShape(value.getType(), window.getShape(value)));
    return result;
  }

  OpBuilder &builder;
  function_ref<Value(Value, Window)> cutSource;
  DenseMap<std::pair<Value, unsigned>, Value> done = decltype(done)();
};
} // namespace

Value tilegpu::cutFactor(OpBuilder &builder, Value factor, Window window,
                         function_ref<Value(Value, Window)> cutSource) {
  return FactorCutter{builder, cutSource}.cut(factor, window);
}

Value tilegpu::takeWindow(OpBuilder &builder, Value matrix, Window window) {
  SmallVector<int64_t> offsets = {0, 0};
  offsets[window.axis] = window.offset;
  return builder.createOrFold<tile::SliceOp>(matrix.getLoc(), matrix, offsets,
                                             window.getShape(matrix));
}

Value tilegpu::sliceFactor(OpBuilder &builder, Value factor, Window window) {
  return cutFactor(builder, factor, window, [&](Value source, Window part) {
    return takeWindow(builder, source, part);
  });
}

Value tilegpu::createBoundsMask(OpBuilder &builder, Location loc, Value start,
                                Value extent, std::optional<unsigned> axis,
                                ArrayRef<int64_t> shape) {
  SmallVector<int64_t> line = {1, 1};
  if (axis)
    line[*axis] = shape[*axis];
  int64_t length = line[0] * line[1];
  Value indices = arith::AddIOp::create(
      builder, loc, tile::ArangeOp::create(builder, loc, 0, length),
      tile::SplatOp::create(builder, loc, start, length));
  // Unsigned, so that negative indices are outside too.
  Value inside = arith::CmpIOp::create(
      builder, loc, arith::CmpIPredicate::ult, indices,
      tile::SplatOp::create(builder, loc, extent, length));
  inside = tile::ReshapeOp::create(builder, loc, inside, line);
  return builder.createOrFold<tile::BroadcastOp>(loc, inside, shape);
}
