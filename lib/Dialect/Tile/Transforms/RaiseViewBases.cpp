//===- RaiseViewBases.cpp - Give a view the same base in every program ----===//
//
// A kernel often makes a descriptor of its own batch or head, by adding to the
// base. The host cannot describe that to TMA, but it can describe the array of
// all batches, in which the program's choice is one more offset.
//
// Requires: each new offset is not negative and fits in 32 bits. The launcher
// checks both.
//
//===----------------------------------------------------------------------===//

#include "Dots.h"
#include "IndexAnalysis.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

namespace quartile::tile {
#define GEN_PASS_DEF_RAISEVIEWBASESPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;
using Kind = IndexAnalysis::Kind;

static void raiseBase(ViewLoadOp load) {
  auto view = load.getView().getDefiningOp<MakeViewOp>();
  LaunchValues launch(load);
  if (!view || !feedsDot(load) || launch.isFallbackVariant() ||
      !llvm::all_of(view->getOperands().drop_front(),
                    [&](Value value) { return launch.isLaunchValue(value); }))
    return;

  IndexAnalysis analysis(launch);
  Polynomial address = analysis.evaluate(view.getBase(), {});
  Polynomial varying =
      analysis.getTermsWith(address, {Kind::Trip, Kind::Varying});
  auto batches = analysis.groupByCounter(varying);
  if (batches.empty() ||
      batches.size() + view.getType().getRank() > kMaxViewRank)
    return;

  ImplicitLocOpBuilder &top = launch.getBuilder();
  ImplicitLocOpBuilder b(load.getLoc(), load);
  SmallVector<Value> extents;
  SmallVector<Value> strides;
  SmallVector<Value> offsets;
  for (const auto &[counter, stride] : batches) {
    Bounds bounds = analysis.getBounds(counter);
    Value reach =
        launch.apply<arith::AddIOp>(bounds.upper, launch.getConstant(1));
    if (!launch.requireAtLeast(bounds.lower, 0) ||
        !launch.requireAtMost(reach, kMaxExtent))
      return;
    extents.push_back(top.createOrFold<arith::TruncIOp>(b.getI32Type(), reach));
    strides.push_back(analysis.emit(top, stride, b.getI64Type()));
    offsets.push_back(analysis.emit(b, counter, b.getI32Type()));
  }
  if (failed(launch.commit()))
    return;

  llvm::append_range(extents, view.getShape());
  llvm::append_range(strides, view.getStrides());
  llvm::append_range(offsets, load.getOffsets());
  Value base = analysis.emitPointer(address - varying);
  load.getViewMutable().assign(MakeViewOp::create(b, base, extents, strides,
                                                  view.getType().getLayout()));
  load.getOffsetsMutable().assign(offsets);
}

namespace {
struct RaiseViewBases : tile::impl::RaiseViewBasesPassBase<RaiseViewBases> {
  void runOnOperation() override { getOperation().walk(raiseBase); }
};
} // namespace
