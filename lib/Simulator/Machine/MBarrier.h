//===- MBarrier.h - The state of an mbarrier --------------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_MACHINE_MBARRIER_H
#define QUARTILE_SIMULATOR_MACHINE_MBARRIER_H

#include "Machine/Recorder.h"

namespace quartile::sim {

class Cta;

class MBarrier {
public:
  MBarrier(Cta &cta, uint32_t offset);

  void initialize(uint64_t count, const Accessor &accessor);
  void invalidate(const Accessor &accessor);

  /// Checks an operation by a thread, which must be ordered after `initialize`.
  void touch(const Accessor &accessor);
  /// Checks a signal from an operation that was issued with `clock`. Returns
  /// false if the barrier is gone and the signal is to be dropped.
  bool acceptsSignal(const VectorClock &clock) const;

  /// Makes what `clock` knows visible to those who wait for this phase.
  void publish(const VectorClock &clock) { arriving.join(clock); }
  /// Notes that this phase ends after a copy that was issued with `clock`. The
  /// copy shows nobody its issuer's writes, but its issuer's waits are over.
  void follow(const VectorClock &clock) { arriving.follow(clock); }
  void arrive(uint64_t count);
  /// The arrival of an asynchronous operation that has finished.
  void signal(const VectorClock &clock);
  void addPending(unsigned count) { pending += count; }
  void dropExpected(unsigned count) { expected -= count; }
  /// Adds to the bytes outstanding; negative when they land.
  void addBytes(int64_t delta);

  /// The accessor for a copy that is about to complete on this barrier.
  Accessor getCopyAccessor(Site site, const VectorClock &clock) const {
    return {site, Engine::BulkLoad, agent, completions + 1, &clock};
  }

  /// For the recorder, the open phase and the one before it.
  Phase getOpenPhase() const { return {this, completions + 1, offset}; }
  Phase getLastPhase() const { return {this, completions, offset}; }
  /// Tells the recorder, if there is one, that a promised signal arrives now.
  void redeem(Recorder::Ticket ticket) const;

  const Cta &getCta() const { return cta; }
  uint64_t getPhase() const { return phase; }
  bool hasCompleted(unsigned parity) const { return phase % 2 != parity; }
  /// Notes a successful wait, and returns what the waiter learns.
  const VectorClock &observe(const Accessor &waiter);

  /// Checks that no bytes are unaccounted for, at the CTA's exit.
  void checkBalanced() const;
  std::string describe() const;

private:
  struct Waiter {
    Site site;
    AgentId agent;
    uint32_t time;
  };

  void advanceIfComplete();
  void checkWaitersKeptUp() const;

  Cta &cta;
  uint32_t offset;
  AgentId agent;

  bool isLive = false;
  Waiter initializer = {};
  uint64_t phase = 0;
  int64_t expected = 0;
  int64_t pending = 0;
  int64_t bytes = 0;
  /// Counts phases across initialisations.
  uint32_t completions = 0;
  VectorClock arriving;
  VectorClock completed;
  /// Those who have waited since the phase last changed.
  llvm::SmallVector<Waiter> waiters;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_MBARRIER_H
