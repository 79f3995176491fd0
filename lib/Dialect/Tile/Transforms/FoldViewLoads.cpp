//===- FoldViewLoads.cpp - Load a tile as what it is used as --------------===//
//
// Kernels written for Triton load FP4 values and their scales as bytes, and
// then reinterpret and rearrange them. Folded into the view, those steps cost
// nothing, and the tile can go straight from memory to a tensor core.
//
// Requires: the load has no other use, and extents that grow still fit in 32
// bits. The launcher checks that.
//
//===----------------------------------------------------------------------===//

#include "BlockedScales.h"
#include "IndexAnalysis.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

namespace quartile::tile {
#define GEN_PASS_DEF_FOLDVIEWLOADSPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

namespace {
/// A view load and its view, taken apart to be changed and made again.
struct Access {
  Access(ViewLoadOp load, MakeViewOp view)
      : base(view.getBase()), extents(view.getShape()),
        strides(view.getStrides()), offsets(load.getOffsets()),
        layout(view.getType().getLayout()) {}

  /// Replaces `user` by a load with the type of its result.
  ViewLoadOp replace(Operation *user, ViewLoadOp load, RewriterBase &rewriter) {
    ImplicitLocOpBuilder b(load.getLoc(), rewriter);
    Type type = user->getResult(0).getType();
    auto pointer = PointerType::get(getElementTypeOrSelf(type));
    if (base.getType() != pointer)
      base = IntToPtrOp::create(b, pointer,
                                PtrToIntOp::create(b, b.getI64Type(), base));
    Value view = MakeViewOp::create(b, base, extents, strides, layout);
    auto folded = ViewLoadOp::create(b, view, offsets, getShape(type),
                                     load.getFillAttr(), load.getConfined());
    folded.setEvictAttr(load.getEvictAttr());
    rewriter.replaceOp(user, folded);
    return folded;
  }

