//===- RaiseLoads.cpp - Turn affine pointer tiles into view loads ---------===//
//
// TMA needs a box of an array that the host can describe. This pass writes the
// address of a dot's operand as a polynomial and sorts its terms:
//
//  - those in the element's position give the strides;
//  - those that vary by program or trip give the offsets. A masked axis takes
//    the offset that its mask compares. What fits no axis of the tile, such as
//    a batch, gets a leading axis of its own;
//  - the rest moves the base.
//
// A view reads nothing before its start or past its extents, though the
// pointers would. So wherever the mask does not say so itself, launch
// conditions establish that offsets are not negative, and the extent is the
// furthest that any program reaches. Neither that nor a mask's bound says where
// the array ends, so the load is confined.
//
// Requires: offsets fit in 32 bits, and the mask's comparisons do not wrap. The
// launcher checks both. An offset that it cannot bound is clamped instead.
//
//===----------------------------------------------------------------------===//

#include "BlockedScales.h"
#include "Dots.h"
#include "IndexAnalysis.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/IR/Matchers.h"

namespace quartile::tile {
#define GEN_PASS_DEF_RAISELOADSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;
using Kind = IndexAnalysis::Kind;

namespace {
struct Axis {
  int64_t size = 1;
  Position bits;
  Polynomial stride;
  Polynomial offset;
  /// What the mask gives: the first position beyond the array, and whether
  /// positions before it are masked too.
  std::optional<Polynomial> limit;
  bool masksNegative = false;
  /// Whether the offset may still take terms of the address.
  bool isFree = true;
  /// Whether the launcher checks that the offset fits in 32 bits.
  bool isChecked = false;
  Value extent;
};

/// The attempt to raise one load.
class Raiser {
public:
  explicit Raiser(LoadOp load) : load(load), launch(load), analysis(launch) {}

  void run();

private:
  LogicalResult refuse(StringRef why) {
    reason = why;
    return failure();
  }
  Polynomial getVarying(const Polynomial &p) {
    return analysis.getTermsWith(p, {Kind::Trip, Kind::Varying});
  }
  bool isFixed(const Polynomial &p) {
    return analysis.getTermsWith(
               p, {Kind::Bit, Kind::Base, Kind::Trip, Kind::Varying}) == 0;
  }

  LogicalResult analyze();
  LogicalResult chooseAxes();
  LogicalResult findStrides();
  Polynomial findOffset(const Polynomial &shift);
  LogicalResult applyBound(const Polynomial &slack);
  LogicalResult distributeOffsets();
  LogicalResult findExtent(Axis &axis);
  Value emitOffset(ImplicitLocOpBuilder &b, const Axis &axis);
  void rewrite();

