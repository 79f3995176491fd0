//===- MaskProducts.cpp - Padding rows, masked once -----------------------===//
//
// Requires: each dot of the chain has the same rows of padding, and nothing
// else reads their scales.
//
//===----------------------------------------------------------------------===//

#include "Support/Factors.h"
#include "Support/Preconditions.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/IR/Dominance.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_MASKPRODUCTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// The rows of a view that a tile covers.
struct Rows {
  Value start;
  Value extent;

  bool operator==(const Rows &) const = default;
};

/// Lets the loads of one side of a chain leave their padding rows as they are.
struct Deferral {
  AccumulatorChain *chain;
  unsigned side;
  Rows rows;
  SmallVector<OpOperand *> scales;
};
} // namespace

/// The load whose rows are the given side's M or N, or null.
static tile::ViewLoadOp findLoad(Value factor, unsigned side) {
  if (side == 0)
    return factor.getDefiningOp<tile::ViewLoadOp>();
  auto trans = factor.getDefiningOp<tile::TransOp>();
  return trans && trans.getOrder()[0] == 1 ? findLoad(trans.getSrc(), 0)
                                           : nullptr;
}

/// Nothing unless the load gives zero bits outside those rows.
static std::optional<Rows> getRows(tile::ViewLoadOp load) {
  auto view = load ? load.getView().getDefiningOp<tile::MakeViewOp>() : nullptr;
  if (!view || !load.getFillBits().isZero())
    return std::nullopt;
  return Rows{load.getOffsets().take_back(2)[0],
              view.getShape().take_back(2)[0]};
}

static std::optional<Deferral> match(AccumulatorChain &chain, unsigned side) {
  Deferral deferral = {&chain, side};
  for (Operation *dot : chain.dots) {
    DotOperands operands(dot);
    OpOperand *scales = operands.scales[side];
    tile::ViewLoadOp load = scales ? findLoad(scales->get(), side) : nullptr;
    std::optional<Rows> rows = getRows(load);
    if (!rows || !load.getView().getType().isBlocked() ||
        rows != getRows(findLoad(operands.factors[side]->get(), side)) ||
        (deferral.rows.start && deferral.rows != rows))
      return std::nullopt;
    deferral.rows = *rows;
    deferral.scales.push_back(scales);
  }
  return deferral;
}

static void mask(const Deferral &deferral) {
  AccumulatorChain &chain = *deferral.chain;
  Location loc = chain.dots.front()->getLoc();
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointAfterValue(chain.result);
  Value inside =
      createBoundsMask(builder, loc, deferral.rows.start, deferral.rows.extent,
                       deferral.side, tile::getShape(chain.result.getType()));
  auto masked = arith::SelectOp::create(builder, loc, inside, chain.result,
                                        chain.init->get());
  chain.result.replaceAllUsesExcept(masked, masked);
}

/// Whether the `covered` operands are all that `value` is used for.
static bool isOnlyUsedBy(Value value, const DenseSet<OpOperand *> &covered) {
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    auto trans = dyn_cast<tile::TransOp>(use.getOwner());
    return covered.contains(&use) || (trans && isOnlyUsedBy(trans, covered));
  });
}

namespace {
struct MaskProductsPass
    : tilegpu::impl::MaskProductsPassBase<MaskProductsPass> {
  /// Whether there is padding, and the same rows of it all along the chain.
  bool isUseful(const Deferral &deferral) {
    auto [start, extent] = deferral.rows;
    Operation *first = deferral.chain->init->getOwner();
    auto &dominance = getAnalysis<DominanceInfo>();
    return getAnalysis<AxisAnalysis>().getDivisibility(extent) <
               scaleAtomRows &&
           dominance.properlyDominates(start, first) &&
           dominance.properlyDominates(extent, first);
  }

  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target || failed(checkSequential(getOperation())))
      return signalPassFailure();
    // Threads that decode a factor mask its scales at next to no cost.
    if (!target->mma.hasBlockScales)
      return;
    std::vector<AccumulatorChain> chains =
        AccumulatorChain::findAll(getOperation());
    std::vector<Deferral> deferrals;
    DenseSet<OpOperand *> covered;
    for (AccumulatorChain &chain : chains) {
      for (unsigned side : {0, 1}) {
        std::optional<Deferral> deferral = match(chain, side);
        if (!deferral || !isUseful(*deferral))
          continue;
        covered.insert_range(deferral->scales);
        deferrals.push_back(std::move(*deferral));
      }
    }
    for (const Deferral &deferral : deferrals) {
      bool isNeeded = false;
      for (OpOperand *scales : deferral.scales) {
        tile::ViewLoadOp load = findLoad(scales->get(), deferral.side);
        if (!isOnlyUsedBy(load, covered))
          continue;
        load.setUnfilledRows(true);
        isNeeded = true;
      }
      if (isNeeded)
        mask(deferral);
    }
  }
};
} // namespace
