//===- Recording.h - What the warps of a launch did, in order ---*- C++ -*-===//
//
// A recording has no times and names no GPU. It holds what the text of the
// program cannot tell: each warp's path, the size of its accesses, and whom it
// waited for.
//
// A *gate* is one phase of one barrier. It opens when all the signals that were
// recorded for it have come. The run that was recorded is one order in which
// every gate opens, so a replay cannot deadlock.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_RECORDING_H
#define QUARTILE_SIMULATOR_MACHINE_RECORDING_H

#include "Machine/Program.h"

namespace quartile::sim {

/// L1 holds lines of this size, and TMA asks for at most this much at once.
constexpr unsigned lineBytes = 128;

struct Event {
  enum class Kind : uint8_t {
    /// The warp enters the basic block that starts at `pc`.
    Block,
    /// Threads access shared memory in `passes` wavefronts. `amount` bytes of
    /// it are in other CTAs.
    Shared,
    /// Threads access `passes` lines of L1, and `amount` bytes that the CTA has
    /// not lately read.
    Read,
    Write,
    /// TMA moves `amount` bytes of global memory in `passes` requests, and
    /// makes `fills` more for rows outside the tensor.
    BulkRead,
    BulkWrite,
    /// `amount` bytes reach the CTA of rank `place`, and signal `gate`.
    Delivery,
    /// The tensor core works for `amount` cycles, and reads shared memory
    /// during `passes` of them.
    TensorWork,
    /// Its pipe copies to tensor memory what shared memory gives in `passes`.
    TensorCopy,
    /// The warp first asks for the tensor map that `amount` names, to prefetch
    /// it or for the copy that follows.
    MapFetch,
    /// The warp signals `gate`, which is in the CTA of rank `place`.
    Signal,
    /// The warp needs `gate` to be open.
    Wait,
    /// The warp waits for all but its last `amount` groups of operations.
    Retire,
    Fence,
  };
  static constexpr uint32_t noGate = ~0U;

  Kind kind = Kind::Block;
  /// A read of the rest of some lines, which an earlier one has brought to L2.
  bool isPrefetched = false;
  /// The number of the array, for an access to global memory. Else a rank.
  uint16_t place = 0;
  /// What a read takes again, and the most sectors that the CTA has since read.
  uint16_t reusedBytes = 0;
  uint16_t reuseDistance = 0;
  uint32_t pc = 0;
  uint32_t passes = 0;
  uint32_t fills = 0;
  uint32_t amount = 0;
  uint32_t gate = noGate;
};

struct Gate {
  uint32_t signals = 0;
  /// Of its mbarrier in shared memory; 0 for other barriers.
  uint32_t offset = 0;
};

struct ClusterTrace {
  /// By rank, and then by the warp's index.
  std::vector<std::vector<Event>> warps;
  std::vector<Gate> gates;
  /// The instructions that its warps executed, without retries of waits.
  uint64_t work = 0;
};

struct Traffic {
  /// What the SMs ask of L2, and how much of that is distinct.
  uint64_t requested = 0;
  uint64_t distinct = 0;
};

/// Of one array of the launch's `ArrayMap`.
struct ArrayUse {
  uint64_t size = 0;
  Traffic reads;
  Traffic writes;
};

struct Recording {
  std::shared_ptr<const Program> program;
  Dim3 clusterCounts = {};
  unsigned clusterSize = 1;
  unsigned warpsPerCta = 1;
  /// Of a CTA, with what the system keeps.
  uint64_t sharedBytes = 0;
  unsigned tensorColumns = 0;

  /// The work of each cluster that ran, by index.
  std::map<uint64_t, uint64_t> work;
  /// How many others' work they took over, by cluster launch control: all of
  /// them, and the one that took most.
  uint64_t takenOver = 0;
  uint64_t mostTakenOver = 0;
  /// One for each amount of work, to within a few per cent, by rising work.
  std::vector<ClusterTrace> traces;
  /// By address. The traffic is that of the clusters that ran.
  std::vector<ArrayUse> arrays = {};
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_RECORDING_H
