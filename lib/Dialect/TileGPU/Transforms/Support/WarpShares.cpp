//===- WarpShares.cpp - How much of a dot each warp multiplies ------------===//

#include "WarpShares.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Layout/NamedLayouts.h"
#include "quartile/Target/Descriptors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Unlike `isDecoded`, this sees through the permutations of K.
static bool needsDecoding(Value factor) {
  SetVector<Value> sources;
  sources.insert(factor);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (isa_and_present<tile::ApplyScaleOp>(op))
      return true;
    if (op && (isa<tile::TransOp, tile::ReshapeOp, tile::SliceOp>(op) ||
               op->hasTrait<OpTrait::Elementwise>()))
      sources.insert_range(op->getOperands());
  }
  return false;
}

cost::Sides tilegpu::getFactorWork(Operation *dot) {
  auto getWork = [](OpOperand *factor) {
    return needsDecoding(factor->get()) ? cost::decodingWork : 1;
  };
  auto [lhs, rhs] = DotOperands(dot).factors;
  return {getWork(lhs), getWork(rhs)};
}

int64_t tilegpu::countShares(Operation *dot) {
  auto kernel = dot->getParentOfType<func::FuncOp>();
  DotOperands operands(dot);
  // Adding the shares pays only behind a loop, and changes the order of a sum.
  Operation *earlier = operands.acc->get().getDefiningOp();
  if ((earlier && !isDot(earlier)) ||
      tile::getSwitch(kernel, tile::kOrderedSumsAttr) == true)
    return 1;

  Type lhs = operands.factors[0]->get().getType();
  Type rhs = operands.factors[1]->get().getType();
  cost::Sides work = getFactorWork(dot);
  int64_t unit = llvm::is_contained(work, cost::decodingWork)
                     ? sliceDepth
                     : mmaDepthBits / std::max(tile::getElementBitWidth(lhs),
                                               tile::getElementBitWidth(rhs));
  auto warps = kernel->getAttrOfType<IntegerAttr>(tile::kNumWarpsAttr);
  return cost::countShares(
      {tile::getShape(lhs)[0], tile::getShape(rhs)[1]}, work,
      tile::getShape(lhs)[1] / unit,
      std::clamp<int64_t>(warps ? warps.getInt() : warpgroupWarps, 1, 16));
}
