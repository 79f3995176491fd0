//===- TransientRings.cpp - Rings that lie over each other ----------------===//
//
// Where one role does everything, a ring of one slot is empty from its release
// to its next acquire, so others can have its memory meanwhile. The largest
// buffers are placed first, each at the lowest offset that is free in its
// range.
//
// Requires: a release means that the role has finished with the slot, so no
// other CTA uses it and no MMA runs on behind it. `tilegpu-insert-barriers`
// then joins the warps before each fill.
//
//===----------------------------------------------------------------------===//

#include "TransientRings.h"

#include "Support/LiveRange.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

bool tilegpu::hasTransientRings(Operation *op) {
  if (!hasFallback(op, Fallback::TransientRings))
    return false;
  const Target *target = getTarget(op);
  return target && !target->mma.hasOneIssuer && getCluster(op).getSize() == 1;
}

bool tilegpu::canBeTransient(RingOp ring) {
  if (ring.getDepth() != 1 || !hasTransientRings(ring) || ring->use_empty() ||
      ring.isReadByTma() || ring.getReusesMemory() ||
      !ring.getOverlays().empty() ||
      !llvm::all_of(ring.getType().getBuffers(),
                    std::mem_fn(&BufferType::isShared)))
    return false;
  Operation *any = *ring->user_begin();
  RoleOp role = getRole(any);
  return role && llvm::hasSingleElement(*role->getBlock()) &&
         llvm::all_of(ring->getUsers(), [&](Operation *user) {
           return user->getBlock() == any->getBlock() && !getStage(user);
         });
}

Arena::Arena(ArrayRef<RingOp> rings) {
  Positions positions(rings.front()->getParentOp());
  DenseMap<RingOp, LiveRange> ranges;
  for (RingOp ring : rings) {
    for (Operation *user : ring->getUsers())
      ranges[ring].include(positions.getRange(user));
    for (auto [index, type] : llvm::enumerate(ring.getType().getBuffers()))
      places.push_back({ring, index, type.getPitch()});
  }
  llvm::stable_sort(places, [](const Place &lhs, const Place &rhs) {
    return lhs.size > rhs.size;
  });

  // Those that have a place, by rising offset.
  SmallVector<const Place *> placed;
  for (Place &next : places) {
    LiveRange range = ranges.at(next.ring);
    for (const Place *other : placed) {
      LiveRange taken = ranges.at(other->ring);
      if (taken.endsBefore(range) || range.endsBefore(taken))
        continue;
      if (next.offset + next.size <= other->offset)
        break;
      next.offset =
          std::max(next.offset,
                   llvm::alignTo(other->offset + other->size, patternBytes));
    }
    placed.insert(llvm::partition_point(placed,
                                        [&](const Place *other) {
                                          return other->offset <= next.offset;
                                        }),
                  &next);
    size = std::max(size, llvm::alignTo(next.offset + next.size, patternBytes));
  }
}
