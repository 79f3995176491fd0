//===- Warp.h - A warp and its control flow ---------------------*- C++ -*-===//
//
// Lanes that branch apart become separate paths, which merge when they reach
// the same instruction. The path that is earliest in the control flow runs
// first, so paths meet where the branches join; a path that loops or waits lets
// the others run, as on the hardware.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_WARP_H
#define QUARTILE_SIMULATOR_MACHINE_WARP_H

#include "Machine/AccessHistory.h"
#include "Machine/Recorder.h"

#include <deque>
#include <map>

namespace quartile::sim {

class Cluster;
class Cta;

/// What a blocked path is waiting for.
struct Wait {
  /// Polled until it returns true, having finished the instruction.
  std::function<bool()> tryFinish;
  std::function<std::string()> describe;
  /// The wait may end without success.
  bool canTimeOut = false;
};

/// The numbering of the asynchronous operations of one kind.
struct OperationQueue {
  AgentId agent = 0;
  uint32_t issued = 0;
  /// The number of the last operation in each committed group.
  std::deque<uint32_t> groups;

  void commit() { groups.push_back(issued); }
  /// Drops all but the newest `keep` groups, and returns the number of the
  /// last operation in them, or 0.
  uint32_t retire(uint64_t keep);
};

/// What is known of the registers that wgmma uses, by slot.
struct WgmmaRegisters {
  struct Use {
    /// The last wgmma to use the slot, and whether as its accumulator.
    uint32_t operation = 0;
    bool isAccumulator = false;
    /// `fences` when another instruction last wrote the slot.
    uint32_t writtenAtFence = 0;
  };

  std::vector<Use> uses;
  uint32_t fences = 0;
  uint32_t fencesAtCommit = 0;
};

class Warp {
public:
  Warp(Cta &cta, unsigned index, LaneMask lanes);

  /// Runs for about `budget` instructions, or until no path can.
  void run(unsigned budget);
  /// Wakes the paths whose wait is over, and says whether any path can run.
  bool poll();
  bool canTimeOut() const;
  /// Appends one line for each path.
  void describeWaits(std::string &text) const;

  LaneMask getLiveLanes() const { return live; }
  Site getSite() const { return {pc, clusterIndex}; }
  uint64_t getSteps() const { return steps; }

  // What an action may do to the executing path.
  void jump(LaneMask lanes, unsigned label);
  void exit(LaneMask lanes);
  void wait(Wait wait);
  void yield() { yielded = true; }

  /// Notes a read of a flag. Reading the same again and again is spinning.
  void notePoll(uint64_t address, uint64_t value);

  /// Tells the recorder, if there is one, what this instruction does.
  void record(Event::Kind kind, uint32_t amount = 0, uint32_t passes = 0) const;

  /// Notes a signal to `to`, or a delivery of so many bytes, that arrives
  /// later.
  Recorder::Ticket promise(const Cta &to, uint32_t deliveredBytes = 0) const;

  /// The accessor for ordinary loads and stores.
  Accessor getAccessor(uint8_t lane = Accessor::anyLane) const {
    return {getSite(), Engine::Thread,
            agent,     clock.get(agent).done,
            &clock,    nullptr,
            lane,      lane != Accessor::anyLane && isJoint()};
  }
  /// Returns what this warp has done and seen so far, for others to acquire.
  VectorClock release();
  /// Sets later accesses apart from those that a copy of the clock covers.
  void advanceEpoch() { ++clock[agent].done; }

  /// Lets any lane vouch for what the others have done so far.
  void noteLanesMet() {
    Stamp &own = clock[agent];
    own.issued = own.done++;
  }

  /// The CTA of `rank`, which this warp must know to have started.
  Cta &reachCta(uint64_t rank, Check check = Check::CtaStarted) const;
  /// Checks that no earlier grid can still be using the launch's arrays.
  void checkEarlierGridsEnded() const;

  /// The queue of one lane, or with no lane that of the whole warp.
  OperationQueue &getQueue(Engine engine, unsigned lane = 0);
  OperationQueue *findQueue(Engine engine, unsigned lane = 0);
  /// Numbers a new operation in a queue. Its clock is this warp's.
  Accessor issue(Engine engine, unsigned lane = 0);
  /// Finishes the operations of `queue` up to `time`, and learns of it.
  void complete(const OperationQueue &queue, uint32_t time);

  Cta &cta;
  Cluster &cluster;
  /// That of the cluster, if it has one.
  Recorder *const recorder;
  const unsigned index;
  const AgentId agent;

  RegisterFile regs;
  /// Each lane's bytes, one lane after another.
  std::vector<uint8_t> local;
  std::vector<uint8_t> localPoison;

  VectorClock clock;
  /// The clock at the last memory fence; a relaxed operation releases this.
  VectorClock fenceClock;
  /// What relaxed waits have seen; the next memory fence acquires this.
  VectorClock relaxedClock;
  /// The same two for flags in global memory, by the scope of the fence.
  ScopedClocks fencedForFlags;
  ScopedClocks seenInFlags;
  /// The clock at the last `tcgen05.fence::after_thread_sync`.
  VectorClock tensorClock;
  std::map<std::pair<Engine, unsigned>, OperationQueue> queues;

  WgmmaRegisters wgmma;
  /// The lanes that are at a barrier and wait for the rest of the warp.
  LaneMask atWarpBarrier = 0;
  /// The phase of the cluster barrier in which the warp has arrived.
  std::optional<uint64_t> clusterPhase;
  bool lastWaitFailed = false;
  unsigned registerLimit = 0;

private:
  struct Path {
    unsigned pc = 0;
    LaneMask lanes = 0;
    /// It has gone round a loop since the other paths last had their turn.
    bool hasLooped = false;
    /// It waits for more lanes to reach its instruction.
    bool isConverging = false;
    std::shared_ptr<Wait> wait;

    bool canRun() const { return !wait && !isConverging; }
  };

  bool isJoint() const { return active & (active - 1); }
  bool pickPath();
  void park(Path path);
  bool hasConverged(const Instruction &instruction) const;
  void step();

  const Program &program;
  const uint16_t clusterIndex;
  LaneMask live;
  /// The instruction being executed, and by which lanes.
  unsigned pc = 0;
  LaneMask active = 0;
  Path current;
  llvm::SmallVector<Path, 2> parked;
  bool mustRepick = false;
  bool yielded = false;
  uint64_t steps = 0;
  std::array<uint64_t, 3> lastPoll = {};
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_WARP_H
