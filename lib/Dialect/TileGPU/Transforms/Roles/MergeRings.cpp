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

#include "Budget/Forecast.h"
#include "Budget/TransientRings.h"
#include "Support/LiveRange.h"
#include "Support/Rings.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

namespace {
/// What two rings must have in common to be merged.
struct Kind {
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
  /// The parts of that range in which the ring is in use.
  SmallVector<LiveRange> turns;
};
} // namespace

static bool storesALoad(Operation *op) {
  auto store = dyn_cast<StoreSharedOp>(op);
  return store && findStoredLoad(store);
}

/// Nothing unless the ring is plain, and empty outside its range: all its uses
/// lie in the block of `acquire`, which is the first of them.
static std::optional<Candidate> getCandidate(RingAcquireOp acquire,
                                             const Consumers &consumers,
                                             const Positions &positions) {
  auto ring = acquire.getRing().getDefiningOp<RingOp>();
  if (!ring || !isa<func::FuncOp>(ring->getParentOp()) || ring.getDepth() ||
      ring.getAcrossCluster() || ring.getReusesMemory() ||
      !ring.getOverlays().empty())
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
  return Candidate{ring,
                   {acquire.getAgent(), acquire->getAttr(roleAttrName),
                    llvm::any_of(acquire->getUsers(), isMulticast),
                    llvm::any_of(acquire->getUsers(), storesALoad),
                    consumers.lookup(ring)},
                   range,
                   {range}};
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

/// Makes the users of `ring` use `both`, in which its buffers start at `first`.
static void moveInto(RingOp both, RingOp ring, size_t first) {
  for (Operation *user : llvm::make_early_inc_range(ring->getUsers())) {
    TypeSwitch<Operation *>(user).Case<RingAcquireOp, RingWaitOp>(
        [&](auto open) {
          OpBuilder builder(open);
          auto wider = decltype(open)::create(builder, open.getLoc(), both,
                                              open.getAgent());
          wider->setDiscardableAttrs(open->getDiscardableAttrDictionary());
          open.getSlot().replaceAllUsesWith(wider.getSlot());
          open.getBuffers().replaceAllUsesWith(
              wider.getBuffers().slice(first, open.getBuffers().size()));
          open.erase();
        });
  }
  ring.replaceAllUsesWith(both.getResult());
  ring.erase();
}

/// Replaces two rings by one whose slots hold the buffers of either.
static RingOp overlay(RingOp lhs, RingOp rhs) {
  SmallVector<BufferType> buffers;
  SmallVector<std::string> labels;
  SmallVector<int32_t> starts;
  for (RingOp ring : {lhs, rhs}) {
    auto first = static_cast<int32_t>(buffers.size());
    starts.push_back(first);
    for (int32_t start : ring.getOverlays())
      starts.push_back(first + start);
    llvm::append_range(buffers, ring.getType().getBuffers());
    for (StringRef label : ring.getLabels().getAsValueRange<StringAttr>())
      labels.push_back(label.str());
  }
  RingOp both = declareRing(lhs, buffers, labels);
  both.setOverlays(ArrayRef(starts).drop_front());
  moveInto(both, rhs, lhs.getLabels().size());
  moveInto(both, lhs, 0);
  return both;
}

namespace {
/// Which rings of differing types merge. Each includes those before it.
enum class Overlays : uint8_t { AcrossBranches, AcrossLoops, WithinLoops };
} // namespace

static bool canOverlay(Candidate &lhs, Candidate &rhs, Overlays which) {
  auto isShared = [](BufferType type) { return type.isShared(); };
  auto getBlock = [](RingOp ring) { return ring->user_begin()->getBlock(); };
  if (!lhs.ring || !rhs.ring || lhs.kind != rhs.kind ||
      lhs.kind.passesLoadsOn ||
      !llvm::all_of(lhs.ring.getType().getBuffers(), isShared) ||
      !llvm::all_of(rhs.ring.getType().getBuffers(), isShared) ||
      (which < Overlays::WithinLoops &&
       getBlock(lhs.ring) == getBlock(rhs.ring)) ||
      (which < Overlays::AcrossLoops &&
       !insideMutuallyExclusiveRegions(*lhs.ring->user_begin(),
                                       *rhs.ring->user_begin())))
    return false;
  return llvm::all_of(lhs.turns, [&](LiveRange own) {
    return llvm::all_of(rhs.turns, [&](LiveRange other) {
      return own.endsBefore(other) || other.endsBefore(own);
    });
  });
}

static void overlayAll(MutableArrayRef<Candidate> rings, Overlays which) {
  for (auto [index, kept] : llvm::enumerate(rings)) {
    for (Candidate &next : rings.drop_front(index + 1)) {
      if (!canOverlay(kept, next, which))
        continue;
      kept.ring = overlay(kept.ring, std::exchange(next.ring, nullptr));
      kept.turns.append(next.turns);
    }
  }
}

void tilegpu::mergeRings(func::FuncOp kernel, const Consumers &consumers,
                         const Target &target) {
  // A merged ring would hold its memory between its turns.
  if (hasTransientRings(kernel))
    return;
  Positions positions(kernel);
  std::vector<Candidate> candidates;
  kernel.walk([&](RingAcquireOp acquire) {
    if (auto candidate = getCandidate(acquire, consumers, positions))
      candidates.push_back(std::move(*candidate));
  });
  mergeInTurns<Candidate>(
      candidates,
      [](Candidate &lhs, Candidate &rhs) {
        return lhs.ring.getType() == rhs.ring.getType() && lhs.kind == rhs.kind;
      },
      [](Candidate &kept, Candidate &merged) {
        joinLabels(kept.ring, merged.ring);
        merged.ring.replaceAllUsesWith(kept.ring.getResult());
        kept.turns.append(merged.turns);
        std::exchange(merged.ring, nullptr).erase();
      });

  // Only one side of a branch runs, and it should have all the memory.
  overlayAll(candidates, Overlays::AcrossBranches);
  // Overlays make each slot as large as the largest, so others are a step down.
  if (!hasRoomForSlots(kernel, target, 2))
    overlayAll(candidates, Overlays::AcrossLoops);
  if (!hasRoomForSlots(kernel, target, 1))
    overlayAll(candidates, Overlays::WithinLoops);
}
