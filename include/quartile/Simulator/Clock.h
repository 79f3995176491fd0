//===- Clock.h - Predict a launch's time from its recording -----*- C++ -*-===//
//
// A launch can record what its warps did. `predict` replays that against the
// rates and latencies of a GPU. docs/guides/clock.md describes the model.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_CLOCK_H
#define QUARTILE_SIMULATOR_CLOCK_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace quartile::sim {

struct Recording;

/// The constants of a GPU, in cycles of an SM unless their names say otherwise.
/// python/quartile/sim/_gpus.py has their meanings, values and sources.
#define QUARTILE_GPU_CONSTANTS(X)                                              \
  X(hertz, "hertz")                                                            \
  X(launchSeconds, "launch_seconds")                                           \
  X(ctaLatency, "cta_latency")                                                 \
  X(ctaInterval, "cta_interval")                                               \
  X(fetchCycles, "fetch_cycles")                                               \
  X(branchLatency, "branch_latency")                                           \
  X(uniformLatency, "uniform_latency")                                         \
  X(halfCycles, "half_cycles")                                                 \
  X(packingCycles, "packing_cycles")                                           \
  X(doubleCycles, "double_cycles")                                             \
  X(narrowingCycles, "narrowing_cycles")                                       \
  X(wideningCycles, "widening_cycles")                                         \
  X(exponentCycles, "exponent_cycles")                                         \
  X(mmaSyncFlops, "mma_sync_flops")                                            \
  X(floatSumFactor, "float_sum_factor")                                        \
  X(mmaLatency, "mma_latency")                                                 \
  X(mmaIssueCycles, "mma_issue_cycles")                                        \
  X(mmaQueueDepth, "mma_queue_depth")                                          \
  X(tensorCopyCycles, "tensor_copy_cycles")                                    \
  X(issueBesideWgmma, "issue_beside_wgmma")                                    \
  X(mmaSharedWeight, "mma_shared_weight")                                      \
  X(sharedLatency, "shared_latency")                                           \
  X(remoteLatency, "remote_latency")                                           \
  X(remoteBytesPerCycle, "remote_bytes_per_cycle")                             \
  X(barrierLatency, "barrier_latency")                                         \
  X(wakeLatency, "wake_latency")                                               \
  X(pollLatency, "poll_latency")                                               \
  X(releaseLatency, "release_latency")                                         \
  X(fenceLatency, "fence_latency")                                             \
  X(proxyFenceLatency, "proxy_fence_latency")                                  \
  X(tensorMapLatency, "tensor_map_latency")                                    \
  X(mapFetchLatency, "map_fetch_latency")                                      \
  X(tmaIssueCycles, "tma_issue_cycles")                                        \
  X(tmaCopyCycles, "tma_copy_cycles")                                          \
  X(tmaRequestCycles, "tma_request_cycles")                                    \
  X(tmaFillCycles, "tma_fill_cycles")                                          \
  X(tmaLatency, "tma_latency")                                                 \
  X(readBytesPerCycle, "read_bytes_per_cycle")                                 \
  X(writeBytesPerCycle, "write_bytes_per_cycle")                               \
  X(l2Bytes, "l2_bytes")                                                       \
  X(l2BytesPerCycle, "l2_bytes_per_cycle")                                     \
  X(l2MergedCost, "l2_merged_cost")                                            \
  X(l2Latency, "l2_latency")                                                   \
  X(dramBytesPerSecond, "dram_bytes_per_second")                               \
  X(dramWriteCost, "dram_write_cost")                                          \
  X(dramSeconds, "dram_seconds")                                               \
  X(dramSpreadSeconds, "dram_spread_seconds")                                  \
  X(dramLoadedSeconds, "dram_loaded_seconds")                                  \
  X(writeBufferBytes, "write_buffer_bytes")

struct Gpu {
#define QUARTILE_DECLARE(member, name) double member = 0;
  QUARTILE_GPU_CONSTANTS(QUARTILE_DECLARE)
#undef QUARTILE_DECLARE
};

/// Of a thread, as ptxas reports them. Each instruction counts once.
struct Spills {
  /// What they take of the stack. At most `storedBytes`.
  unsigned frameBytes = 0;
  unsigned storedBytes = 0;
  unsigned loadedBytes = 0;
};

struct Conditions {
  /// Whether the arrays start in L2, if they fit there.
  bool isWarm = false;
  /// Of a thread, as ptxas reports them. By default they are estimated.
  std::optional<unsigned> registers;
  /// Whether ptxas makes each wgmma wait for the one before.
  bool serializesWgmma = false;
  Spills spills;
};

/// Where some of a warp's time goes.
struct Activity {
  std::string role;
  /// "running", or what the warp waits for.
  std::string state;
  /// `file:line`, or the line of the PTX.
  std::string line;
  /// The line that ends the wait, if that is another instruction's doing.
  std::string cause;
  /// The mbarriers that the instruction waits on in turn: the first one's
  /// offset in shared memory, and their number. Zeros for other waits.
  uint32_t ringOffset = 0;
  unsigned ringSlots = 0;
  /// Of one warp of the role, summed over the CTAs.
  double cycles = 0;
};

struct Span {
  /// Which of the SM's places for a CTA.
  unsigned place = 0;
  /// An index into `Prediction::activities`.
  unsigned activity = 0;
  double start = 0;
  double cycles = 0;
};

struct UnitLoad {
  std::string name;
  /// The share of each stretch of `Prediction::binCycles` that it was busy.
  std::vector<float> shares;
  double busyCycles = 0;
};

/// The time of a launch, and the timeline of its busiest SM.
struct Prediction {
  /// From the first instruction to the last write.
  double cycles = 0;
  /// Those and the cost of the launch.
  double seconds = 0;
  /// The timeline leaves out the middle waves of a long launch.
  double timelineCycles = 0;
  unsigned registers = 0;
  unsigned residents = 0;
  unsigned busySms = 0;
  double waves = 0;
  std::vector<Activity> activities;
  std::vector<Span> spans;
  double binCycles = 0;
  std::vector<UnitLoad> units;
};

const std::string &getPtx(const Recording &recording);

/// Whether the kernel needs so many registers that ptxas may spill.
bool maySpill(const Recording &recording);

Prediction predict(const Recording &recording, const Gpu &gpu,
                   const Conditions &conditions = {});

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_CLOCK_H
