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
        !isa<IssuedOpInterface, BufferSliceOp, BufferAdvanceOp>(user))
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
  SmallVector<Buffer> buffers;
  kernel.walk([&](CopyScalesOp copy) {
    auto alloc = copy.getDst().getDefiningOp<AllocOp>();
    if (!alloc || alloc->getParentOp() != kernel)
      return;
    if (auto range = getRange(copy, positions))
      buffers.push_back({alloc, getRole(copy), *range});
  });
  mergeInTurns<Buffer>(
      buffers,
      [](Buffer &lhs, Buffer &rhs) {
        return lhs.role == rhs.role &&
               lhs.alloc.getType() == rhs.alloc.getType();
      },
      [](Buffer &kept, Buffer &merged) {
        merged.alloc.replaceAllUsesWith(kept.alloc.getResult());
        merged.alloc.erase();
      });
}
