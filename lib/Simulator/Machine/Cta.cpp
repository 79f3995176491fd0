//===- Cta.cpp - A CTA: its warps, memories and barriers ------------------===//

#include "Machine/Cta.h"

#include "Machine/Cluster.h"

namespace quartile::sim {

void Rendezvous::completeIfFull(unsigned liveWarps) {
  if (arrivedWarps == 0 || arrivedWarps < expectedWarps.value_or(liveWarps))
    return;
  if (!expectedWarps)
    open->clock.join(exited);
  exited.join(exitedLate);
  open->isComplete = true;
  last = std::exchange(open, std::make_shared<Outcome>());
  arrivedWarps = 0;
  ++phase;
}

Cta::Cta(Cluster &cluster, unsigned rank, Dim3 id)
    : cluster(cluster), rank(rank), id(id),
      startAgent(cluster.addAgent(Engine::Thread)),
      shared(*this,
             cluster.grid.program.dynamicSharedOffset +
                 cluster.grid.options.sharedBytes,
             cluster.checks) {
  if (cluster.grid.options.console.report)
    meter = std::make_unique<Meter>();
  unsigned threads = getVolume(cluster.grid.options.block);
  for (unsigned first = 0; first < threads; first += warpSize)
    warps.emplace_back(*this, liveWarps++,
                       lowBits(std::min(threads - first, warpSize)));
}

MBarrier &Cta::getMBarrier(uint32_t offset) {
  if (offset % 8)
    fail(Check::Misaligned, "misaligned mbarrier at {0}",
         shared.describe(offset));
  shared.peek(offset, 8);
  return mbarriers.try_emplace(offset, *this, offset).first->second;
}

TensorMemory &Cta::getTensorMemory() {
  if (!tensorMemory)
    tensorMemory.emplace(*this, cluster.checks);
  return *tensorMemory;
}

Cta &Cta::getPeer() const {
  if ((rank ^ 1) >= cluster.ctas.size())
    fail(Check::Operand,
         "cta_group::2 needs a pair of CTAs, but the cluster has {0}",
         cluster.ctas.size());
  return cluster.getRemoteCta(rank ^ 1);
}

void Cta::noteWarpExit(const Warp &warp) {
  --liveWarps;
  for (Rendezvous &barrier : barriers) {
    barrier.exited.join(warp.clock);
    barrier.completeIfFull(liveWarps);
  }
}

void Cta::checkAtEnd() const {
  if (tensorMemory)
    tensorMemory->checkAllFreed();
  for (const auto &[offset, mbarrier] : mbarriers)
    mbarrier.checkBalanced();
  VectorClock atExit;
  for (const Warp &warp : warps)
    atExit.join(warp.clock);
  shared.checkQuiet(atExit);
  for (const auto &[agent, commit] : remoteCommits)
    if (atExit.get(agent).done < commit.first)
      failUnlessWaived(
          cluster.checks, Check::QuietExit,
          "a CTA exits while a commit may still arrive there, at rank {0}\n"
          "  the CTA needs a wait for that commit, or for a later one\n"
          "  it was made by {1}",
          rank, cluster.describe(commit.second));
}

} // namespace quartile::sim
