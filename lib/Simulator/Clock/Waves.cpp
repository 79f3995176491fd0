//===- Waves.cpp - Which clusters the busiest SMs run ---------------------===//

#include "Clock/Waves.h"

#include "Machine/Grid.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <queue>

namespace quartile::sim {
namespace {

/// Of a longer launch, only so many waves are dealt out, evenly spaced.
constexpr uint64_t maxDealtWaves = 64;
/// Of those, only the first so many are replayed, and the last.
constexpr unsigned steadyWaves = 4;
/// What starting a CTA is worth, in instructions of each of its warps.
constexpr double startingWork = 100;

/// The work of every cluster, given that of some.
class WorkGuess {
public:
  explicit WorkGuess(const Recording &recording);
  double operator()(uint64_t index) const;

private:
  /// Axis 3 is the cluster's index itself.
  uint64_t getPosition(uint64_t index, unsigned along) const {
    return along == 3 ? index
                      : unflatten(index, recording.clusterCounts)[along];
  }

  const Recording &recording;
  unsigned axis = 3;
  std::multimap<uint64_t, double> byPosition;
};

/// Takes the axis along which the known work changes most smoothly.
WorkGuess::WorkGuess(const Recording &recording) : recording(recording) {
  std::optional<double> least;
  for (unsigned along : {3, 0, 1, 2}) {
    std::multimap<uint64_t, double> known;
    for (auto [index, work] : recording.work)
      known.emplace(getPosition(index, along), work);
    double roughness = 0;
    for (auto [before, after] : llvm::zip(known, llvm::drop_begin(known)))
      roughness += std::abs(after.second - before.second);
    if (!least || roughness < *least) {
      least = roughness;
      axis = along;
      byPosition = std::move(known);
    }
  }
}

double WorkGuess::operator()(uint64_t index) const {
  if (auto known = recording.work.find(index); known != recording.work.end())
    return known->second;
  uint64_t position = getPosition(index, axis);
  auto after = byPosition.lower_bound(position);
  if (after == byPosition.end())
    return byPosition.rbegin()->second;
  if (after == byPosition.begin())
    return after->second;
  auto before = std::prev(after);
  return position - before->first < after->first - position ? before->second
                                                            : after->second;
}

const ClusterTrace *findClosest(llvm::ArrayRef<ClusterTrace> traces,
                                double work) {
  return std::ranges::min_element(traces, {}, [&](const ClusterTrace &trace) {
    return std::abs(static_cast<double>(trace.work) - work);
  });
}

/// A cluster in a schedule whose unit of time is work.
struct Dealt {
  unsigned place;
  double start;
  double end;
  double work;
};

/// How many of the group's places, and of all, are busy during `cluster`.
double measureCrowd(const Dealt &cluster, llvm::ArrayRef<double> ends,
                    unsigned groups) {
  double all = 0;
  double own = 0;
  for (auto [place, end] : llvm::enumerate(ends)) {
    double overlap =
        std::clamp(end, cluster.start, cluster.end) - cluster.start;
    all += overlap;
    own += place % groups == cluster.place % groups ? overlap : 0;
  }
  return all / own;
}

/// With launch control, one wave of clusters does the work of all.
Plan planTakingOver(const Recording &recording, unsigned groups,
                    unsigned residents) {
  uint64_t launched = getVolume(recording.clusterCounts);
  Plan plan{.clusters = std::min(launched, uint64_t(groups) * residents)};
  double share = llvm::divideCeil(launched, plan.clusters);
  plan.stretch = share / static_cast<double>(recording.mostTakenOver + 1);
  uint64_t inGroup = llvm::divideCeil(plan.clusters, groups);
  plan.tasks.assign(inGroup, {&recording.traces.back(),
                              static_cast<double>(launched) / share / inGroup});
  return plan;
}

} // namespace

Plan planWaves(const Recording &recording, unsigned groups,
               unsigned residents) {
  if (recording.takenOver)
    return planTakingOver(recording, groups, residents);
  Plan plan;
  plan.clusters = getVolume(recording.clusterCounts);
  uint64_t places = uint64_t(groups) * residents;
  uint64_t fullWaves = plan.clusters / places;
  uint64_t undealtWaves = fullWaves - std::min(fullWaves, maxDealtWaves);
  uint64_t count = plan.clusters - (undealtWaves * places);

  // Each cluster goes to the place that is free first.
  using Vacancy = std::pair<double, unsigned>;
  std::priority_queue<Vacancy, std::vector<Vacancy>, std::greater<>> vacancies;
  for (unsigned place = 0; place < places; ++place)
    vacancies.emplace(0, place);
  WorkGuess guessWork(recording);
  std::vector<Dealt> dealt;
  std::vector<double> ends(places);
  std::vector<double> loads(groups);
  double overhead =
      startingWork * recording.clusterSize * recording.warpsPerCta;
  double allWork = 0;
  for (uint64_t i = 0; i < count; ++i) {
    auto [start, place] = vacancies.top();
    vacancies.pop();
    uint64_t index = static_cast<double>(i) * (double(plan.clusters) / count);
    double work = guessWork(index);
    ends[place] = start + work + overhead;
    loads[place % groups] += work + overhead;
    allWork += work;
    dealt.push_back({place, start, ends[place], work});
    vacancies.emplace(ends[place], place);
  }
  plan.skippedWork = allWork / count * undealtWaves * residents;

  // A group ends late if it has much to do, or a long cluster at the end.
  std::vector<double> lateness(groups);
  for (auto [place, end] : llvm::enumerate(ends))
    lateness[place % groups] = std::max(
        lateness[place % groups], end + (loads[place % groups] / residents));
  unsigned busiest = std::ranges::max_element(lateness) - lateness.begin();
  llvm::erase_if(dealt, [&](const Dealt &cluster) {
    return cluster.place % groups != busiest;
  });

  // Whole waves are left out, so that the last is as full as it was.
  plan.steadyTasks = steadyWaves * residents;
  size_t spare = dealt.size() -
                 std::min<size_t>(dealt.size(), plan.steadyTasks + residents);
  size_t skipped = llvm::alignDown(spare, residents);
  for (auto [i, cluster] : llvm::enumerate(dealt)) {
    if (i >= plan.steadyTasks && i < plan.steadyTasks + skipped) {
      plan.skippedWork += cluster.work;
      continue;
    }
    plan.tasks.push_back({findClosest(recording.traces, cluster.work),
                          measureCrowd(cluster, ends, groups)});
  }
  return plan;
}

} // namespace quartile::sim
