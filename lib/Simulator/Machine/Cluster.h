//===- Cluster.h - Schedule the warps of a cluster --------------*- C++ -*-===//
//
// A cluster is the unit of simulation: one host thread runs all of its warps,
// in slices of a seeded order and length. Asynchronous operations are held
// back, mostly until no warp can run, and then finish in a seeded order too.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_CLUSTER_H
#define QUARTILE_SIMULATOR_MACHINE_CLUSTER_H

#include "Machine/Cta.h"
#include "Machine/Grid.h"
#include "Machine/Recorder.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <random>

namespace quartile::sim {

/// An asynchronous operation that has not had its effect yet.
struct PendingOperation {
  Site site;
  /// Operations of one stream finish in order.
  std::optional<unsigned> stream;
  /// The operation's number in its queue, if a wait can name it.
  uint32_t time = 0;
  std::function<void()> finish;
};

class Cluster {
public:
  enum class Outcome : uint8_t {
    Finished,
    /// It seems to wait for another cluster, and may be run again.
    Spinning,
    Cancelled,
  };

  Cluster(Grid &grid, uint64_t index);

  Outcome run();

  AgentId addAgent(Engine engine);
  Engine getEngine(AgentId agent) const { return engines[agent]; }

  /// The CTA of a rank that an instruction names.
  Cta &getRemoteCta(uint64_t rank);

  void defer(PendingOperation operation);
  /// The stream of the tensor pipe. The stream of a queue is its agent.
  static unsigned getPipeStream(const Cta &cta) {
    return std::numeric_limits<AgentId>::max() + 1 + (cta.rank / 2);
  }
  /// Finishes the operations of `stream` up to number `time`.
  void finishOperations(unsigned stream, uint32_t time);

  /// Notes something that may end a wait.
  void noteProgress() { fruitlessTimeouts = 0; }
  void noteSpin() { ++spins; }
  /// Lets the other clusters run after this slice, as if this one were
  /// spinning.
  void giveWay();
  /// Grows whenever the waits that can time out do.
  uint64_t getTimeouts() const { return timeouts; }
  uint64_t getRandom(uint64_t bound) { return random() % bound; }

  /// The warp, the instruction and its lines.
  std::string describe(Site site) const { return grid.describe(index, site); }
  void locate(Fault &fault, Site site) const;
  template <typename Function>
  auto locateFaults(Site site, const Function &function) const {
    try {
      return function();
    } catch (Fault &fault) {
      locate(fault, site);
      throw;
    }
  }

  Grid &grid;
  const uint64_t index;
  /// Its number in the grid's history, if there is one.
  const uint32_t serial;
  const Checks checks;
  /// If the launch's arrays may be touched only after `griddepcontrol.wait`:
  /// the agent that is at 1 in a clock that has passed one.
  std::optional<AgentId> earlierGridsAgent;
  /// Null unless the launch asks for the clock.
  std::unique_ptr<Recorder> recorder;
  std::deque<Cta> ctas;
  Rendezvous barrier;
  unsigned liveWarps = 0;

private:
  Outcome schedule();
  /// Poison often comes from reading too early. This lets all run on but the
  /// paths that have met poison, so that the write is found and reported.
  void lookForRace();
  void runSlice(Warp &warp);
  void finishRandomOperation();
  void finish(std::deque<PendingOperation>::iterator operation);
  void timeOutOrReportDeadlock();

  std::vector<Engine> engines;
  std::deque<PendingOperation> pending;
  std::mt19937_64 random;
  uint64_t timeouts = 0;
  unsigned fruitlessTimeouts = 0;
  unsigned spins = 0;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_CLUSTER_H
