//===- Cta.h - A CTA: its warps, memories and barriers ----------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_CTA_H
#define QUARTILE_SIMULATOR_MACHINE_CTA_H

#include "Machine/MBarrier.h"
#include "Machine/Meter.h"
#include "Machine/SharedMemory.h"
#include "Machine/TensorMemory.h"
#include "Machine/Warp.h"

namespace quartile::sim {

/// A barrier at which warps meet: a named barrier, or that of the cluster.
struct Rendezvous {
  /// What the warps that met in one phase have in common.
  struct Outcome {
    bool isComplete = false;
    VectorClock clock;
    /// For `bar.red`, the threads that took part, and those that said yes.
    unsigned voters = 0;
    unsigned votes = 0;
  };

  /// Nothing means every warp that has not exited.
  std::optional<unsigned> expectedWarps;
  unsigned arrivedWarps = 0;
  uint64_t phase = 0;
  std::shared_ptr<Outcome> open = std::make_shared<Outcome>();
  std::shared_ptr<Outcome> last;
  /// What the warps that have exited knew. A phase that waits for every warp
  /// takes an exit as an arrival.
  VectorClock exited;
  /// The same for warps that had already arrived in the open phase.
  VectorClock exitedLate;

  /// Ends the phase if all have come, given how many warps have not exited.
  void completeIfFull(unsigned liveWarps);
};

/// The A operand that `tcgen05.mma` has left in the collector.
struct Collector {
  /// The descriptor or the address in tensor memory, and how it is read.
  std::array<uint64_t, 2> source;
  std::vector<uint8_t> bytes;
  Site filledAt;
};

class Cta {
public:
  static constexpr unsigned barrierCount = 16;

  Cta(Cluster &cluster, unsigned rank, Dim3 id);

  uint32_t getSharedAddress(uint32_t offset) const {
    return rank << SharedMemory::rankShift | offset;
  }
  MBarrier &getMBarrier(uint32_t offset);
  TensorMemory &getTensorMemory();
  /// The other CTA of the pair.
  Cta &getPeer() const;

  bool hasExited() const { return liveWarps == 0; }
  void noteWarpExit(const Warp &warp);
  /// Notes a commit by another CTA that arrives here, and must before the exit.
  void noteRemoteCommit(const Accessor &commit) {
    remoteCommits[commit.agent] = {commit.time, commit.site};
  }
  /// Checks what must hold once the cluster has finished.
  void checkAtEnd() const;

  Cluster &cluster;
  const unsigned rank;
  const Dim3 id;
  /// A clock that has this agent at 1 knows that the CTA has started.
  const AgentId startAgent;

  SharedMemory shared;
  std::deque<Warp> warps;
  unsigned liveWarps = 0;
  std::array<Rendezvous, barrierCount> barriers;
  /// Where the warps of a pair meet to allocate and free; the even CTA's is
  /// used.
  Rendezvous pairBarrier;
  /// What has been released to each flag in shared memory.
  std::map<uint32_t, VectorClock> flagClocks;
  /// Registers per thread that `setmaxnreg` has released, summed over warps.
  int spareRegisters = 0;
  std::optional<Collector> collector;
  /// Null unless the launch is profiled.
  std::unique_ptr<Meter> meter;

private:
  std::map<uint32_t, MBarrier> mbarriers;
  std::optional<TensorMemory> tensorMemory;
  /// The last of each queue.
  std::map<AgentId, std::pair<uint32_t, Site>> remoteCommits;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_CTA_H
