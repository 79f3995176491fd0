//===- SliceDots.cpp - Decode a little at a time --------------------------===//
//
// Independent dots that share a factor are sliced together, so that each slice
// of it is decoded once and is soon dead.
//
// Ensures: a dot with a decoded factor has a K of at most 64.
//
//===----------------------------------------------------------------------===//

#include "Factors.h"
#include "Preconditions.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SLICEDOTSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr int64_t sliceDepth = 64;

using DotGroup = SmallVector<tile::DotOp>;

static int64_t getDepth(tile::DotOp dot) {
  return dot.getLhs().getType().getDimSize(1);
}

/// Whether the dots of `group` can all be computed where `dot` is.
static bool canJoin(const DotGroup &group, tile::DotOp dot) {
  Block *block = dot->getBlock();
  auto isUnusedSoFar = [&](tile::DotOp member) {
    return llvm::all_of(member->getUsers(), [&](Operation *user) {
      return dot->isBeforeInBlock(block->findAncestorOpInBlock(*user));
    });
  };
  tile::DotOp first = group.front();
  return first->getBlock() == block &&
         (first.getLhs() == dot.getLhs() || first.getRhs() == dot.getRhs()) &&
         llvm::all_of(group, isUnusedSoFar);
}

/// The four lanes that share a row of a 16-bit `wgmma` operand take pairs of
/// elements in turn. This reorders each slice so that they get 16 neighbours
/// each, paired as FP4 is cheapest to decode: two apart.
static Value dealToLanes(OpBuilder &builder, Value rowsByDepth) {
  Location loc = rowsByDepth.getLoc();
  ArrayRef<int64_t> shape = tile::getShape(rowsByDepth.getType());
  int64_t slices = shape[0] * shape[1] / sliceDepth;
  Value result = tile::ReshapeOp::create(builder, loc, rowsByDepth,
                                         ArrayRef<int64_t>{slices, 4, 4, 2, 2});
  result = tile::TransOp::create(builder, loc, result,
                                 ArrayRef<int32_t>{0, 2, 4, 1, 3});
  return tile::ReshapeOp::create(builder, loc, result, shape);
}

static Value dealToLanes(OpBuilder &builder, Value factor, unsigned kAxis) {
  if (kAxis == 1)
    return dealToLanes(builder, factor);
  return transposeMatrix(
      builder, dealToLanes(builder, transposeMatrix(builder, factor)));
}

/// A right factor that is not decoded could be read where TMA put it, so it
/// must be small for threads to copy it.
static bool isWorthPermuting(tile::DotOp dot) {
  ArrayRef<int64_t> shape = dot.getType().getShape();
  return isDecoded(dot.getLhs()) &&
         tile::getElementBitWidth(dot.getLhs().getType()) == 16 &&
         (isDecoded(dot.getRhs()) || 4 * shape[1] <= shape[0]);
}

static void slice(DotGroup &group, const Target &target) {
  OpBuilder builder(group.back());
  int64_t depth = getDepth(group.front());
  bool permute =
      target.mma == MmaFamily::Wgmma && llvm::all_of(group, isWorthPermuting);
  auto cutSource = [&](Value source, Window window) -> Value {
    SmallVector<int64_t> offsets = {0, 0};
    offsets[window.axis] = window.offset;
    return builder.createOrFold<tile::SliceOp>(source.getLoc(), source, offsets,
                                               window.getShape(source));
  };

  SmallVector<Value> sums = llvm::map_to_vector(
      group, [](tile::DotOp dot) -> Value { return dot.getAcc(); });
  DenseMap<Value, Value> reordered;
  for (int64_t offset = 0; offset < depth; offset += sliceDepth) {
    DenseMap<Value, Value> slices[2];
    auto cut = [&](Value factor, unsigned kAxis) {
      Value &part = slices[kAxis][factor];
      if (part)
        return part;
      // A plain factor is reordered whole, so that one slot can hold it.
      bool isPlain = !isDecoded(factor);
      if (permute && isPlain) {
        Value &whole = reordered[factor];
        factor = whole = whole ? whole : dealToLanes(builder, factor, kAxis);
      }
      part = cutFactor(builder, factor, {kAxis, offset, sliceDepth}, cutSource);
      if (permute && !isPlain)
        part = dealToLanes(builder, part, kAxis);
      return part;
    };
    for (auto [dot, sum] : llvm::zip(group, sums)) {
      Value lhs = cut(dot.getLhs(), 1);
      sum = tile::DotOp::create(builder, dot.getLoc(), lhs,
                                cut(dot.getRhs(), 0), sum);
    }
  }
  for (auto [dot, sum] : llvm::zip(group, sums)) {
    dot.replaceAllUsesWith(sum);
    dot.erase();
  }
}

namespace {
struct SliceDotsPass : tilegpu::impl::SliceDotsPassBase<SliceDotsPass> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target || failed(checkSequential(getOperation())))
      return signalPassFailure();

    SmallVector<DotGroup> groups;
    getOperation().walk([&](tile::DotOp dot) {
      if (getDepth(dot) < sliceDepth ||
          !(isDecoded(dot.getLhs()) || isDecoded(dot.getRhs())))
        return;
      if (groups.empty() || !canJoin(groups.back(), dot))
        groups.emplace_back();
      groups.back().push_back(dot);
    });
    for (DotGroup &group : groups)
      slice(group, *target);
    eraseDeadOps(getOperation());
  }
};
} // namespace
