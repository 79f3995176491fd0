//===- Replay.cpp - Run recorded warps against the clock ------------------===//
//
// The warp whose time is earliest goes next, one step or one event at a time.
// Every unit serves requests in order, so an asynchronous operation knows its
// end when it is issued. Only a gate can make a warp sleep.
//
//===----------------------------------------------------------------------===//

#include "Clock/Replay.h"

#include "Clock/Multiprocessor.h"

#include "llvm/ADT/DenseMap.h"

#include <deque>
#include <queue>

namespace quartile::sim {
namespace {

/// How far a warp may run ahead of its accesses to shared memory and L1, and of
/// its writes to L2, before their queues are full.
constexpr double accessQueueCycles = 48;
constexpr double writeQueueCycles = 256;

/// When something is ready, and what was last to hold it up.
struct Moment {
  void include(Moment other) {
    if (other.time > time)
      *this = other;
  }

  double time = 0;
  Cause cause;
};

struct RunningCluster;

struct RunningWarp {
  RunningCluster *cluster = nullptr;
  unsigned rank = 0;
  unsigned quarter = 0;
  std::optional<Track> track;
  double time = 0;

  llvm::ArrayRef<Event> events;
  const Block *block = nullptr;
  llvm::ArrayRef<Step> steps;
  /// Of an unrolled loop, those whose loads are still in flight.
  unsigned overlappedTrips = 0;
  /// The step whose instructions have run, but whose effect is not over.
  const Step *acting = nullptr;
  /// What that effect has produced so far.
  Moment outcome;
  /// The read that the deliveries of a bulk copy wait for.
  std::optional<MemorySystem::Answer> source;
  double copyStart = 0;
  /// When the tensor maps of its copies so far have all come.
  double mapsReady = 0;

  std::vector<Moment> scoreboard;
  /// Waits whose gates must open before the warp goes on, or passes the branch
  /// that needs their answer.
  llvm::SmallVector<const Event *, 2> waits;
  bool mustWait = false;

  struct Operations {
    Moment last;
    std::deque<Moment> groups;
  };
  std::array<Operations, queueCount> queues;
  Moment lastRead;
  Moment lastWrite;
  Moment lastInPipe;
  /// When its latest operations leave the tensor core's queue.
  std::deque<double> mmaEnds;
};

struct OpeningGate {
  uint32_t missingSignals = 0;
  Moment opening;
  llvm::SmallVector<RunningWarp *, 0> sleepers;
};

struct RunningCluster {
  unsigned taskIndex = 0;
  unsigned liveWarps = 0;
  double end = 0;
  std::vector<RunningWarp> warps;
  std::vector<OpeningGate> gates;
};

class Replay {
public:
  Replay(const Recording &recording, llvm::ArrayRef<Task> tasks,
         unsigned residents, Schedule &schedule, const Gpu &gpu,
         MemorySystem &memory, Timeline &timeline);

  ReplayTimes run();

private:
  const Task &getTask(const RunningWarp &warp) const {
    return tasks[warp.cluster->taskIndex];
  }
  const Operation &getOperation(unsigned pc) const {
    return schedule.operations[pc];
  }
  llvm::ArrayRef<Role> getRoles(const ClusterTrace &trace);
  void start(RunningCluster &cluster, double now);
  void wake(RunningWarp &warp) { ready.emplace(warp.time, turns++, &warp); }
  void exit(RunningWarp &warp);

  bool advance(RunningWarp &warp);
  void stall(RunningWarp &warp, unsigned pc, Moment until,
             uint32_t ringOffset = 0);
  void delay(RunningWarp &warp, unsigned pc, double cycles);
  bool passGates(RunningWarp &warp);
  void runStep(RunningWarp &warp);
  void spill(RunningWarp &warp, const Step &step);
  void finishEffect(RunningWarp &warp);
  void enterBlock(RunningWarp &warp);
  void leaveBlock(RunningWarp &warp);

  void handle(RunningWarp &warp, const Event &event);
  void accessByThreads(RunningWarp &warp, const Event &event);
  void copyInBulk(RunningWarp &warp, const Event &event);
  void deliver(RunningWarp &warp, const Event &event);
  void multiply(RunningWarp &warp, const Event &event);
  void arrive(RunningWarp &warp, const Event &event);
  void retire(RunningWarp &warp, const Event &event);
  void signal(RunningCluster &cluster, uint32_t gate, Moment moment,
              bool isRemote = false);

