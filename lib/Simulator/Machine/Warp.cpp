//===- Warp.cpp - A warp and its control flow -----------------------------===//

#include "Machine/Warp.h"

#include "Machine/Cluster.h"

namespace quartile::sim {

uint32_t OperationQueue::retire(uint64_t keep) {
  uint32_t last = 0;
  for (; groups.size() > keep; groups.pop_front())
    last = groups.front();
  return last;
}

Warp::Warp(Cta &cta, unsigned index, LaneMask lanes)
    : cta(cta), cluster(cta.cluster), recorder(cluster.recorder.get()),
      index(index), agent(cluster.addAgent(Engine::Thread)),
      regs(cluster.grid.program.slotCount, cluster.checks),
      local(size_t(cluster.grid.program.localBytes) * warpSize),
      localPoison(local.size(), 0xFF), program(cluster.grid.program),
      clusterIndex((cta.rank * cluster.grid.getWarpsPerCta()) + index),
      live(lanes) {
  clock[agent].done = 1;
  clock[cta.startAgent].done = 1;
  parked.push_back({.lanes = lanes});
  for (const Preset &preset : program.presets) {
    if (!preset.variesByLane) {
      regs.fill(preset.reg, allLanes, preset.value(*this, 0));
      continue;
    }
    for (unsigned lane = 0; lane < warpSize; ++lane)
      regs.set(preset.reg, lane, {preset.value(*this, lane)});
  }
}

//===----------------------------------------------------------------------===//
// Paths
//===----------------------------------------------------------------------===//

void Warp::park(Path path) {
  if (!path.lanes)
    return;
  for (Path &other : parked) {
    if (other.pc != path.pc || other.wait || path.wait)
      continue;
    other.lanes |= path.lanes;
    other.hasLooped &= path.hasLooped;
    other.isConverging = false;
    return;
  }
  parked.push_back(std::move(path));
}

bool Warp::pickPath() {
  auto priority = [&](const Path &path) {
    return std::tuple(!path.canRun(), path.hasLooped,
                      program.instructions[path.pc].order);
  };
  auto *best = std::ranges::min_element(parked, {}, priority);
  if (best == parked.end() || !best->canRun())
    return false;
  if (best->hasLooped)
    for (Path &path : parked)
      path.hasLooped = false;
  current = std::move(*best);
  parked.erase(best);
  return true;
}

bool Warp::poll() {
  for (unsigned i = 0; i < parked.size();) {
    if (!parked[i].wait) {
      ++i;
      continue;
    }
    pc = parked[i].pc - 1;
    if (!cluster.locateFaults(getSite(), parked[i].wait->tryFinish)) {
      ++i;
      continue;
    }
    Path woken = std::move(parked[i]);
    parked.erase(&parked[i]);
    woken.wait = nullptr;
    park(std::move(woken));
  }
  return llvm::any_of(parked, [](const Path &path) { return path.canRun(); });
}

bool Warp::canTimeOut() const {
  return llvm::any_of(parked, [](const Path &path) {
    return path.wait && path.wait->canTimeOut;
  });
}

void Warp::describeWaits(std::string &text) const {
  for (const Path &path : parked) {
    Site site{path.wait ? path.pc - 1 : path.pc, clusterIndex};
    text += "\n  " + cluster.describe(site) + "\n    ";
    if (path.lanes != live)
      text += format("with lanes {0:x8} ", path.lanes);
    text += "waits for " +
            (path.wait ? path.wait->describe() : "the other lanes of the warp");
  }
}

void Warp::jump(LaneMask lanes, unsigned label) {
  unsigned target = program.labels[label];
  bool loops =
      program.instructions[target].order <= program.instructions[pc].order;
  if (lanes == current.lanes && parked.empty()) {
    current.pc = target;
    return;
  }
  current.lanes &= ~lanes;
  park({target, lanes, current.hasLooped || loops});
  mustRepick = true;
}

void Warp::exit(LaneMask lanes) {
  live &= ~lanes;
  current.lanes &= ~lanes;
  mustRepick = true;
  for (Path &path : parked)
    path.isConverging = false;
  cluster.noteProgress();
}

void Warp::wait(Wait wait) {
  if (wait.tryFinish())
    return;
  current.wait = std::make_shared<Wait>(std::move(wait));
  mustRepick = true;
}

void Warp::record(Event::Kind kind, uint32_t amount, uint32_t passes) const {
  if (recorder)
    recorder->note(getSite(), kind, amount, passes);
}

Recorder::Ticket Warp::promise(const Cta &to, uint32_t deliveredBytes) const {
  return recorder ? recorder->promise(getSite(), to.rank, deliveredBytes)
                  : Recorder::Ticket();
}

void Warp::notePoll(uint64_t address, uint64_t value) {
  std::array<uint64_t, 3> poll = {pc, address, value};
  if (std::exchange(lastPoll, poll) != poll)
    return;
  cluster.noteSpin();
  yield();
}

//===----------------------------------------------------------------------===//
// Execution
//===----------------------------------------------------------------------===//

bool Warp::hasConverged(const Instruction &instruction) const {
  if (instruction.convergence == Instruction::Convergence::Warp) {
    if (current.lanes == live && active != live)
      fail(Check::Convergence,
           "the whole warp must execute this instruction, but only lanes "
           "{0:x8} do",
           active);
    return current.lanes == live;
  }
  LaneMask members = 0;
  for (unsigned lane : EachLane(active)) {
    LaneMask mask =
        regs.getDefined(instruction.memberMask, lane, "a lane mask");
    if (!hasLane(mask, lane))
      fail(Check::Convergence, "lane {0} is not in its member mask {1:x8}",
           lane, mask);
    members |= mask;
  }
  return (members & live & ~current.lanes) == 0;
}

void Warp::step() {
  pc = current.pc;
  const Instruction &instruction = program.instructions[pc];
  active = current.lanes;
  if (instruction.guard)
    active = regs.test(*instruction.guard, active);
  if (active && instruction.convergence != Instruction::Convergence::None) {
    if (!hasConverged(instruction)) {
      current.isConverging = mustRepick = true;
      return;
    }
    noteLanesMet();
  }
  if (recorder && instruction.blockLength)
    record(Event::Kind::Block);
  ++current.pc;
  if (active)
    instruction.action(*this, active);
  if (!parked.empty() && !mustRepick &&
      program.instructions[current.pc].isBranchTarget) {
    current.hasLooped |=
        program.instructions[current.pc].order < instruction.order;
    mustRepick = true;
  }
}

void Warp::run(unsigned budget) {
  uint64_t end = steps + budget;
  yielded = false;
  try {
    while (steps < end && !yielded && pickPath()) {
      for (mustRepick = false; steps < end && !mustRepick && !yielded; ++steps)
        step();
      park(std::move(current));
    }
    uint64_t limit = cluster.grid.options.maxSteps;
    if (steps > limit)
      fail(Check::RunawayLoop,
           "runaway loop: a warp has executed more than the limit of {0} "
           "instructions (raise it with max_steps or QUARTILE_SIM_MAX_STEPS)",
           limit);
  } catch (Fault &fault) {
    cluster.locate(fault, getSite());
    throw;
  }
}

//===----------------------------------------------------------------------===//
// Clocks
//===----------------------------------------------------------------------===//

VectorClock Warp::release() {
  if (isJoint())
    clock[agent].issued = clock[agent].done;
  VectorClock released = clock;
  advanceEpoch();
  return released;
}

Cta &Warp::reachCta(uint64_t rank, Check check) const {
  Cta &other = cluster.getRemoteCta(rank);
  if (!clock.get(other.startAgent).done)
    failUnlessWaived(
        cluster.checks, check,
        "the CTA of rank {0} may not have started: a cluster barrier must "
        "come first",
        rank);
  return other;
}

void Warp::checkEarlierGridsEnded() const {
  if (cluster.earlierGridsAgent && !clock.get(*cluster.earlierGridsAgent).done)
    fail(Check::DependentLaunch,
         "race with an earlier grid: an access to global memory is not ordered "
         "after griddepcontrol.wait");
}

OperationQueue *Warp::findQueue(Engine engine, unsigned lane) {
  auto entry = queues.find({engine, lane});
  return entry == queues.end() ? nullptr : &entry->second;
}

OperationQueue &Warp::getQueue(Engine engine, unsigned lane) {
  auto [entry, isNew] = queues.try_emplace({engine, lane});
  if (isNew)
    entry->second.agent = cluster.addAgent(engine);
  return entry->second;
}

Accessor Warp::issue(Engine engine, unsigned lane) {
  OperationQueue &queue = getQueue(engine, lane);
  clock[queue.agent].issued = ++queue.issued;
  return {getSite(), engine, queue.agent, queue.issued, &clock};
}

void Warp::complete(const OperationQueue &queue, uint32_t time) {
  cluster.finishOperations(queue.agent, time);
  clock[queue.agent].done = std::max(clock[queue.agent].done, time);
}

} // namespace quartile::sim
