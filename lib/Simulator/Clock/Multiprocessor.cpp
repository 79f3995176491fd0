//===- Multiprocessor.cpp - The units of one SM ---------------------------===//

#include "Clock/Multiprocessor.h"

namespace quartile::sim {

/// MMAs win shared memory from threads, but leave them this much.
static constexpr double leastThreadShare = 0.25;

double Multiprocessor::occupy(Server &server, Unit unit, double now,
                              double cycles, double weight) {
  double start = server.reserve(now, cycles);
  if (timeline)
    timeline->noteBusy(unit, start, cycles, weight);
  return server.freeAt;
}

/// The first warp to reach an instruction waits for it to come from L2.
double Multiprocessor::fetch(double now, const Step &step) {
  if (step.number >= fetchTimes.size())
    fetchTimes.resize(step.number + 1);
  std::optional<double> &time = fetchTimes[step.number];
  if (!time) {
    fetcher.reserve(now, step.usage[Unit::Issue] * gpu.fetchCycles);
    time = fetcher.freeAt;
  }
  return *time;
}

double Multiprocessor::run(double now, const Step &step, unsigned quarter) {
  Quarter &own = quarters[quarter];
  double end = std::max(now + step.cycles, fetch(now, step));
  for (auto [index, server] : llvm::enumerate(own.units)) {
    auto unit = static_cast<Unit>(index);
    double cycles = step.usage[unit];
    if (cycles == 0)
      continue;
    // A wgmma keeps its sums in the registers, and takes some of their ports.
    if (unit == Unit::Issue && runsWgmma && own.getTensor().freeAt > now)
      cycles *= gpu.issueBesideWgmma;
    end = std::max(end, occupy(server, unit, now, cycles, 1.0 / quarterCount));
  }
  if (double passes = step.usage[Unit::LoadStore])
    end = std::max(end, access(now, passes));
  return end;
}

double Multiprocessor::access(double now, double passes, double lines) {
  if (now < mmaEnd)
    passes /= std::max(1 - mmaShare, leastThreadShare);
  return occupy(loadStore, Unit::LoadStore, now, std::max(passes, lines));
}

double Multiprocessor::multiply(double now, const Event &work,
                                std::optional<unsigned> quarter) {
  runsWgmma = quarter.has_value();
  double cycles = work.kind == Event::Kind::TensorCopy
                      ? std::max<double>(work.passes, gpu.tensorCopyCycles)
                      : work.amount;
  mmaShare = gpu.mmaSharedWeight * work.passes / cycles;
  mmaEnd = occupy(quarters[quarter.value_or(0)].getTensor(), Unit::Tensor, now,
                  cycles, quarter ? 1.0 / quarterCount : 1);
  return mmaEnd;
}

double Multiprocessor::transfer(double now, double cycles, unsigned quarter) {
  return quarters[quarter].tensorMemoryPort.reserve(now, cycles) + cycles;
}

double Multiprocessor::fetchMap(double now, uint32_t map) {
  return mapTimes.try_emplace(map, now + gpu.mapFetchLatency).first->second;
}

double Multiprocessor::startCopy(double now, const Event &copy) {
  double cycles = std::max((copy.passes * gpu.tmaRequestCycles) +
                               (copy.fills * gpu.tmaFillCycles),
                           gpu.tmaCopyCycles);
  return occupy(tma, Unit::Tma, now, cycles) - cycles;
}

double Multiprocessor::receive(double now, double bytes) {
  return occupy(readPort, Unit::Port, now, bytes / gpu.readBytesPerCycle);
}

double Multiprocessor::reachPeer(double now, double bytes) {
  peerPort.reserve(now, bytes / gpu.remoteBytesPerCycle);
  return peerPort.freeAt;
}

double Multiprocessor::send(double now, double bytes) {
  return occupy(writePort, Unit::Port, now, bytes / gpu.writeBytesPerCycle);
}

} // namespace quartile::sim