  const Recording &recording;
  llvm::ArrayRef<Task> tasks;
  Schedule &schedule;
  const Gpu &gpu;
  MemorySystem &memory;
  Timeline &timeline;

  std::vector<Multiprocessor> sms;
  std::vector<RunningCluster> places;
  Server starter;
  unsigned nextTask = 0;
  llvm::DenseMap<const ClusterTrace *, std::vector<Role>> roles;

  /// Warps that are ready at the same time go in the order of their turns.
  using Turn = std::tuple<double, uint64_t, RunningWarp *>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready;
  uint64_t turns = 0;
  ReplayTimes times;
};

Replay::Replay(const Recording &recording, llvm::ArrayRef<Task> tasks,
               unsigned residents, Schedule &schedule, const Gpu &gpu,
               MemorySystem &memory, Timeline &timeline)
    : recording(recording), tasks(tasks), schedule(schedule), gpu(gpu),
      memory(memory), timeline(timeline), places(residents) {
  for (unsigned rank = 0; rank < recording.clusterSize; ++rank)
    sms.emplace_back(gpu, rank == 0 ? &timeline : nullptr);
  times.taskEnds.resize(tasks.size());
}

//===----------------------------------------------------------------------===//
// Clusters
//===----------------------------------------------------------------------===//

/// Those of the first CTA's warps.
llvm::ArrayRef<Role> Replay::getRoles(const ClusterTrace &trace) {
  std::vector<Role> &found = roles[&trace];
  while (found.size() < recording.warpsPerCta)
    found.push_back(findRole(trace.warps[found.size()], schedule.operations,
                             *recording.program));
  return found;
}

void Replay::start(RunningCluster &cluster, double now) {
  if (nextTask == tasks.size())
    return;
  const ClusterTrace &trace = *tasks[nextTask].trace;
  unsigned place = &cluster - places.data();
  now = starter.reserve(now, gpu.ctaInterval);
  cluster.taskIndex = nextTask++;
  cluster.liveWarps = trace.warps.size();
  cluster.gates.clear();
  for (const Gate &gate : trace.gates)
    cluster.gates.push_back({gate.signals});

  llvm::ArrayRef<Role> warpRoles = getRoles(trace);
  cluster.warps.assign(trace.warps.size(), {});
  for (auto [index, warp] : llvm::enumerate(cluster.warps)) {
    warp.cluster = &cluster;
    warp.rank = index / recording.warpsPerCta;
    warp.quarter =
        ((place * recording.warpsPerCta) + (index % recording.warpsPerCta)) %
        quarterCount;
    if (warp.rank == 0 && warpRoles[index] != Role::Idle &&
        !llvm::is_contained(warpRoles.take_front(index), warpRoles[index]))
      warp.track = {place, warpRoles[index]};
    warp.time = now;
    warp.events = trace.warps[index];
    warp.scoreboard.resize(schedule.getTokenCount());
    wake(warp);
  }
}

void Replay::exit(RunningWarp &warp) {
  RunningCluster &cluster = *warp.cluster;
  cluster.end = std::max({cluster.end, warp.time, warp.lastRead.time});
  times.end = std::max({times.end, cluster.end, warp.lastWrite.time});
  if (--cluster.liveWarps)
    return;
  times.taskEnds[cluster.taskIndex] = cluster.end;
  start(cluster, cluster.end + gpu.ctaLatency);
}

ReplayTimes Replay::run() {
  for (RunningCluster &cluster : places)
    start(cluster, 0);
  while (!ready.empty()) {
    RunningWarp &warp = *std::get<RunningWarp *>(ready.top());
    ready.pop();
    while (advance(warp)) {
      if (!ready.empty() && warp.time > std::get<double>(ready.top())) {
        wake(warp);
        break;
      }
    }
  }
  assert(nextTask == tasks.size() && "every recorded gate opens");
  return std::move(times);
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

void Replay::stall(RunningWarp &warp, unsigned pc, Moment until,
                   uint32_t ringOffset) {
  if (until.time <= warp.time)
    return;
  if (warp.track)
    timeline.noteWarp(*warp.track, pc, until.cause, warp.time, until.time,
                      ringOffset);
  warp.time = until.time;
}

void Replay::delay(RunningWarp &warp, unsigned pc, double cycles) {
  stall(warp, pc, {warp.time + cycles});
}

/// Returns false if the warp has gone to sleep.
bool Replay::passGates(RunningWarp &warp) {
  for (; !warp.waits.empty(); warp.waits.pop_back()) {
    const Event &wait = *warp.waits.back();
    OpeningGate &gate = warp.cluster->gates[wait.gate];
    if (gate.missingSignals) {
      gate.sleepers.push_back(&warp);
      return false;
    }
    uint32_t offset = getTask(warp).trace->gates[wait.gate].offset;
    if (offset && warp.track)
      timeline.noteRing(wait.pc, offset);
    stall(warp, wait.pc, gate.opening, offset);
  }
  warp.mustWait = false;
  return true;
}

void Replay::runStep(RunningWarp &warp) {
  const Step &step = warp.steps.front();
  Moment operands;
  for (Token token :
       warp.overlappedTrips ? llvm::ArrayRef<Token>() : step.needs)
    operands.include(warp.scoreboard[token]);
  // Units are reserved in the order of time, so others may have to go first.
  if (operands.time > warp.time)
    return stall(warp, step.pc, operands);

  stall(warp, step.pc, {sms[warp.rank].run(warp.time, step, warp.quarter)});
  if (step.spilled.stored + step.spilled.loaded > 0)
    spill(warp, step);
  warp.steps = warp.steps.drop_front();
  if (getOperation(step.pc).effect != Effect::None)
    warp.acting = &step;
  warp.outcome = {};
  warp.source.reset();
}

void Replay::spill(RunningWarp &warp, const Step &step) {
  Multiprocessor &sm = sms[warp.rank];
  MemorySystem::Answer answer =
      memory.spill(warp.time, step.spilled, getTask(warp).crowd);
  double served =
      std::max({answer.served, sm.receive(warp.time, answer.bytes),
                sm.send(warp.time, step.spilled.stored * warpSize)});
  stall(warp, step.pc, {served - writeQueueCycles, {State::Spills, step.pc}});
}

/// What an instruction does once its events are over, or if it has none.
void Replay::finishEffect(RunningWarp &warp) {
  const Step &step = *std::exchange(warp.acting, nullptr);
  const Operation &operation = getOperation(step.pc);
  RunningWarp::Operations &queue =
      warp.queues[static_cast<unsigned>(operation.queue)];
  switch (operation.effect) {
  case Effect::Load:
    warp.outcome.include(
        {warp.time + gpu.sharedLatency, {State::SharedLoad, step.pc}});
    break;
  case Effect::Enqueue:
    if (operation.queue == Queue::TensorMemory)
      warp.outcome = {operation.latency +
                          sms[warp.rank].transfer(warp.time,
                                                  operation.transferCycles,
                                                  warp.quarter),
                      {State::TensorMemory, step.pc}};
    queue.last.include(warp.outcome);
    break;
  case Effect::Commit:
    queue.groups.push_back(queue.last);
    break;
  case Effect::Poll:
    delay(warp, step.pc, gpu.pollLatency);
    break;
  case Effect::Block:
    warp.mustWait = true;
    break;
  case Effect::Branch:
    warp.mustWait = operation.needsAnswer;
    delay(warp, step.pc, operation.latency);
    break;
  default:
    break;
  }
  if (operation.isLate())
    warp.scoreboard[step.result] = warp.outcome;
}

void Replay::enterBlock(RunningWarp &warp) {
  unsigned pc = warp.events.consume_front().pc;
  warp.block = &schedule.getBlock(pc);
  warp.steps = warp.block->steps;
  if (warp.block->unrolling == 1)
    return;
  // Only the last trip of an unrolled group waits for the loads.
  const Event *next =
      std::ranges::find(warp.events, Event::Kind::Block, &Event::kind);
  bool repeats = next != warp.events.end() && next->pc == pc;
  warp.overlappedTrips =
      repeats ? (warp.overlappedTrips + 1) % warp.block->unrolling : 0;
}

void Replay::leaveBlock(RunningWarp &warp) {
  const Block &block = *std::exchange(warp.block, nullptr);
  llvm::SmallVector<Moment, 16> sources;
  for (auto [to, from] : block.handovers)
    sources.push_back(warp.scoreboard[from]);
  for (auto [handover, source] : llvm::zip(block.handovers, sources))
    warp.scoreboard[handover.first] = source;
}

/// Does the next small thing, and returns whether the warp can go on.
bool Replay::advance(RunningWarp &warp) {
  if (warp.mustWait)
    return passGates(warp);
  const Event *event = warp.events.empty() ? nullptr : &warp.events.front();
  bool isAction = event && event->kind != Event::Kind::Block;

  if (warp.acting && !(isAction && event->pc == warp.acting->pc)) {
    finishEffect(warp);
  } else if (!warp.acting && !warp.steps.empty()) {
    runStep(warp);
  } else if (isAction) {
    // With no step acting, it comes from lanes that had left this block.
    warp.events = warp.events.drop_front();
    handle(warp, *event);
  } else if (warp.block) {
    leaveBlock(warp);
  } else if (event) {
    enterBlock(warp);
  } else {
    exit(warp);
    return false;
  }
  return true;
}

//===----------------------------------------------------------------------===//
// Events
//===----------------------------------------------------------------------===//

void Replay::handle(RunningWarp &warp, const Event &event) {
  const Operation &operation = getOperation(event.pc);
  switch (event.kind) {
  case Event::Kind::Shared:
  case Event::Kind::Read:
  case Event::Kind::Write:
    return accessByThreads(warp, event);
  case Event::Kind::BulkRead:
  case Event::Kind::BulkWrite:
    return copyInBulk(warp, event);
  case Event::Kind::Delivery:
    return deliver(warp, event);
  case Event::Kind::TensorWork:
  case Event::Kind::TensorCopy:
    return multiply(warp, event);
  case Event::Kind::MapFetch:
    warp.mapsReady = std::max(warp.mapsReady,
                              sms[warp.rank].fetchMap(warp.time, event.amount));
    return;
  case Event::Kind::Signal:
    return arrive(warp, event);
  case Event::Kind::Wait:
    warp.waits.push_back(&event);
    warp.mustWait = !warp.acting;
    return;
  case Event::Kind::Retire:
    return retire(warp, event);
  case Event::Kind::Fence:
    if (operation.effect == Effect::GlobalFence)
      stall(warp, event.pc, warp.lastWrite);
    return stall(warp, event.pc,
                 {warp.time + operation.latency, {State::Fence, event.pc}});
  case Event::Kind::Block:
    llvm_unreachable("blocks are not actions");
  }
}

void Replay::accessByThreads(RunningWarp &warp, const Event &event) {
  Multiprocessor &sm = sms[warp.rank];
  double now = warp.time;
  double crowd = getTask(warp).crowd;
  // A copy writes shared memory in the passes in which it goes through L1.
  bool isCopy = getOperation(event.pc).effect == Effect::Enqueue;
  double served =
      event.kind == Event::Kind::Shared
          ? sm.access(now, isCopy ? 0 : event.passes)
          : sm.access(now, event.amount / double(lineBytes), event.passes);
  Cause queueing{State::SharedLoad, event.pc};
  warp.outcome.include({served + gpu.sharedLatency, queueing});
  stall(warp, event.pc, {served - accessQueueCycles, queueing});

  if (event.kind == Event::Kind::Shared && event.amount) {
    served = sm.reachPeer(now, event.amount);
    warp.outcome.include({served + gpu.remoteLatency, queueing});
    stall(warp, event.pc, {served - writeQueueCycles, queueing});
  } else if (event.kind == Event::Kind::Read) {
    Cause cause{isCopy ? State::Copy : State::GlobalLoad, event.pc};
    if (std::optional<double> arrival = memory.findInL1(event)) {
      warp.lastRead.include({*arrival, cause});
    } else if (MemorySystem::Answer answer = memory.read(now, event, crowd);
               answer.bytes > 0) {
      served = std::max({served, answer.served, sm.receive(now, answer.bytes)});
      warp.lastRead.include({served + answer.latency, cause});
      if (!isCopy)
        memory.noteInL1(event, warp.lastRead.time);
    }
    // L1 answers in order, so a hit waits for the misses before it.
    warp.outcome.include({warp.lastRead.time, cause});
  } else if (event.kind == Event::Kind::Write) {
    Cause cause{State::Store, event.pc};
    served = std::max(
        {served, sm.send(now, event.amount), memory.write(now, event, crowd)});
    warp.lastWrite.include({served + gpu.l2Latency, cause});
    // An atomic operation is done in L2.
    warp.outcome.include(warp.lastWrite);
    stall(warp, event.pc, {served - writeQueueCycles, cause});
  }
}

void Replay::copyInBulk(RunningWarp &warp, const Event &event) {
  Multiprocessor &sm = sms[warp.rank];
  double crowd = getTask(warp).crowd;
  delay(warp, event.pc, gpu.tmaIssueCycles);
  double start = warp.copyStart =
      sm.startCopy(std::max(warp.time, warp.mapsReady), event);
  if (event.kind == Event::Kind::BulkRead) {
    warp.source = memory.read(start, event, crowd);
    warp.source->served = std::max(warp.source->served, sm.getTmaEnd());
    warp.source->latency += gpu.tmaLatency;
    return;
  }
  double served = std::max({sm.getTmaEnd(), sm.send(start, event.amount),
                            memory.write(start, event, crowd)});
  warp.outcome.include({served + gpu.tmaLatency, {State::Store, event.pc}});
  warp.lastWrite.include({served + gpu.l2Latency, {State::Store, event.pc}});
}

void Replay::deliver(RunningWarp &warp, const Event &event) {
  MemorySystem::Answer source =
      warp.source.value_or(MemorySystem::Answer{warp.time, gpu.remoteLatency});
  double received = sms[event.place].receive(
      warp.source ? warp.copyStart : warp.time, event.amount);
  signal(*warp.cluster, event.gate,
         {std::max(source.served, received) + source.latency,
          {State::Copy, event.pc}});
}

void Replay::multiply(RunningWarp &warp, const Event &event) {
  const Operation &operation = getOperation(event.pc);
  bool isWgmma = operation.effect == Effect::Enqueue;
  delay(warp, event.pc, operation.latency);
  double end = sms[warp.rank].multiply(
      warp.time, event, isWgmma ? std::optional(warp.quarter) : std::nullopt);
  Cause cause{State::TensorCore, event.pc};
  warp.lastInPipe = warp.outcome = {end + gpu.mmaLatency, cause};
  if (operation.isSerialized)
    stall(warp, event.pc, warp.outcome);
  warp.mmaEnds.push_back(end);
  if (warp.mmaEnds.size() > gpu.mmaQueueDepth) {
    stall(warp, event.pc, {warp.mmaEnds.front(), cause});
    warp.mmaEnds.pop_front();
  }
}

void Replay::arrive(RunningWarp &warp, const Event &event) {
  const Operation &operation = getOperation(event.pc);
  if (operation.effect == Effect::Release) {
    stall(warp, event.pc, warp.lastWrite);
    stall(warp, event.pc,
          {warp.time + operation.latency, {State::Fence, event.pc}});
  }
  Moment moment{warp.time, {State::OtherWarps, event.pc}};
  if (operation.effect == Effect::ArriveAfterCopies)
    moment.include(warp.queues[static_cast<unsigned>(Queue::Copies)].last);
  else if (operation.effect == Effect::ArriveAfterPipe)
    moment.include(warp.lastInPipe);
  signal(*warp.cluster, event.gate, moment, event.place != warp.rank);
}

void Replay::retire(RunningWarp &warp, const Event &event) {
  Queue kind = getOperation(event.pc).queue;
  RunningWarp::Operations &queue = warp.queues[static_cast<unsigned>(kind)];
  Moment done;
  for (; queue.groups.size() > event.amount; queue.groups.pop_front())
    done = queue.groups.front();
  stall(warp, event.pc, event.amount == 0 ? queue.last : done);
}

void Replay::signal(RunningCluster &cluster, uint32_t index, Moment moment,
                    bool isRemote) {
  if (index == Event::noGate)
    return;
  OpeningGate &gate = cluster.gates[index];
  double travel = isRemote ? gpu.remoteLatency / 2 : 0;
  bool isMBarrier = tasks[cluster.taskIndex].trace->gates[index].offset != 0;
  moment.time += isMBarrier ? travel + gpu.wakeLatency
                            : std::max(travel, gpu.barrierLatency);
  gate.opening.include(moment);
  if (--gate.missingSignals == 0)
    for (RunningWarp *sleeper : std::exchange(gate.sleepers, {}))
      wake(*sleeper);
}

} // namespace

ReplayTimes replay(const Recording &recording, llvm::ArrayRef<Task> tasks,
                   unsigned residents, Schedule &schedule, const Gpu &gpu,
                   MemorySystem &memory, Timeline &timeline) {
  return Replay(recording, tasks, residents, schedule, gpu, memory, timeline)
      .run();
}

} // namespace quartile::sim
