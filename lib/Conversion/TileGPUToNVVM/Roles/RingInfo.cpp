//===- RingInfo.cpp - Who tells whom about a slot -------------------------===//
//
// | Ring                     | Commits go to | Releases go to |
// |--------------------------|---------------|----------------|
// | A pair's MMAs read it    | the leader    | the pair       |
// | A pair's MMAs fill it    | the pair      | the leader     |
// | TMA multicasts into it   | as otherwise  | all parts      |
// | Launch control fills it  | its own CTA   | all CTAs       |
// | `across_cluster`         | all CTAs      | all CTAs       |
//
//===----------------------------------------------------------------------===//

#include "RingInfo.h"

#include "quartile/Layout/NamedLayouts.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

/// An agent within a role.
using Party = std::pair<Operation *, Agent>;

bool RingInfo::holdsSharedMemory() const {
  return llvm::any_of(type.getBuffers(), std::mem_fn(&BufferType::isShared));
}

bool RingInfo::holdsTensorMemory() const {
  return !llvm::all_of(type.getBuffers(),
                       [](BufferType buffer) { return buffer.isShared(); });
}

/// Whether the slots and barriers of `ring` lie in what `roles` reserves.
static bool fits(const RingInfo &ring, RolesOp roles, const Target &target) {
  uint32_t bytes =
      std::min(roles.getSharedBytes().value_or(0), target.sharedBytes);
  auto getEnd = [&](uint32_t offset, uint64_t pitch) {
    return offset + pitch * ring.depth;
  };
  for (auto [type, offset, pitch] :
       llvm::zip(ring.type.getBuffers(), ring.offsets, ring.pitches))
    if (getEnd(offset, pitch) - pitch + type.getPitch() >
        (type.isShared() ? bytes : roles.getTensorColumns().value_or(0)))
      return false;
  return getEnd(ring.barriers, slotBarrierBytes) <= bytes;
}

unsigned lowering::countCtas(Reach reach, ClusterAttr cluster) {
  switch (reach) {
  case Reach::Own:
  case Reach::Leader:
    return 1;
  case Reach::Pair:
    return 2;
  case Reach::Parts:
    return cluster.getParts();
  case Reach::Cluster:
    return cluster.getSize();
  }
  llvm_unreachable("unknown reach");
}

/// How often `party` arrives on each barrier within `reach`, in all CTAs.
static unsigned countArrivals(Party party, Reach reach, const Target &target) {
  auto [op, agent] = party;
  unsigned warps = cast<RoleOp>(op).getWarps();
  ClusterAttr cluster = getCluster(op);
  if (agent == Agent::Tma)
    return 1;
  unsigned ctas = reach == Reach::Leader ? 2 : countCtas(reach, cluster);
  if (agent == Agent::Mma && cluster.getPair())
    return llvm::divideCeil(ctas, 2);
  if (agent == Agent::Copy)
    return ctas * warps * warpSize;
  bool isEveryWarp = agent == Agent::Threads || !target.mma.hasOneIssuer;
  return ctas * (isEveryWarp ? warps : 1);
}

