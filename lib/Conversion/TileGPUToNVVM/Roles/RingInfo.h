//===- RingInfo.h - Who tells whom about a slot -----------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_RINGINFO_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_RINGINFO_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::lowering {

/// The CTAs on whose barrier a party arrives.
enum class Reach : uint8_t {
  Own,
  /// The first of the pair, which drives the tensor core.
  Leader,
  /// Both CTAs of the pair.
  Pair,
  /// All parts of the program.
  Parts,
  Cluster,
};

unsigned countCtas(Reach reach, tilegpu::ClusterAttr cluster);

/// How one of a slot's two barriers is completed.
struct Signal {
  Reach reach = Reach::Own;
  unsigned arrivals = 0;
};

/// What the ops on one ring need to know of it and of each other.
struct RingInfo {
  /// Fails with an error if the ring is not allocated, or its parties are not
  /// ones that barriers can join.
  static mlir::FailureOr<RingInfo>
  get(tilegpu::RingOp ring, tilegpu::RolesOp roles, const Target &target);

  bool holdsSharedMemory() const;
  bool holdsTensorMemory() const;
  /// Whether a full slot holds what threads of other CTAs wrote.
  bool hasRemoteWriters() const {
    return producer == tilegpu::Agent::Threads && full.reach != Reach::Own;
  }

  tilegpu::RingType type;
  unsigned depth = 0;
  unsigned overlap = 0;
  llvm::SmallVector<uint32_t> pitches;
  llvm::SmallVector<int32_t> offsets;
  unsigned barriers = 0;
  tilegpu::Agent producer = tilegpu::Agent::Threads;
  Signal full;
  Signal empty;
  /// Whether the producer must wait, at its end, for releases from other CTAs.
  bool hasLateReleases = false;
  /// Whether TMA writes where threads have read.
  bool overwritesReads = false;
  /// Whether neither TMA nor the tensor core ever reads its memory.
  bool isOnlyForThreads = false;
  /// Whether groups of copies take the place of the barriers.
  bool isGrouped = false;
};

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_RINGINFO_H
