//===- MergeScales.cpp - Scales that take turns ---------------------------===//
//
// Requires: one role issues the copies and the MMAs, which keeps them in order.
//
//===----------------------------------------------------------------------===//

#include "MergeScales.h"

#include "Support/LiveRange.h"

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// From `copy` to the last use of its buffer, if all uses follow in its block.
static std::optional<LiveRange> getRange(CopyScalesOp copy,
                                         const Positions &positions) {
  LiveRange range;
  SmallVector<Operation *> worklist(copy.getDst().getUsers());
  while (!worklist.empty()) {
    Operation *user = worklist.pop_back_val();
    if (user->getBlock() != copy->getBlock() || user->isBeforeInBlock(copy) ||
        !isa<CopyScalesOp, BufferSliceOp, BufferAdvanceOp, MmaOp>(user))
      return std::nullopt;
    range.include(positions.getRange(user));
    llvm::append_range(worklist, user->getUsers());
  }
  return range;
}

void tilegpu::mergeScales(func::FuncOp kernel) {
  struct Buffer {
    AllocOp alloc;
    RoleOp role;
    LiveRange range;
  };
  Positions positions(kernel);
  SmallVector<Buffer> buffers, kept;
  kernel.walk([&](CopyScalesOp copy) {
    auto alloc = copy.getDst().getDefiningOp<AllocOp>();
    if (!alloc || alloc->getParentOp() != kernel)
      return;
    if (auto range = getRange(copy, positions))
      buffers.push_back({alloc, getRole(copy), *range});
  });
  for (Buffer &next : buffers) {
    auto *earlier = llvm::find_if(kept, [&](Buffer &each) {
      return each.range.endsBefore(next.range) && each.role == next.role &&
             each.alloc.getType() == next.alloc.getType();
    });
    if (earlier == kept.end()) {
      kept.push_back(next);
      continue;
    }
    earlier->range.include(next.range);
    next.alloc.replaceAllUsesWith(earlier->alloc.getResult());
    next.alloc.erase();
  }
}
