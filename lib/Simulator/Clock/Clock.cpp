//===- Clock.cpp - Predict a launch's time from its recording -------------===//

#include "quartile/Simulator/Clock.h"

#include "Clock/Occupancy.h"
#include "Clock/Peepholes.h"
#include "Clock/Replay.h"
#include "Clock/Spills.h"

namespace quartile::sim {

/// The cycles that the work which was not replayed takes, at the pace of the
/// steady tasks. Their first wave starts cold and all at once, so it is left
/// out.
static double extrapolate(const Plan &plan, llvm::ArrayRef<double> taskEnds,
                          unsigned residents, double dramCycles) {
  if (plan.skippedWork == 0)
    return 0;
  std::vector<std::pair<double, double>> endsAndWork;
  for (auto [end, task] : llvm::zip(taskEnds, plan.tasks))
    endsAndWork.emplace_back(end, task.trace->work);
  llvm::sort(endsAndWork);
  endsAndWork.resize(std::min<size_t>(endsAndWork.size(), plan.steadyTasks));
  if (endsAndWork.size() <= residents)
    return 0;

  double work = 0;
  for (auto [end, each] : llvm::drop_begin(endsAndWork, residents))
    work += each;
  double cycles = endsAndWork.back().first - endsAndWork[residents - 1].first;
  // Writes run ahead of DRAM for a few waves, but not for all.
  double allWork = 0;
  for (const Task &task : plan.tasks)
    allWork += task.trace->work;
  return plan.skippedWork * std::max(cycles / work, dramCycles / allWork);
}

const std::string &getPtx(const Recording &recording) {
  return recording.program->text;
}

bool maySpill(const Recording &recording) {
  return isShortOfRegisters(*recording.program, recording.warpsPerCta);
}

Prediction predict(const Recording &recording, const Gpu &gpu,
                   const Conditions &conditions) {
  const Program &program = *recording.program;
  DataFlow flow(program);
  std::vector<Operation> operations = selectOperations(flow, gpu);
  for (Operation &operation : operations)
    operation.isSerialized =
        conditions.serializesWgmma && operation.queue == Queue::Wgmma;
  placeSpills(flow, operations, conditions.spills);
  Schedule schedule(flow, std::move(operations));

  Prediction prediction;
  prediction.registers =
      conditions.registers
          ? *conditions.registers
          : estimateRegisters(flow, schedule.operations, recording.warpsPerCta);
  unsigned residents =
      countResidents(program, {recording.warpsPerCta, prediction.registers,
                               recording.sharedBytes, recording.tensorColumns});
  unsigned groups =
      program.target.capacities.countClusterPlaces(recording.clusterSize);
  Plan plan = planWaves(recording, groups, residents);
  uint64_t places = uint64_t(groups) * residents;

  Timeline timeline(program);
  MemorySystem memory(
      recording, gpu, conditions,
      {.onGpu = std::min(plan.clusters, places),
       .onSm = std::min<uint64_t>(residents, plan.tasks.size())},
      timeline);
  ReplayTimes times =
      replay(recording, plan.tasks, residents, schedule, gpu, memory, timeline);

  prediction.timelineCycles = times.end;
  prediction.cycles = (times.end * plan.stretch) +
                      extrapolate(plan, times.taskEnds, residents,
                                  timeline.getBusyCycles(Unit::Dram));
  prediction.seconds = gpu.launchSeconds + (prediction.cycles / gpu.hertz);
  prediction.residents = residents;
  prediction.busySms =
      std::min<uint64_t>(plan.clusters, groups) * recording.clusterSize;
  prediction.waves = static_cast<double>(plan.clusters) / places;
  timeline.finish(prediction);
  return prediction;
}

} // namespace quartile::sim
