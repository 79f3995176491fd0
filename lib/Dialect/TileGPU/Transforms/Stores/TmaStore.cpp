//===- TmaStore.cpp - A view store as TMA copies --------------------------===//
//
// Threads drop each element that lies outside the view. TMA drops a box that
// starts in front of the view whole, and writes the last 16 bytes of a row
// whole.
//
// Requires: offsets are multiples of the box, so that no box lies across the
// start of the view or of the padding, and rows are multiples of 16 bytes.
//
//===----------------------------------------------------------------------===//

#include "TmaStore.h"

#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Analysis/Dependencies.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Two slots of this size fit beside the factors of most kernels.
static constexpr int64_t pieceBytes = 16384;

/// The axis of `tile` along which the columns of an accumulator run, if it is
/// computed from one. Each thread has its share of any run of those columns.
static std::optional<unsigned> findAccumulatorColumns(Value tile) {
  SetVector<std::pair<Value, unsigned>> sources;
  sources.insert({tile, 1});
  for (size_t i = 0; i < sources.size(); ++i) {
    auto [value, axis] = sources[i];
    Operation *op = value.getDefiningOp();
    if (isa_and_present<ProductWaitOpInterface, LoadTensorOp>(op))
      return axis;
    if (auto trans = dyn_cast_if_present<tile::TransOp>(op)) {
      sources.insert({trans.getSrc(), trans.getOrder()[axis]});
    } else if (getDefiningBranch(value)) {
      for (OpOperand *incoming : getIncomingOperands(value))
        sources.insert({incoming->get(), axis});
    } else if (op && op->hasTrait<OpTrait::Elementwise>()) {
      for (Value operand : op->getOperands())
        sources.insert({operand, axis});
    }
  }
  return std::nullopt;
}

/// If `offset` is that of a piece of an epilogue, from `first`: how far the
/// pieces of `extent` reach.
static std::optional<int64_t> getReachOfPieces(Operation *store, Value offset,
                                               Value first, int64_t extent) {
  auto loop = store->getParentOfType<scf::ForOp>();
  auto sum = offset.getDefiningOp<arith::AddIOp>();
  APInt pieces;
  if (!loop || getTrips(loop) != Trips::Pieces || !sum ||
      sum.getLhs() != first ||
      !llvm::is_contained(findSources(sum.getRhs()), loop.getInductionVar()) ||
      !matchPattern(loop.getUpperBound(), m_ConstantInt(&pieces)))
    return std::nullopt;
  return pieces.getSExtValue() * extent;
}

/// The store of a padded tile ends its view at `min(whole - used, offset) +
/// used`. If that is so along `axis`, gives the view its whole extent back.
static std::optional<int64_t> widenView(tile::ViewStoreOp store,
                                        unsigned axis) {
  auto view = store.getView().getDefiningOp<tile::MakeViewOp>();
  if (!view)
    return std::nullopt;
  SmallVector<Value> extents = view.getShape();
  Value &extent = MutableArrayRef(extents).take_back(2)[axis];
  auto end = extent.getDefiningOp<arith::AddIOp>();
  auto start = end ? end.getLhs().getDefiningOp<arith::MinSIOp>() : nullptr;
  auto latest = start ? start.getLhs().getDefiningOp<arith::SubIOp>() : nullptr;
  APInt used;
  if (!latest || latest.getRhs() != end.getRhs() ||
      !matchPattern(end.getRhs(), m_ConstantInt(&used)) ||
      !used.isStrictlyPositive())
    return std::nullopt;
  if (Value offset = store.getOffsets().take_back(2)[axis];
      offset != start.getRhs()) {
    std::optional<int64_t> reach =
        getReachOfPieces(store, offset, start.getRhs(),
                         store.getValue().getType().getDimSize(axis));
    if (!reach || *reach > used.getSExtValue())
      return std::nullopt;
  }
  extent = latest.getLhs();
  OpBuilder builder(store);
  store.getViewMutable().set(
      tile::MakeViewOp::create(builder, view.getLoc(), view.getBase(), extents,
                               view.getStrides(), view.getType().getLayout()));
  return used.getSExtValue();
}