FailureOr<RingInfo> RingInfo::get(RingOp ring, RolesOp roles,
                                  const Target &target) {
  if (!ring.getDepth() || !ring.getOffsets() || !ring.getBarriers())
    return ring.emitOpError("has not been sized and allocated");
  RingInfo info = {
      ring.getType(),
      ring.getDepth().value_or(0),
      ring.getOverlap(),
      llvm::map_to_vector(llvm::seq(ring.getLabels().size()),
                          [&](size_t index) { return ring.getPitch(index); }),
      SmallVector<int32_t>(ring.getOffsetsAttr().asArrayRef()),
      ring.getBarriers().value_or(0)};
  if (!fits(info, roles, target))
    return ring.emitOpError("does not fit in the kernel's memory");

  llvm::SmallSetVector<Party, 2> producers, consumers;
  bool isMulticast = false, takesClusters = false;
  for (Operation *user : ring->getUsers()) {
    if (!getRole(user) ||
        !isa<RingAcquireOp, RingCommitOp, RingWaitOp, RingReleaseOp,
             RingResetOp, RingPositionOp>(user))
      return user->emitOpError(
          "uses a ring, but is not a ring op within a role");
    if (isa<RingAcquireOp, RingWaitOp>(user) &&
        llvm::all_of(user->getResult(0).getUsers(),
                     llvm::IsaPred<TmaLoadOp, TmaStoreOp, TakeClusterOp,
                                   RingPositionOp>))
      return user->emitOpError("never hands its slot on");
    if (auto wait = dyn_cast<RingWaitOp>(user))
      consumers.insert({getRole(wait), wait.getAgent()});
    if (auto acquire = dyn_cast<RingAcquireOp>(user)) {
      producers.insert({getRole(acquire), acquire.getAgent()});
      for (Operation *filler : acquire.getSlot().getUsers())
        if (auto load = dyn_cast<TmaLoadOp>(filler))
          isMulticast |= load.getMulticast();
      takesClusters |=
          llvm::any_of(acquire->getUsers(), llvm::IsaPred<TakeClusterOp>);
    }
  }
  if (producers.size() != 1)
    return ring.emitOpError()
           << "needs one producer, but has " << producers.size();
  info.producer = producers.front().second;
  info.isGrouped = ring.getGrouped();
  if (info.isGrouped &&
      (info.producer != Agent::Copy ||
       !llvm::all_equal(llvm::map_range(ring->getUsers(), getRole))))
    return ring.emitOpError("is grouped, so one role must fill it by copies "
                            "and read it");

  auto isMma = [](Party party) { return party.second == Agent::Mma; };
  bool isPair = getCluster(ring).getPair();
  bool feedsPair = isPair && llvm::any_of(consumers, isMma);
  if (feedsPair &&
      (!llvm::all_of(consumers, isMma) || info.producer == Agent::Copy ||
       info.producer == Agent::Mma))
    return ring.emitOpError("feeds a pair's MMAs, so threads or TMA must fill "
                            "it, and nothing else read it");
  if (ring.getAcrossCluster() &&
      (info.producer != Agent::Threads || llvm::any_of(consumers, isMma)))
    return ring.emitOpError("spans the cluster, so only threads may use it");

  if (ring.isReadByTma() &&
      (info.producer != Agent::Threads || ring.getAcrossCluster() ||
       ring.getReusesMemory() || info.holdsTensorMemory()))
    return ring.emitOpError("is read by TMA, so it needs shared memory of its "
                            "own, which threads of its CTA fill");

  if (ring.getAcrossCluster())
    info.full.reach = info.empty.reach = Reach::Cluster;
  else if (feedsPair)
    std::tie(info.full.reach, info.empty.reach) =
        std::pair(Reach::Leader, Reach::Pair);
  else if (isPair && info.producer == Agent::Mma)
    std::tie(info.full.reach, info.empty.reach) =
        std::pair(Reach::Pair, Reach::Leader);
  if (isMulticast)
    info.empty.reach = Reach::Parts;
  if (takesClusters && getCluster(ring).getSize() > 1)
    info.empty.reach = Reach::Cluster;
  info.isOnlyForThreads =
      !ring.getTransient() && llvm::all_of(consumers, [](Party party) {
        return party.second == Agent::Threads;
      });
  info.overwritesReads =
      info.producer == Agent::Tma &&
      (!llvm::all_of(consumers, isMma) || ring.getTransient());
  info.full.arrivals =
      countArrivals(producers.front(), info.full.reach, target);
  // Other barriers guard a grouped ring, and one that is filled only once.
  if ((ring.getReusesMemory() && ring.getAcrossCluster()) || info.isGrouped)
    return info;
  for (Party consumer : consumers)
    info.empty.arrivals += countArrivals(consumer, info.empty.reach, target);
  info.hasLateReleases = info.empty.reach != Reach::Own &&
                         info.empty.arrivals && roles.getTensorColumns();
  return info;
}
