//===- Recorder.h - Note what the warps of a cluster do ---------*- C++ -*-===//
//
// A cluster has a recorder only in a launch that asks for the clock. Addresses
// of global memory are those that `ArrayMap` places.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_RECORDER_H
#define QUARTILE_SIMULATOR_MACHINE_RECORDER_H

#include "Machine/AccessHistory.h"
#include "Machine/Recording.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace quartile::sim {

/// One phase of a barrier of any kind.
struct Phase {
  const void *barrier;
  uint64_t number;
  /// That of an mbarrier.
  uint32_t offset = 0;

  bool operator==(const Phase &) const = default;
};

class Recorder {
public:
  /// Names a signal whose phase is known only when it arrives.
  struct Ticket {
    unsigned warp = 0;
    size_t event = 0;
  };

  Recorder(const Program &program, size_t arrayCount, unsigned ctas,
           unsigned warpsPerCta);

  void note(Site site, Event::Kind kind, uint32_t amount = 0,
            uint32_t passes = 0) {
    add(site, {.kind = kind, .passes = passes, .amount = amount});
  }
  /// The aligned accesses of one instruction, none wider than a sector.
  void noteGlobal(Site site, const Lanes<uint64_t> &addresses, LaneMask lanes,
                  bool isWrite);
  struct BulkCopy {
    /// Of the first byte that lies inside the tensor.
    uint64_t address = 0;
    uint32_t bytes = 0;
    uint32_t requests = 0;
    uint32_t fills = 0;
  };
  void noteBulk(Site site, BulkCopy copy, bool isWrite);
  /// A use of the tensor map at `address`, or a prefetch of it.
  void noteTensorMap(Site site, uint64_t address);

  /// A signal or a delivery to the CTA of `rank`, which must later be redeemed.
  Ticket promise(Site site, unsigned rank, uint32_t deliveredBytes = 0);
  void redeem(Ticket ticket, Phase phase);
  void noteSignal(Site site, unsigned rank, Phase phase) {
    redeem(promise(site, rank), phase);
  }
  void noteWait(Site site, Phase phase);
  /// Forgets the last attempt of a wait on an mbarrier, if it failed and this
  /// is its retry. How often that happens depends only on the seed.
  void noteAttempt(Site site, bool succeeds);

  ClusterTrace finish();

  std::vector<ArrayUse> arrays;
  unsigned tensorColumns = 0;
  uint64_t takenOver = 0;

private:
  struct CachedLine {
    uint64_t line = ~uint64_t(0);
    uint8_t sectors = 0;
    bool isInL2 = false;
    /// The warp that last read it, and that warp's count of sectors then.
    uint16_t reader = 0;
    uint32_t lastRead = 0;
  };
  using CacheSet = std::array<CachedLine, 8>;
  struct Failure {
    uint32_t pc;
    size_t events;
  };

  void add(Site site, Event event) {
    event.pc = site.pc;
    trace.warps[site.warp].push_back(event);
  }
  /// The entry of a line in the cache of the site's CTA, emptied if it was
  /// another's.
  CachedLine &lookUp(Site site, uint64_t line);
  /// Adds to `event` what is new of the line, and what is read again.
  void read(Site site, CachedLine line, Event &event);
  void addTraffic(Site site, Event event, bool isWrite);
  uint32_t getGate(Phase phase);

  const Program &program;
  unsigned warpsPerCta;
  ClusterTrace trace;
  llvm::DenseMap<std::pair<const void *, uint64_t>, uint32_t> gates;
  /// What each CTA has read, as an L1 of its own would hold it. Most CTAs fill
  /// few sets.
  llvm::SmallDenseMap<unsigned, CacheSet, 16> cache;
  /// How many sectors each warp has read, without quick repetitions.
  std::vector<uint32_t> sectorsRead;
  std::vector<std::optional<Failure>> failures;
  /// The warp and the address of each use of a tensor map so far.
  llvm::DenseSet<std::pair<unsigned, uint64_t>> usedMaps;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_RECORDER_H
