//===- MergeRings.cpp - One ring for those that take turns ----------------===//
//
// Roles run out of step, so two rings cannot simply lie over each other. Within
// one ring, the barriers already keep a fill behind the reads of the last.
//
// Requires: the same agent of the same role fills both rings in the same way,
// and the same consumers read them.
//
//===----------------------------------------------------------------------===//

#include "MergeRings.h"

#include "Support/LiveRange.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// What two rings must have in common to be merged.
struct Kind {
  Type type;
  Agent producer;
  Attribute role;
  /// Multicast changes which CTAs a release must reach.
  bool isMulticast = false;
  /// Threads can leave a ring to `cp.async` only if every fill is a plain load.
  bool passesLoadsOn = false;
  Consumers::mapped_type consumers;

  bool operator==(const Kind &) const = default;
};

struct Candidate {
  RingOp ring;
  Kind kind;
  LiveRange range;
};
} // namespace

static bool storesALoad(Operation *op) {
  auto store = dyn_cast<StoreSharedOp>(op);
  Operation *source = store ? store.getValue().getDefiningOp() : nullptr;
  if (auto trans = dyn_cast_if_present<tile::TransOp>(source))
    source = trans.getSrc().getDefiningOp();
  return isa_and_present<tile::LoadOp, tile::ViewLoadOp>(source);
}

/// Nothing unless the ring is plain, and empty outside its range: all its uses
/// lie in the block of `acquire`, which is the first of them.
static std::optional<Candidate> getCandidate(RingAcquireOp acquire,
                                             const Consumers &consumers,
                                             const Positions &positions) {
  auto ring = acquire.getRing().getDefiningOp<RingOp>();
  if (!ring || !isa<func::FuncOp>(ring->getParentOp()) || ring.getDepth() ||
      ring.getAcrossCluster() || ring.getReusesMemory())
    return std::nullopt;
  LiveRange range;
  for (Operation *user : ring->getUsers()) {
    if (user->getBlock() != acquire->getBlock() ||
        user->isBeforeInBlock(acquire))
      return std::nullopt;
    range.include(positions.getRange(user));
  }
  auto isMulticast = [](Operation *op) {
    auto load = dyn_cast<TmaLoadOp>(op);
    return load && load.getMulticast();
  };
  return Candidate{
      ring,
      {ring.getType(), acquire.getAgent(), acquire->getAttr(roleAttrName),
       llvm::any_of(acquire->getUsers(), isMulticast),
       llvm::any_of(acquire->getUsers(), storesALoad), consumers.lookup(ring)},
      range};
}

/// Reports then name both tiles, or the first and "others".
static void joinLabels(RingOp kept, RingOp merged) {
  SmallVector<Attribute> labels;
  for (auto [own, other] : llvm::zip(kept.getLabels().getAsRange<StringAttr>(),
                                     merged.getLabels())) {
    auto [first, rest] = own.getValue().split(" or ");
    StringRef added = cast<StringAttr>(other).getValue();
    bool isNamed = added == first || added == rest;
    labels.push_back(
        isNamed ? own
                : StringAttr::get(kept.getContext(),
                                  first + " or " +
                                      (rest.empty() ? added : "others")));
  }
  kept.setLabelsAttr(ArrayAttr::get(kept.getContext(), labels));
}

void tilegpu::mergeRings(func::FuncOp kernel, const Consumers &consumers) {
  Positions positions(kernel);
  std::vector<Candidate> candidates, kept;
  kernel.walk([&](RingAcquireOp acquire) {
    if (auto candidate = getCandidate(acquire, consumers, positions))
      candidates.push_back(std::move(*candidate));
  });
  for (Candidate &next : candidates) {
    auto earlier = llvm::find_if(kept, [&](const Candidate &each) {
      return each.range.endsBefore(next.range) && each.kind == next.kind;
    });
    if (earlier == kept.end()) {
      kept.push_back(next);
      continue;
    }
    earlier->range.include(next.range);
    joinLabels(earlier->ring, next.ring);
    next.ring.replaceAllUsesWith(earlier->ring.getResult());
    next.ring.erase();
  }
}
