//===- Barrier.cpp - Barriers of a warp, a CTA and a cluster --------------===//

#include "Instructions/Memory.h"

namespace quartile::sim {

VectorClock releaseTo(Warp &warp, bool isRelaxed) {
  return isRelaxed && warp.cluster.checks.has(Check::RelaxedOrder)
             ? warp.fenceClock
             : warp.release();
}

/// Lanes may meet at different instructions, so this is not a convergence.
static Action decodeWarpBarrier(Decoder &decoder) {
  return [mask = decoder.source(b32Type)](Warp &warp, LaneMask lanes) {
    LaneMask members = lanes;
    for (unsigned lane : EachLane(lanes))
      members |= warp.regs.getDefined(mask, lane, "a lane mask");
    warp.atWarpBarrier |= lanes;
    warp.wait({[&warp, members, lanes] {
                 if (!(members & warp.getLiveLanes() & ~warp.atWarpBarrier)) {
                   warp.atWarpBarrier &= ~members;
                   warp.noteLanesMet();
                 }
                 return !(warp.atWarpBarrier & lanes);
               },
               [] { return "the other lanes of the warp"; }});
  };
}

static std::string describeArrivals(const Rendezvous &barrier, unsigned live) {
  return format("{0} of {1} warps have arrived", barrier.arrivedWarps,
                barrier.expectedWarps.value_or(live));
}

/// Counts a warp in at a named barrier.
static void arrive(Warp &warp, Rendezvous &barrier,
                   std::optional<uint64_t> threads) {
  std::optional<unsigned> warps;
  if (threads) {
    if (*threads == 0 || *threads % warpSize)
      fail(Check::Operand,
           "a barrier counts a positive multiple of 32 threads, not {0}",
           *threads);
    warps = *threads / warpSize;
  }
  unsigned all = warp.cta.warps.size();
  if (barrier.arrivedWarps &&
      barrier.expectedWarps.value_or(all) != warps.value_or(all))
    fail(Check::BarrierState,
         "this barrier is to count {0} threads, but warps that are already "
         "there count {1}",
         warps.value_or(all) * warpSize,
         barrier.expectedWarps.value_or(all) * warpSize);

  barrier.expectedWarps = warps;
  barrier.open->clock.join(warp.release());
  ++barrier.arrivedWarps;
  barrier.completeIfFull(warp.cta.liveWarps);
  warp.cluster.noteProgress();
}

static Action decodeNamedBarrier(Decoder &decoder) {
  enum Kind : uint8_t { Sync, Arrive, Reduce };
  enum Tally : uint8_t { Count, And, Or };
  decoder.accept("cta");
  decoder.accept("aligned");
  decoder.instruction.convergence = Instruction::Convergence::Warp;
  auto kind = static_cast<Kind>(decoder.expectOneOf({"sync", "arrive", "red"}));

  Tally tally = Count;
  Reg result;
  if (kind == Reduce) {
    tally = static_cast<Tally>(decoder.expectOneOf({"popc", "and", "or"}));
    decoder.expect(tally == Count ? "u32" : "pred");
    result = decoder.result(tally == Count ? b32Type : predType);
  }
  Reg number = decoder.source(b32Type);
  std::optional<Reg> count;
  if (decoder.getOperandCount() > (kind == Reduce ? 3U : 1U))
    count = decoder.source(b32Type);
  Predicate vote = kind == Reduce ? decoder.predicate() : Predicate();

  return [=](Warp &warp, LaneMask lanes) {
    uint64_t id = warp.regs.getUniform(number, lanes, "a barrier's number");
    if (id >= Cta::barrierCount)
      fail(Check::Operand, "there is no barrier {0}: a CTA has {1}", id,
           Cta::barrierCount);
    Rendezvous &barrier = warp.cta.barriers[id];
    std::shared_ptr<Rendezvous::Outcome> outcome = barrier.open;
    if (kind == Reduce) {
      outcome->voters += std::popcount(lanes);
      outcome->votes += std::popcount(warp.regs.test(vote, lanes));
    }
    std::optional<uint64_t> threads;
    if (count)
      threads = warp.regs.getUniform(*count, lanes, "a barrier's count");
    if (Recorder *recorder = warp.recorder) {
      recorder->noteSignal(warp.getSite(), warp.cta.rank,
                           {&barrier, barrier.phase});
      if (kind != Arrive)
        recorder->noteWait(warp.getSite(), {&barrier, barrier.phase});
    }
    arrive(warp, barrier, threads);
    if (kind == Arrive)
      return;

    auto tryFinish = [=, &warp] {
      if (!outcome->isComplete)
        return false;
      warp.clock.join(outcome->clock);
      unsigned votes = outcome->votes;
      if (kind == Reduce)
        warp.regs.fill(result, lanes,
                       std::array<unsigned, 3>{votes, votes == outcome->voters,
                                               votes != 0}[tally]);
      return true;
    };
    warp.wait({tryFinish, [id, &warp, &barrier] {
                 return format("barrier {0}, where {1}", id,
                               describeArrivals(barrier, warp.cta.liveWarps));
               }});
  };
}

static void waitForCluster(Warp &warp, LaneMask) {
  if (!warp.clusterPhase)
    fail(Check::BarrierState,
         "the warp waits at the cluster barrier without having arrived");
  Rendezvous &barrier = warp.cluster.barrier;
  if (warp.recorder)
    warp.recorder->noteWait(warp.getSite(), {&barrier, *warp.clusterPhase});
  warp.wait({[&] {
               if (warp.clusterPhase == barrier.phase)
                 return false;
               warp.clock.join(barrier.last->clock);
               warp.clusterPhase.reset();
               return true;
             },
             [&] {
               return "the cluster barrier, where " +
                      describeArrivals(barrier, warp.cluster.liveWarps);
             }});
}

static Action decodeClusterBarrier(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  decoder.accept("aligned");
  decoder.instruction.convergence = Instruction::Convergence::Warp;
  if (decoder.expectOneOf({"arrive", "wait"})) {
    decoder.accept("acquire");
    return waitForCluster;
  }
  bool isRelaxed = decoder.acceptOneOf({"release", "relaxed"}).value_or(0);
  return [isRelaxed](Warp &warp, LaneMask) {
    if (warp.clusterPhase)
      fail(Check::BarrierState,
           "the warp arrives at the cluster barrier twice without waiting");
    Rendezvous &barrier = warp.cluster.barrier;
    warp.clusterPhase = barrier.phase;
    // The signal has to reach the other CTAs.
    if (warp.recorder)
      warp.recorder->noteSignal(warp.getSite(),
                                (warp.cta.rank + 1) % warp.cluster.ctas.size(),
                                {&barrier, barrier.phase});
    barrier.open->clock.join(releaseTo(warp, isRelaxed));
    barrier.open->clock[warp.cta.startAgent].done = 1;
    ++barrier.arrivedWarps;
    barrier.completeIfFull(warp.cluster.liveWarps);
    warp.cluster.noteProgress();
  };
}

void addBarrierOpcodes(OpcodeTable &table) {
  table["bar.warp.sync"] = decodeWarpBarrier;
  table["bar"] = table["barrier"] = decodeNamedBarrier;
  table["barrier.cluster"] = decodeClusterBarrier;
}

} // namespace quartile::sim
