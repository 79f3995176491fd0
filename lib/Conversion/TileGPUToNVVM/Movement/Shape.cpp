//===- Shape.cpp - Making and rearranging tiles ---------------------------===//
//
// Layout assignment sees to it that a thread already has every element that it
// needs for these ops, so they only rename registers.
//
//===----------------------------------------------------------------------===//

#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using tilegpu::getLayout;

static Lowered lowerArange(Emitter &e, tile::ArangeOp op,
                           Operands<tile::ArangeOp>) {
  const LinearLayout &layout = *getLayout(op.getType());
  Value first =
      e.applyToThread(layout, [](uint32_t element) { return element; });
  // LLVM would hoist a rare branch's indices out of its loop, and `ptxas` then
  // compute them again on every trip, for want of registers.
  if (isa<scf::IfOp>(op->getParentOp()) && op->getParentOfType<scf::ForOp>() &&
      layout.getSize(Dim::Register) > 8 &&
      !first.getDefiningOp<LLVM::ConstantOp>())
    first = e.ptx("mov.b32 $0, $1;", e.getI32Type(), first,
                  /*hasEffects=*/true)[0];
  SmallVector<Value> values;
  for (uint32_t index : llvm::seq(layout.getSize(Dim::Register))) {
    Value step =
        e.i32(op.getStartAttr().getInt() + layout.apply(Dim::Register, index));
    values.push_back(
        LLVM::AddOp::create(e, first, step, LLVM::IntegerOverflowFlags::nsw));
  }
  return values;
}

static Lowered lowerSplat(Emitter &e, tile::SplatOp op,
                          Operands<tile::SplatOp> operands) {
  return Fragment(op.getSrc().getType(), operands.getSrc())
      .gather(getLayout(op.getType())->getSize(Dim::Register),
              [](unsigned) { return 0; })
      .lower(e, op.getType());
}

/// Gives the tile of `type` whose element `i` is element `map(i) | fixed` of
/// `source`, for a linear `map`.
static FailureOr<Fragment> rearrange(Operation *op, const Fragment &source,
                                     const LinearLayout &from,
                                     const LinearLayout &to,
                                     function_ref<uint32_t(uint32_t)> map,
                                     uint32_t fixed = 0) {
  LinearLayout needed = from;
  for (Dim dim : allDims)
    needed.setBases(dim, llvm::map_to_vector(to.getBases(dim), map));
  if (needed.getBases(Dim::Lane) != from.getBases(Dim::Lane) ||
      needed.getBases(Dim::Warp) != from.getBases(Dim::Warp))
    return op->emitOpError(
        "has layouts that would move elements between threads");
  return reorder(source, from, needed, fixed);
}

template <typename Op>
static Lowered lowerByMap(Emitter &e, Op op, ValueRange values,
                          function_ref<uint32_t(uint32_t)> map,
                          uint32_t fixed = 0) {
  Type from = op.getSrc().getType(), to = op->getResult(0).getType();
  FailureOr<Fragment> result = rearrange(
      op, Fragment(from, values), *getLayout(from), *getLayout(to), map, fixed);
  if (failed(result))
    return failure();
  return result->lower(e, to);
}

static Lowered lowerReshape(Emitter &e, tile::ReshapeOp op,
                            Operands<tile::ReshapeOp> operands) {
  return lowerByMap(e, op, operands.getSrc(),
                    [](uint32_t element) { return element; });
}

/// Serves slices and broadcasts, whose coordinates wrap around in the source.
template <typename Op>
static Lowered lowerWindow(Emitter &e, Op op, Operands<Op> operands) {
  const LinearLayout &from = *getLayout(op.getSrc().getType());
  const LinearLayout &to = *getLayout(op.getType());
  uint32_t origin = 0;
  if constexpr (std::is_same_v<Op, tile::SliceOp>)
    origin = from.getElement(op.getOffsets());
  return lowerByMap(
      e, op, operands.getSrc(),
      [&](uint32_t element) {
        return from.getElement(to.getCoordinates(element));
      },
      origin);
}

static Lowered lowerTrans(Emitter &e, tile::TransOp op,
                          Operands<tile::TransOp> operands) {
  const LinearLayout &from = *getLayout(op.getSrc().getType());
  const LinearLayout &to = *getLayout(op.getType());
  return lowerByMap(e, op, operands.getSrc(), [&](uint32_t element) {
    uint32_t source = 0;
    for (auto [axis, sourceAxis] : llvm::enumerate(op.getOrder()))
      source |= from.getElement(sourceAxis, to.getCoordinate(element, axis));
    return source;
  });
}

static Lowered lowerSplit(Emitter &e, tile::SplitOp op,
                          Operands<tile::SplitOp> operands) {
  Lowered halves;
  for (uint32_t side : {0, 1}) {
    Lowered half = lowerByMap(
        e, op, operands.getSrc(), [](uint32_t element) { return 2 * element; },
        side);
    if (half.isFailure)
      return half;
    halves.results.append(half.results);
  }
  return halves;
}

static LinearLayout getPairsLayout(const LinearLayout &halves) {
  return makePairsLayout(halves, {2 * int64_t{halves.getNumElements()}});
}

static Lowered lowerFromPairs(Emitter &e, Operation *op,
                              const Fragment &pairs) {
  Type type = op->getResult(0).getType();
  FailureOr<Fragment> result = rearrange(
      op, pairs, getPairsLayout(*getLayout(op->getOperand(0).getType())),
      *getLayout(type), [](uint32_t element) { return element; });
  if (failed(result))
    return failure();
  return result->lower(e, type);
}

static Lowered lowerJoin(Emitter &e, tile::JoinOp op,
                         Operands<tile::JoinOp> operands) {
  Fragment both(op.getLhs().getType(), operands.getLhs());
  unsigned size = both.size();
  both.append(Fragment(op.getRhs().getType(), operands.getRhs()));
  return lowerFromPairs(e, op, both.gather(2 * size, [&](unsigned index) {
    return index % 2 * size + index / 2;
  }));
}

static Lowered lowerUnpack(Emitter &e, tile::UnpackOp op,
                           Operands<tile::UnpackOp> operands) {
  unsigned size = getLayout(op.getSrc().getType())->getSize(Dim::Register);
  return lowerFromPairs(
      e, op, Fragment::fromWords(e, op.getType(), 2 * size, operands.getSrc()));
}

static Lowered lowerPack(Emitter &e, tile::PackOp op,
                         Operands<tile::PackOp> operands) {
  Type from = op.getSrc().getType();
  FailureOr<Fragment> pairs =
      rearrange(op, Fragment(from, operands.getSrc()), *getLayout(from),
                getPairsLayout(*getLayout(op.getType())),
                [](uint32_t element) { return element; });
  if (failed(pairs))
    return failure();
  return pairs->getWords(e);
}

void lowering::populateShapePatterns(Patterns &patterns) {
  patterns.add(lowerArange, lowerSplat, lowerReshape,
               lowerWindow<tile::BroadcastOp>, lowerWindow<tile::SliceOp>,
               lowerTrans, lowerSplit, lowerJoin, lowerUnpack, lowerPack);
}