  Value base;
  SmallVector<Value> extents;
  SmallVector<Value> strides;
  SmallVector<Value> offsets;
  ViewLayout layout;
};
} // namespace

static Value scale(RewriterBase &rewriter, Value value, int64_t factor) {
  Location loc = value.getLoc();
  return rewriter.createOrFold<arith::MulIOp>(
      loc, value,
      arith::ConstantIntOp::create(rewriter, loc, value.getType(), factor));
}

/// An offset far outside the view must not wrap around into it.
static Value scaleOffset(RewriterBase &rewriter, Value offset, int64_t factor) {
  ImplicitLocOpBuilder b(offset.getLoc(), rewriter);
  return scale(rewriter,
               clamp(b, offset, -kMaxExtent / factor, kMaxExtent / factor),
               factor);
}

/// Requires that `extent` times `factor` is still an extent.
static bool requireScalable(LaunchValues &launch, Value extent,
                            int64_t factor) {
  return launch.requireAtMost(launch.getBounds(extent).upper,
                              kMaxExtent / factor);
}

static bool requireEqual(LaunchValues &launch, Value value, int64_t constant) {
  return launch.isLaunchValue(value) &&
         launch.requireEqual(launch.getBounds(value).lower, constant);
}

static Operation *foldUnpack(UnpackOp unpack, ViewLoadOp load, Access &access,
                             RewriterBase &rewriter) {
  LaunchValues launch(load);
  if (access.layout != ViewLayout::Strided || load.getFill() ||
      !matchPattern(access.strides.back(), m_One()) ||
      !requireScalable(launch, access.extents.back(), 2) ||
      failed(launch.commit()))
    return nullptr;
  for (Value &stride : MutableArrayRef(access.strides).drop_back())
    stride = scale(rewriter, stride, 2);
  access.extents.back() = scale(rewriter, access.extents.back(), 2);
  access.offsets.back() = scaleOffset(rewriter, access.offsets.back(), 2);
  return unpack;
}

static Operation *foldAtoms(UnscrambledAtoms atoms, ViewLoadOp load,
                            Access &access, RewriterBase &rewriter) {
  // The last axes must cover one whole atom, which lies in one piece.
  LaunchValues launch(load);
  ArrayRef<int64_t> shape = load.getType().getShape();
  int64_t covered = 1;
  for (; covered < kAtomSize; shape = shape.drop_back()) {
    if (!matchPattern(access.offsets.pop_back_val(), m_Zero()) ||
        !requireEqual(launch, access.extents.pop_back_val(), shape.back()) ||
        !requireEqual(launch, access.strides.pop_back_val(), covered))
      return nullptr;
    covered *= shape.back();
  }
  size_t rank = access.offsets.size();
  if (covered != kAtomSize || access.layout != ViewLayout::Strided ||
      shape.size() < 2 ||
      !shape.take_back(2).equals({atoms.down, atoms.across}) ||
      !requireScalable(launch, access.extents[rank - 2], kAtomRows) ||
      !requireScalable(launch, access.extents[rank - 1], kAtomColumns) ||
      failed(launch.commit()))
    return nullptr;
  for (auto [axis, factor] :
       {std::pair(rank - 2, kAtomRows), {rank - 1, kAtomColumns}}) {
    access.extents[axis] = scale(rewriter, access.extents[axis], factor);
    access.offsets[axis] = scaleOffset(rewriter, access.offsets[axis], factor);
  }
  access.layout = ViewLayout::Blocked;
  emitRemark(load.getLoc())
      << "these scales are loaded in the tensor cores' blocked layout";
  return atoms.matrix;
}

/// The op that `load` can stand for, if `access` is changed to suit.
static Operation *absorbUser(ViewLoadOp load, Access &access,
                             RewriterBase &rewriter) {
  if (std::optional<UnscrambledAtoms> atoms = matchUnscrambling(load))
    return foldAtoms(*atoms, load, access, rewriter);
  Operation *user = *load->user_begin();
  if (auto unpack = dyn_cast<UnpackOp>(user))
    return foldUnpack(unpack, load, access, rewriter);
  if (isa<arith::BitcastOp>(user) && !load.getFill())
    return user;
  // A leading axis of one is the same as a batch.
  auto reshape = dyn_cast<ReshapeOp>(user);
  if (!reshape)
    return nullptr;
  ArrayRef<int64_t> shape = reshape.getType().getShape();
  return load.getType().getShape().take_back(shape.size()) == shape ? user
                                                                    : nullptr;
}

/// `bitcast(trans(x))` becomes `trans(bitcast(x))`, to bring it next to a load.
static void hoistBitcast(ViewLoadOp load, RewriterBase &rewriter) {
  auto trans = dyn_cast<TransOp>(*load->user_begin());
  if (!trans || !trans->hasOneUse() ||
      !isa<arith::BitcastOp>(*trans->user_begin()))
    return;
  Operation *bitcast = *trans->user_begin();
  Type type = withElementType(load.getType(),
                              getElementTypeOrSelf(bitcast->getResult(0)));
  rewriter.setInsertionPoint(trans);
  Value cast =
      arith::BitcastOp::create(rewriter, bitcast->getLoc(), type, load);
  rewriter.replaceOp(bitcast, TransOp::create(rewriter, trans.getLoc(), cast,
                                              trans.getOrder()));
  rewriter.eraseOp(trans);
}

static void foldUsers(ViewLoadOp load) {
  IRRewriter rewriter(load.getContext());
  while (load->hasOneUse() && load.getView().getDefiningOp<MakeViewOp>()) {
    hoistBitcast(load, rewriter);
    rewriter.setInsertionPoint(load);
    Access access(load, load.getView().getDefiningOp<MakeViewOp>());
    Operation *user = absorbUser(load, access, rewriter);
    if (!user)
      return;
    load = access.replace(user, load, rewriter);
  }
}

namespace {
struct FoldViewLoads : tile::impl::FoldViewLoadsPassBase<FoldViewLoads> {
  void runOnOperation() override {
    SmallVector<ViewLoadOp> loads;
    getOperation().walk([&](ViewLoadOp load) { loads.push_back(load); });
    llvm::for_each(loads, foldUsers);
  }
};
} // namespace
