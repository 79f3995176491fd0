//===- StageLines.cpp - Rows and columns from shared memory ---------------===//
//
// A dot of fused multiply-adds takes each column of one factor and each row of
// the other in turn, and every thread needs a part of each. From registers,
// each such line would change hands by itself.
//
//===----------------------------------------------------------------------===//

#include "Support/Preconditions.h"
#include "Support/Rewriting.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

#include "llvm/ADT/MapVector.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_STAGELINESPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static constexpr size_t leastLines = 16;
/// A kernel may have several such matrices at a time, beside its other rings.
static constexpr int64_t mostElements = 64 * 128;

static bool isLine(tile::SliceOp slice) {
  RankedTensorType matrix = slice.getSrc().getType();
  return matrix.getRank() == 2 && matrix.getElementType().isF32() &&
         matrix.getNumElements() <= mostElements &&
         llvm::count(slice.getType().getShape(), 1) == 1 &&
         llvm::all_of(slice->getUsers(), llvm::IsaPred<tile::BroadcastOp>);
}

static void stage(Value matrix, ArrayRef<tile::SliceOp> lines) {
  tile::SliceOp first = lines.front();
  ImplicitLocOpBuilder b(first.getLoc(), first);
  LinearLayout layout =
      makeSwizzledLayout(tile::getShape(matrix.getType()), 1, 32);
  RingOp ring = declareRing(first, BufferType::get(b.getF32Type(), layout),
                            getLabel(matrix) + ", in lines");
  auto acquire = RingAcquireOp::create(b, ring, Agent::Threads);
  StoreSharedOp::create(b, matrix, acquire.getBuffers()[0]);
  RingCommitOp::create(b, ring, acquire.getSlot(), Agent::Threads);
  Value buffer = consumeSlot(b, ring, Agent::Threads).getBuffers()[0];
  for (tile::SliceOp line : lines) {
    b.setInsertionPoint(line);
    Value part =
        sliceBuffer(b, buffer, line.getOffsets(), line.getType().getShape());
    line.replaceAllUsesWith(
        LoadSharedOp::create(b, line.getType(), part).getResult());
  }
}

namespace {
struct StageLinesPass : tilegpu::impl::StageLinesPassBase<StageLinesPass> {
  void runOnOperation() override {
    if (failed(checkSequential(getOperation())))
      return signalPassFailure();
    if (hasFallback(getOperation(), Fallback::LateStaging))
      return;
    llvm::MapVector<std::pair<Value, Block *>, SmallVector<tile::SliceOp>> cuts;
    getOperation().walk([&](tile::SliceOp slice) {
      if (isLine(slice))
        cuts[{slice.getSrc(), slice->getBlock()}].push_back(slice);
    });
    for (auto &[place, lines] : cuts)
      if (lines.size() >= leastLines)
        stage(place.first, lines);
    eraseDeadOps(getOperation());
  }
};
} // namespace
