//===- Timeline.cpp - What one SM does during a replay --------------------===//

#include "Clock/Timeline.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace quartile::sim {

static constexpr size_t maxBins = 2048;
static constexpr size_t maxSpans = 200'000;
/// A shorter wait counts in the totals, but is drawn as running.
static constexpr double leastDrawnWait = 32;

static constexpr std::array<const char *, roleCount> roleNames = {
    "load", "MMA", "prepare", "epilogue", "compute", "idle"};
static constexpr std::array stateNames = {
    "running",    "a global load",   "shared memory or L1", "a copy",
    "its stores", "the tensor core", "tensor memory",       "other warps",
    "a fence",    "its spills"};
static constexpr std::array<const char *, unitCount> unitNames = {
    "instruction issue",
    "logic units",
    "multiply-add units",
    "special functions",
    "tensor cores",
    "shared memory and L1",
    "TMA",
    "port to L2",
    "L2",
    "DRAM"};

Role findRole(llvm::ArrayRef<Event> events,
              llvm::ArrayRef<Operation> operations, const Program &program) {
  bool loads = false;
  bool stores = false;
  bool multiplies = false;
  bool feedsPipe = false;
  unsigned sharedAccesses = 0;
  std::set<unsigned> blocks;
  for (const Event &event : events) {
    using enum Event::Kind;
    const Operation &operation = operations[event.pc];
    loads |= event.kind == BulkRead ||
             (event.kind == Read && operation.effect == Effect::Enqueue);
    stores |= event.kind == Write || event.kind == BulkWrite;
    sharedAccesses += event.kind == Shared;
    if (event.kind == TensorWork || event.kind == TensorCopy)
      (operation.effect == Effect::Pipe ? feedsPipe : multiplies) = true;
    if (event.kind == Block)
      blocks.insert(event.pc);
  }
  bool readsTensorMemory = false;
  for (unsigned leader : blocks) {
    for (unsigned pc :
         llvm::seq(leader, leader + program.instructions[leader].blockLength)) {
      multiplies |= operations[pc].usage[Unit::Tensor] > 0;
      readsTensorMemory |=
          program.instructions[pc].opcode.starts_with("tcgen05.ld");
    }
  }

  if (multiplies || (readsTensorMemory && (feedsPipe || loads)))
    return Role::Compute;
  if (feedsPipe)
    return Role::Mma;
  if (readsTensorMemory)
    return Role::Epilogue;
  if (stores)
    return Role::Compute;
  if (loads)
    return Role::Load;
  // Any warp may read the address of tensor memory.
  return sharedAccesses > 2 ? Role::Prepare : Role::Idle;
}

void Timeline::coarsen() {
  binCycles *= 2;
  for (std::vector<float> &row : bins) {
    std::vector<float> halved(llvm::divideCeil(row.size(), 2));
    for (auto [i, busy] : llvm::enumerate(row))
      halved[i / 2] += busy;
    row = std::move(halved);
  }
}

void Timeline::noteBusy(Unit unit, double start, double length, double weight) {
  double end = start + length;
  while (end >= binCycles * maxBins)
    coarsen();
  busyCycles[static_cast<unsigned>(unit)] += length * weight;
  std::vector<float> &row = bins[static_cast<unsigned>(unit)];
  row.resize(maxBins);
  for (auto bin = static_cast<size_t>(start / binCycles); start < end; ++bin) {
    double stop = std::min(end, static_cast<double>(bin + 1) * binCycles);
    row[bin] += (stop - std::exchange(start, stop)) * weight;
  }
}

void Timeline::noteWarp(Track track, unsigned pc, Cause cause, double start,
                        double end, uint32_t ringOffset) {
  if (end <= start)
    return;
  auto [entry, isNew] = numbers.try_emplace(
      Key(track.role, pc, cause.state, cause.pc, ringOffset != 0),
      cycles.size());
  if (isNew)
    cycles.push_back(0);
  cycles[entry->second] += end - start;

  bool isRunning = cause.state == State::Running;
  auto [last, isFirst] = lastSpans.try_emplace({track.place, track.role});
  auto &[index, wasRunning] = last->second;
  if (!isFirst && wasRunning && (isRunning || end - start < leastDrawnWait) &&
      start - spans[index].start - spans[index].cycles < 1) {
    spans[index].cycles = end - spans[index].start;
  } else if (spans.size() < maxSpans) {
    last->second = {spans.size(), isRunning};
    spans.push_back({track.place, entry->second, start, end - start});
  }
}

/// Instructions that share an mbarrier wait on the same ring.
std::vector<std::set<uint32_t>> Timeline::joinRings() const {
  std::vector<std::set<uint32_t>> rings;
  for (std::set<uint32_t> joined : llvm::make_second_range(ringsByPc)) {
    std::erase_if(rings, [&](const std::set<uint32_t> &ring) {
      if (llvm::none_of(ring, [&](uint32_t at) { return joined.contains(at); }))
        return false;
      joined.insert(ring.begin(), ring.end());
      return true;
    });
    rings.push_back(std::move(joined));
  }
  return rings;
}

void Timeline::finish(Prediction &prediction) {
  std::vector<std::set<uint32_t>> rings = joinRings();
  prediction.activities.resize(cycles.size());
  for (auto [key, number] : numbers) {
    auto [role, pc, state, causePc, isOnRing] = key;
    Activity &activity = prediction.activities[number];
    activity.role = roleNames[static_cast<unsigned>(role)];
    activity.state = stateNames[static_cast<unsigned>(state)];
    activity.line = program.instructions[pc].getLine();
    if (state != State::Running)
      activity.cause = program.instructions[causePc].getLine();
    activity.cycles = cycles[number];
    for (const std::set<uint32_t> &ring : rings) {
      if (isOnRing && ring.contains(*ringsByPc.at(pc).begin())) {
        activity.ringOffset = *ring.begin();
        activity.ringSlots = ring.size();
      }
    }
  }
  prediction.spans = std::move(spans);

  prediction.binCycles = binCycles;
  auto length =
      static_cast<size_t>(std::ceil(prediction.timelineCycles / binCycles));
  for (auto [name, row, busy] : llvm::zip(unitNames, bins, busyCycles)) {
    row.resize(std::min(length, maxBins));
    for (float &share : row)
      share = std::min<float>(share / binCycles, 1);
    prediction.units.push_back({name, std::move(row), busy});
  }
}

} // namespace quartile::sim
