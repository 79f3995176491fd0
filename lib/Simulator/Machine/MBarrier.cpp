//===- MBarrier.cpp - The state of an mbarrier ----------------------------===//

#include "Machine/MBarrier.h"

#include "Machine/Cluster.h"

namespace quartile::sim {

static constexpr int64_t maxCount = (1 << 20) - 1;

/// Stands in shared memory for a live barrier, to show if it is overwritten.
static constexpr std::array<uint8_t, 8> marker = {'m', 'b', 'a', 'r',
                                                  'r', 'i', 'e', 'r'};

MBarrier::MBarrier(Cta &cta, uint32_t offset)
    : cta(cta), offset(offset), agent(cta.cluster.addAgent(Engine::BulkLoad)) {}

void MBarrier::initialize(uint64_t count, const Accessor &accessor) {
  if (count == 0 || count > maxCount)
    fail(Check::Operand, "an mbarrier expects 1 to {0} arrivals, not {1}",
         maxCount, count);
  if (isLive)
    failUnlessWaived(cta.cluster.checks, Check::MBarrierReuse,
                     "{0} is initialised again without mbarrier.inval",
                     describe());

  // The contents are opaque.
  std::array<uint8_t, 8> poison;
  poison.fill(0xFF);
  Bytes memory = cta.shared.access(offset, 8, Mode::Write, accessor);
  std::ranges::copy(marker, memory.data);
  std::ranges::copy(poison, memory.poison);

  isLive = true;
  initializer = {accessor.site, accessor.agent, accessor.time};
  phase = bytes = 0;
  expected = pending = static_cast<int64_t>(count);
  arriving = completed = VectorClock();
  waiters.clear();
}

void MBarrier::invalidate(const Accessor &accessor) {
  cta.shared.access(offset, 8, Mode::Write, accessor);
  if (isLive)
    checkBalanced();
  isLive = false;
}

void MBarrier::touch(const Accessor &accessor) {
  Bytes memory = cta.shared.access(offset, 8, Mode::Read, accessor);
  if (!isLive)
    fail(Check::BarrierState, "the mbarrier at {0} is not initialised",
         cta.shared.describe(offset));
  if (!std::equal(marker.begin(), marker.end(), memory.data))
    failUnlessWaived(cta.cluster.checks, Check::MBarrierOverwritten,
                     "{0} has been overwritten", describe());
}

bool MBarrier::acceptsSignal(const VectorClock &clock) const {
  bool wasInitialized = initializer.time != 0;
  if (!isLive && wasInitialized) {
    failUnlessWaived(cta.cluster.checks, Check::MBarrierReuse,
                     "the mbarrier at {0} is signalled, but is not "
                     "initialised: it has been invalidated",
                     cta.shared.describe(offset));
    return false;
  }
  if (!isLive)
    fail(Check::BarrierState,
         "the mbarrier at {0} is signalled, but is not initialised",
         cta.shared.describe(offset));
  if (clock.get(initializer.agent).done < initializer.time)
    failUnlessWaived(
        cta.cluster.checks, Check::SharedRace,
        "race on {0}: a signal is not ordered after its initialisation\n"
        "  it was initialised by {1}",
        describe(), cta.cluster.describe(initializer.site));
  return true;
}

void MBarrier::arrive(uint64_t count) {
  if (count == 0 || count > static_cast<uint64_t>(pending))
    fail(Check::BarrierState, "{0} arrivals are too many for {1}", count,
         describe());
  pending -= static_cast<int64_t>(count);
  advanceIfComplete();
}

void MBarrier::signal(const VectorClock &clock) {
  if (!acceptsSignal(clock))
    return;
  publish(clock);
  arrive(1);
}

void MBarrier::redeem(Recorder::Ticket ticket) const {
  if (cta.cluster.recorder)
    cta.cluster.recorder->redeem(ticket, getOpenPhase());
}

void MBarrier::addBytes(int64_t delta) {
  bytes += delta;
  if (std::abs(bytes) > maxCount)
    fail(Check::BarrierState, "the byte count is out of range on {0}",
         describe());
  advanceIfComplete();
}

void MBarrier::advanceIfComplete() {
  cta.cluster.noteProgress();
  if (pending != 0 || bytes > 0)
    return;
  if (bytes < 0)
    return checkBalanced();

  if (cta.cluster.checks.has(Check::MissedPhase))
    checkWaitersKeptUp();
  waiters.clear();
  ++phase;
  pending = expected;
  arriving[agent].done = ++completions;
  completed = arriving;
}

void MBarrier::checkWaitersKeptUp() const {
  for (const Waiter &waiter : waiters)
    if (Stamp known = arriving.get(waiter.agent);
        std::max(known.done, known.past) < waiter.time)
      fail(Check::MissedPhase,
           "race on {0}: the phase can complete before a wait for the one "
           "before it, which would then miss its phase\n"
           "  that wait was made by {1}",
           describe(), cta.cluster.describe(waiter.site));
}

const VectorClock &MBarrier::observe(const Accessor &waiter) {
  llvm::erase_if(waiters,
                 [&](const Waiter &old) { return old.agent == waiter.agent; });
  waiters.push_back({waiter.site, waiter.agent, waiter.time});
  return completed;
}

void MBarrier::checkBalanced() const {
  if (isLive && bytes < 0)
    failUnlessWaived(cta.cluster.checks, Check::ExpectTx,
                     "wrong expect_tx count on {0}", describe());
}

std::string MBarrier::describe() const {
  std::string text =
      format("the mbarrier at {0} (phase {1}, {2} of {3} arrivals pending",
             cta.shared.describe(offset), phase, pending, expected);
  if (bytes > 0)
    text += format(", expect_tx counts {0} bytes more than have landed", bytes);
  if (bytes < 0)
    text +=
        format(", {0} bytes more have landed than expect_tx counts", -bytes);
  return text + ")";
}

} // namespace quartile::sim
