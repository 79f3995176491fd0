//===- PairDots.cpp - Half a right factor in each CTA ---------------------===//
//
// Expects: dots have their final shapes.
// Ensures: in a pair, the right factor of each dot is a `tilegpu.join_pair`. If
// one cannot be halved, the CTAs stop being a pair and multiply on their own.
//
//===----------------------------------------------------------------------===//

#include "Cutting/CutRules.h"
#include "Cutting/TileCut.h"
#include "Support/Factors.h"
#include "Support/Preconditions.h"
#include "Support/Rewriting.h"
#include "quartile/Cost/DotRules.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_PAIRDOTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Whether `matrix` is a load that TMA may read beyond, or is made of one by
/// transposes and by slices that keep all of `axis`.
static bool isFreeLoad(Value matrix, unsigned axis) {
  if (auto trans = matrix.getDefiningOp<tile::TransOp>())
    return isFreeLoad(trans.getSrc(), trans.getOrder()[axis]);
  if (auto slice = matrix.getDefiningOp<tile::SliceOp>())
    return slice.getType().getDimSize(axis) ==
               slice.getSrc().getType().getDimSize(axis) &&
           isFreeLoad(slice.getSrc(), axis);
  auto load = matrix.getDefiningOp<tile::ViewLoadOp>();
  return load && !load.getConfined();
}

/// The columns of `dot` that a pair should compute, if it can leave any out.
static std::optional<int64_t> findUsedColumns(Operation *dot,
                                              const Target &target) {
  Value rhs = DotOperands(dot).factors[1]->get();
  int64_t used =
      llvm::alignTo(getUsedExtent(rhs, 1),
                    cost::getLeastSides(target.mma, /*isPair=*/true)[1]);
  if (used < tile::getShape(rhs.getType())[1] && isFreeLoad(rhs, 1))
    return used;
  return std::nullopt;
}

namespace {
/// The halves of the used columns lie closer than those of the padded factor.
struct NarrowHalves {
  Value get(Value matrix, unsigned axis, int64_t used);

  Value half;
  DenseMap<std::pair<Value, unsigned>, Value> known = decltype(known)();
};
} // namespace

Value NarrowHalves::get(Value matrix, unsigned axis, int64_t used) {
  if (Value own = known.lookup({matrix, axis}))
    return own;
  Operation *op = matrix.getDefiningOp(), *copy = op->clone();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto load = dyn_cast<tile::ViewLoadOp>(copy)) {
    OpOperand &offset =
        load.getOffsetsMutable()[load.getOffsets().size() - 2 + axis];
    offset.set(arith::AddIOp::create(
        b, offset.get(),
        arith::MulIOp::create(b, half, createI32(b, b.getLoc(), used / 2))));
    SmallVector<int64_t> extents(load.getUsedAttr().asArrayRef());
    extents[axis] = used / 2;
    load.setUsed(ArrayRef(extents));
  } else {
    auto trans = dyn_cast<tile::TransOp>(op);
    copy->setOperand(
        0, get(op->getOperand(0), trans ? trans.getOrder()[axis] : axis, used));
  }
  Value own = b.insert(copy)->getResult(0);
  own.setType(divideType(matrix.getType(), axis, 2));
  return known[{matrix, axis}] = own;
}

namespace {
struct PairDotsPass : tilegpu::impl::PairDotsPassBase<PairDotsPass> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = getTarget(kernel);
    if (!target || failed(checkSequential(kernel)))
      return signalPassFailure();
    ClusterAttr cluster = getCluster(kernel);
    if (!cluster.getPair())
      return;

    auto factors = llvm::map_to_vector(findDots(kernel), [](Operation *dot) {
      return DotOperands(dot).factors[1];
    });
    TileCut cut(2);
    cut.needFor(factors, /*axis=*/1);
    if (!cut.getObstacle().empty() || !cut.getWrites().empty()) {
      emitRemark(kernel.getLoc(), "each CTA multiplies on its own, as the "
                                  "right factor is needed whole");
      kernel->setAttr(clusterAttrName,
                      ClusterAttr::get(&getContext(), cluster.getParts(),
                                       cluster.getSplits(), /*pair=*/false,
                                       /*swapped=*/false));
      return;
    }

    auto types = llvm::map_to_vector(
        factors, [](OpOperand *factor) { return factor->get().getType(); });
    OpBuilder builder(kernel.getBody());
    Value half = CtaIdOp::create(builder, kernel.getLoc(), ClusterAxis::Half);
    cut.begin(half);
    NarrowHalves narrow{half};
    for (auto [factor, type] : llvm::zip(factors, types)) {
      Operation *dot = factor->getOwner();
      std::optional<int64_t> used = findUsedColumns(dot, *target);
      if (used)
        setUsedColumns(dot, *used);
      Value own = used ? narrow.get(factor->get(), 1, *used)
                       : cut.getPart(factor->get(), 1);
      builder.setInsertionPoint(dot);
      factor->set(JoinPairOp::create(builder, dot->getLoc(), type, own));
    }
    cut.finish(kernel);
  }
};
} // namespace