llvm::Expected<TmaStore> TmaStore::plan(tile::ViewStoreOp store,
                                        AxisAnalysis &axes) {
  RankedTensorType type = store.getValue().getType();
  // Threads may yet make the store, and they need the narrow view.
  Value narrow = store.getView();
  SmallVector<int64_t> used(type.getShape());
  for (unsigned axis = 0; type.getRank() == 2 && axis < 2; ++axis)
    used[axis] =
        std::min(used[axis], widenView(store, axis).value_or(INT64_MAX));
  llvm::Expected<MappedView> view = MappedView::get(store, type, axes);
  store.getViewMutable().set(narrow);
  if (!view)
    return view.takeError();
  if (view->isBlocked())
    return llvm::createStringError("it holds blocked scales");
  // The loads' maps may already fill the kernel's parameters.
  if (view->isPicked())
    return llvm::createStringError("its view is picked at run time");
  unsigned inner = view->getInnerAxis(), outer = 1 - inner;
  unsigned bits = tile::getElementBitWidth(type);
  if (bits < 8 && (bits != 4 || inner != 1))
    return llvm::createStringError("its elements do not fill bytes");
  int64_t unit = tmaUnitBits / bits;
  if (type.getDimSize(inner) < unit || type.getDimSize(outer) < patternRows)
    return llvm::createStringError("it has fewer than 8 rows of 16 bytes");
  if (axes.getDivisibility(view->getShape().take_back(2)[inner]) % unit)
    return llvm::createStringError(
        "the rows of its view are not known to be multiples of 16 bytes");

  SmallVector<int64_t> piece(type.getShape()), least = view->getBoxShape(piece);
  least[outer] = patternRows;
  unsigned cut = findAccumulatorColumns(store.getValue()).value_or(outer);
  while (piece[cut] > least[cut] &&
         llvm::product_of(piece) * bits / 8 > pieceBytes)
    piece[cut] /= 2;

  TmaStore plan(store, *view);
  plan.pieceType = BufferType::get(type.getElementType(),
                                   makeSwizzledLayout(piece, inner, bits));
  plan.box = view->getBoxShape(piece);
  plan.used = used;
  for (auto [axis, offset] : llvm::enumerate(store.getOffsets().take_back(2))) {
    plan.box[axis] = std::gcd(plan.box[axis], axes.getDivisibility(offset));
    if (plan.box[axis] < least[axis])
      return llvm::createStringError("its offset along axis " + Twine(axis) +
                                     " is not known to be a multiple of " +
                                     Twine(least[axis]));
    plan.box[axis] = std::gcd(plan.box[axis], used[axis]);
    if (plan.box[axis] < least[axis])
      return llvm::createStringError("its padding starts within a box");
  }
  return plan;
}

void TmaStore::drain(OpBuilder &builder, RingOp ring, Value map,
                     ArrayRef<int64_t> corner, bool isOrdered) {
  Location loc = store.getLoc();
  auto wait = RingWaitOp::create(builder, loc, ring, Agent::Tma);
  for (SmallVector<int64_t> place :
       StaticTileOffsetRange(pieceType.getShape(), box)) {
    if (corner[0] + place[0] >= used[0] || corner[1] + place[1] >= used[1])
      continue;
    SmallVector<Value> start = store.getOffsets();
    for (auto [axis, offset] :
         llvm::enumerate(MutableArrayRef(start).take_back(2)))
      offset = builder.createOrFold<arith::AddIOp>(
          loc, offset, createI32(builder, loc, corner[axis] + place[axis]));
    SmallVector<Value> coordinates = view.getCoordinates(builder, start);
    TmaStoreOp::create(builder, loc, map, coordinates,
                       sliceBuffer(builder, wait.getBuffers()[0], place, box),
                       wait.getSlot(), std::exchange(isOrdered, false));
  }
  RingReleaseOp::create(builder, loc, ring, wait.getSlot(), Agent::Tma);
}

void TmaStore::apply(bool isOrdered) {
  Location loc = store.getLoc();
  RingOp ring = declareRing(store, pieceType, getLabel(store.getView()));
  OpBuilder builder(store);
  Value map = view.createMap(builder, box);
  ArrayRef<int64_t> shape = pieceType.getShape();
  for (SmallVector<int64_t> corner :
       StaticTileOffsetRange(store.getValue().getType().getShape(), shape)) {
    if (corner[0] >= used[0] || corner[1] >= used[1])
      continue;
    Value piece = builder.createOrFold<tile::SliceOp>(loc, store.getValue(),
                                                      corner, shape);
    auto acquire = RingAcquireOp::create(builder, loc, ring, Agent::Threads);
    StoreSharedOp::create(builder, loc, piece, acquire.getBuffers()[0]);
    RingCommitOp::create(builder, loc, ring, acquire.getSlot(), Agent::Threads);
    drain(builder, ring, map, corner, std::exchange(isOrdered, false));
  }
  store.erase();
}