  LoadOp load;
  LaunchValues launch;
  IndexAnalysis analysis;
  Position position;
  SmallVector<Axis, 3> axes;
  SmallVector<Axis, 3> batches;
  bool loadsAtoms = false;
  /// The terms of the address that nothing accounts for yet.
  Polynomial rest;
  TypedAttr fill;
  StringRef reason;
};
} // namespace

static Polynomial getIndex(const Axis &axis) {
  Polynomial index;
  for (auto [power, bit] : llvm::enumerate(axis.bits))
    index = index + Polynomial({bit}, int64_t(1) << power);
  return index;
}

LogicalResult Raiser::chooseAxes() {
  SmallVector<int64_t> shape(getShape(load.getType()));
  llvm::erase(shape, 1);
  if (std::optional<UnscrambledAtoms> atoms = matchUnscrambling(load)) {
    shape = {atoms->down, atoms->across, kAtomSize};
    loadsAtoms = true;
  } else if (shape.size() != 2) {
    return refuse("the tile is not a matrix");
  }
  axes.resize(shape.size());
  for (auto [axis, size] : llvm::reverse(llvm::zip(axes, shape))) {
    axis.size = size;
    axis.bits = analysis.createPosition(size);
    position.append(axis.bits);
  }
  axes.back().isFree = !loadsAtoms;
  return success();
}

LogicalResult Raiser::findStrides() {
  for (Axis &axis : axes) {
    axis.stride = axis.bits.empty() ? kAtomSize
                                    : rest.getCoefficientOf(axis.bits.front());
    if (loadsAtoms && &axis == &axes.back())
      axis.stride = 1;
    if (!isFixed(axis.stride))
      return refuse("its strides are not the same in every program and trip");
    rest = rest - getIndex(axis) * axis.stride;
  }
  // Strides within an atom are often arguments. Only one value makes sense.
  for (SymbolId bit : position) {
    Polynomial excess = rest.getCoefficientOf(bit);
    if (excess != 0 &&
        !(loadsAtoms && isFixed(excess) &&
          launch.requireEqual(analysis.getBounds(excess).lower, 0)))
      return refuse("its addresses are not evenly spaced along each axis");
    rest = rest - excess * Polynomial({bit}, 1);
  }
  if (llvm::none_of(axes, [](const Axis &axis) { return axis.stride == 1; }))
    return refuse("neither axis has a stride of 1");
  return success();
}

/// The part of `shift` that is the tile's position, and not its limit. One that
/// counts down needs its start too, or it would be negative.
Polynomial Raiser::findOffset(const Polynomial &shift) {
  Polynomial offset = getVarying(shift), fixed = shift - offset;
  if (llvm::none_of(offset.getTerms(),
                    [](const auto &term) { return term.second < 0; }))
    return offset;
  for (const auto &[monomial, coefficient] : fixed.getTerms())
    if (coefficient > 0 || monomial.empty())
      offset = offset + Polynomial(monomial, coefficient);
  return offset;
}

/// Takes in one condition `slack >= 0` of the mask.
LogicalResult Raiser::applyBound(const Polynomial &slack) {
  Polynomial index = analysis.getTermsWith(slack, Kind::Bit);
  for (Axis &axis : MutableArrayRef(axes).take_front(2)) {
    bool isLower = index == getIndex(axis);
    if (axis.bits.empty() || (!isLower && index != getIndex(axis) * -1))
      continue;
    // The condition is `index + shift >= 0`, or else `index + shift < 0`.
    Polynomial shift = isLower ? slack - index : index - slack - 1;
    if (axis.isFree)
      axis.offset = findOffset(shift);
    axis.isFree = false;
    if (!isFixed(shift - axis.offset) ||
        (isLower ? axis.masksNegative : axis.limit.has_value()))
      return refuse("its mask bounds one axis in two ways");
    if (!isLower) {
      axis.limit = axis.offset - shift;
      return success();
    }
    if (axis.limit)
      axis.limit = *axis.limit + shift - axis.offset;
    axis.offset = shift;
    axis.masksNegative = true;
    return success();
  }
  return refuse("its mask is not a bound on one axis");
}

/// The coarsest free axis along which `coefficient * unit` is a whole number of
/// steps, and that number.
static std::pair<Axis *, int64_t> findAxisFor(MutableArrayRef<Axis> axes,
                                              const Monomial &unit,
                                              int64_t coefficient) {
  Axis *chosen = nullptr;
  int64_t step = 0;
  for (Axis &axis : axes) {
    const auto &terms = axis.stride.getTerms();
    auto match = terms.find(unit);
    if (axis.isFree && terms.size() == 1 && match != terms.end() &&
        match->second > step && coefficient % match->second == 0) {
      chosen = &axis;
      step = match->second;
    }
  }
  return {chosen, chosen ? coefficient / step : 0};
}

LogicalResult Raiser::distributeOffsets() {
  for (const Axis &axis : axes)
    rest = rest - axis.offset * axis.stride;
  Polynomial varying = getVarying(rest);
  rest = rest - varying;
  for (auto &[counter, stride] : analysis.groupByCounter(varying)) {
    Polynomial unplaced;
    for (const auto &[unit, coefficient] : stride.getTerms()) {
      auto [axis, steps] = findAxisFor(axes, unit, coefficient);
      if (axis)
        axis->offset = axis->offset + counter * steps;
      else
        unplaced = unplaced + Polynomial(unit, coefficient);
    }
    if (unplaced != 0)
      batches.push_back({.stride = unplaced, .offset = counter});
  }
  if (!rest.isKnown() || batches.size() + axes.size() > kMaxViewRank)
    return refuse("its address has too many independent terms");
  return success();
}

LogicalResult Raiser::findExtent(Axis &axis) {
  Bounds offset = analysis.getBounds(axis.offset);
  if (!axis.masksNegative && !launch.requireAtLeast(offset.lower, 0))
    return refuse(
        "an offset may be negative: it depends on memory, counts down, or "
        "changes irregularly in a loop");

  Value reach =
      launch.apply<arith::AddIOp>(offset.upper, launch.getConstant(axis.size));
  Value limit = axis.limit ? analysis.getBounds(*axis.limit).upper : Value();
  axis.isChecked = offset.lower && reach;
  // Without a reach, the limit must mask whatever clamping moves. Without
  // either, only an array too large for 32-bit arithmetic has such offsets.
  bool fits = launch.requireWithin(
      {axis.masksNegative ? offset.lower : Value(), reach ? reach : limit},
      kMaxExtent);
  if (!fits || (!reach && !limit &&
                (analysis.hasSeenWideIntegers() || axis.masksNegative)))
    return refuse("an offset may exceed 32 bits");

  ImplicitLocOpBuilder &b = launch.getBuilder();
  Value extent = reach ? reach : launch.getConstant(kMaxExtent);
  if (limit)
    extent = clamp(b, limit, 0, kMaxExtent);
  axis.extent = b.createOrFold<arith::TruncIOp>(b.getI32Type(), extent);
  return success();
}

LogicalResult Raiser::analyze() {
  if (hasEffect<MemoryEffects::Write>(load))
    return refuse("it is volatile");
  if (Value other = load.getOther()) {
    SplatElementsAttr constant;
    if (!matchPattern(other, m_Constant(&constant)))
      return refuse("`other` is not a constant");
    if (!matchPattern(other, m_Zero()) &&
        !matchPattern(other, m_PosZeroFloat()))
      fill = constant.getSplatValue<TypedAttr>();
  }
  if (failed(chooseAxes()))
    return failure();

  rest = analysis.evaluate(load.getPtr(), position);
  if (!rest.isKnown()) {
    if (isa_and_present<LoadOp, ViewLoadOp, IntToPtrOp>(analysis.getObstacle()))
      return refuse("its addresses come from memory");
    return refuse(
        "its addresses are not affine in the position and the loop counters");
  }
  if (failed(findStrides()))
    return failure();

  SmallVector<Polynomial> slacks;
  if (load.getMask() &&
      failed(analysis.evaluateMask(load.getMask(), position, slacks)))
    return refuse("its mask is not a conjunction of affine bounds");
  for (const Polynomial &slack : slacks)
    if (failed(applyBound(slack)))
      return failure();
  if (!analysis.requireExactComparisons())
    return refuse("the arithmetic of its mask may overflow");
  if (failed(distributeOffsets()))
    return failure();
  for (Axis &axis : llvm::concat<Axis>(batches, axes))
    if (failed(findExtent(axis)))
      return failure();

  for (const Polynomial &assumption : analysis.getAssumptions())
    if (launch.isFallbackVariant() ||
        !launch.requireAtLeast(analysis.getBounds(assumption).lower, 0))
      return refuse(
          "its offsets wrap around or are clamped; a mask would avoid that");
  if (launch.isFallbackVariant())
    return refuse(
        "the extents, strides or grid of this launch do not suit TMA");
  return launch.commit();
}

Value Raiser::emitOffset(ImplicitLocOpBuilder &b, const Axis &axis) {
  if (axis.isChecked)
    return analysis.emit(b, axis.offset, b.getI32Type());
  Value exact = analysis.emit(b, axis.offset, b.getI64Type());
  return b.createOrFold<arith::TruncIOp>(
      b.getI32Type(), clamp(b, exact, -kMaxExtent, kMaxExtent));
}

void Raiser::rewrite() {
  // The contiguous axis goes last, where later folds and TMA look for it.
  bool transposes = axes.back().stride != 1;
  if (transposes)
    std::swap(axes[0], axes[1]);

  ImplicitLocOpBuilder &top = launch.getBuilder();
  ImplicitLocOpBuilder b(load.getLoc(), load);
  SmallVector<Value> extents;
  SmallVector<Value> strides;
  SmallVector<Value> offsets;
  for (const Axis &axis : llvm::concat<Axis>(batches, axes)) {
    extents.push_back(axis.extent);
    strides.push_back(analysis.emit(top, axis.stride, b.getI64Type()));
    offsets.push_back(emitOffset(b, axis));
  }
  Value start = analysis.emitPointer(rest);
  Value view = MakeViewOp::create(top, start, extents, strides);

  // Reports on memory name a buffer after the argument that it holds.
  Value base = start;
  if (auto moved = start.getDefiningOp<AddPtrOp>())
    base = moved.getPtr();
  if (auto name = dyn_cast<NameLoc>(base.getLoc()))
    b.setLoc(NameLoc::get(name.getName(), load.getLoc()));
  auto shape =
      llvm::map_to_vector(axes, [](const Axis &axis) { return axis.size; });
  Value tile =
      ViewLoadOp::create(b, view, offsets, shape, fill, /*confined=*/true);
  if (load.getEvict() != EvictionPolicy::Normal)
    tile.getDefiningOp<ViewLoadOp>().setEvictAttr(load.getEvictAttr());
  if (transposes)
    tile = TransOp::create(b, tile, ArrayRef<int32_t>{1, 0});
  load.replaceAllUsesWith(
      b.createOrFold<ReshapeOp>(tile, getShape(load.getType())));
  load.erase();
}

void Raiser::run() {
  if (failed(analyze())) {
    emitRemark(load.getLoc()) << "this load cannot use TMA: " << reason;
    return;
  }
  emitRemark(load.getLoc())
      << "this load is affine, and becomes a tile of a view";
  rewrite();
}

namespace {
struct RaiseLoads : tile::impl::RaiseLoadsPassBase<RaiseLoads> {
  void runOnOperation() override {
    getOperation().walk([](LoadOp load) {
      if (feedsDot(load))
        Raiser(load).run();
    });
  }
};
} // namespace
