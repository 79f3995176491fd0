//===- Recorder.cpp - Note what the warps of a cluster do -----------------===//

#include "Machine/Recorder.h"

#include "Machine/ArrayMap.h"
#include "Machine/Meter.h"

#include "quartile/Simulator/TensorMap.h"

#include "llvm/ADT/STLExtras.h"

namespace quartile::sim {

/// 128 KiB in all.
static constexpr unsigned cacheSets = 128;
/// A sector that comes again within so many others pushes nothing out.
static constexpr unsigned quickRepetition = 64;

Recorder::Recorder(const Program &program, size_t arrayCount, unsigned ctas,
                   unsigned warpsPerCta)
    : arrays(arrayCount), program(program), warpsPerCta(warpsPerCta),
      sectorsRead(ctas * warpsPerCta), failures(ctas * warpsPerCta) {
  trace.warps.resize(ctas * warpsPerCta);
}

Recorder::CachedLine &Recorder::lookUp(Site site, uint64_t line) {
  auto set =
      static_cast<unsigned>(((line * 0x9E3779B97F4A7C15) >> 32) % cacheSets);
  CacheSet &ways = cache[(site.warp / warpsPerCta * cacheSets) + set];
  // The latest comes first, and the last is given up.
  auto *held =
      std::ranges::find(ways.begin(), ways.end() - 1, line, &CachedLine::line);
  std::rotate(ways.begin(), held, held + 1);
  if (ways.front().line != line)
    ways.front() = {line};
  return ways.front();
}

void Recorder::addTraffic(Site site, Event event, bool isWrite) {
  ArrayUse &array = arrays[event.place];
  (isWrite ? array.writes : array.reads).requested += event.amount;
  add(site, event);
}

/// Distances are counted within a warp, so that the order in which warps happen
/// to run here is no matter. What another warp has read is taken to be near.
void Recorder::read(Site site, CachedLine line, Event &event) {
  CachedLine &held = lookUp(site, line.line);
  uint32_t &count = sectorsRead[site.warp];
  uint32_t distance = held.reader == site.warp ? count - held.lastRead : 0;
  unsigned fresh = line.sectors & ~held.sectors;
  if (unsigned reused = line.sectors & held.sectors) {
    event.reusedBytes += std::popcount(reused) * sectorBytes;
    event.reuseDistance =
        std::clamp<uint32_t>(distance, event.reuseDistance, UINT16_MAX);
  }
  if (fresh || distance > quickRepetition) {
    held.reader = site.warp;
    held.lastRead = count += std::popcount(fresh ? fresh : line.sectors);
  }

  event.amount += std::popcount(fresh) * sectorBytes;
  // L2 fetches sectors from DRAM in pairs.
  unsigned partners =
      (held.sectors & 0b0101) << 1 | (held.sectors & 0b1010) >> 1;
  event.isPrefetched &= !(fresh & ~partners);
  held.sectors |= fresh;
}

void Recorder::noteGlobal(Site site, const Lanes<uint64_t> &addresses,
                          LaneMask lanes, bool isWrite) {
  uint16_t array = ArrayMap::getIndex(addresses[firstLane(lanes)]);
  llvm::SmallVector<CachedLine, warpSize> touched;
  for (unsigned lane : EachLane(lanes)) {
    uint64_t line = addresses[lane] / lineBytes;
    auto known = std::ranges::find(touched.rbegin(), touched.rend(), line,
                                   &CachedLine::line);
    CachedLine &entry =
        known == touched.rend() ? touched.emplace_back(line) : *known;
    entry.sectors |= 1 << (addresses[lane] % lineBytes / sectorBytes);
  }

  Event event{.kind = isWrite ? Event::Kind::Write : Event::Kind::Read,
              .isPrefetched = !isWrite,
              .place = array,
              .passes = static_cast<uint32_t>(touched.size())};
  for (CachedLine each : touched) {
    if (isWrite)
      event.amount += std::popcount(each.sectors) * sectorBytes;
    else
      read(site, each, event);
  }
  addTraffic(site, event, isWrite);
}

void Recorder::noteBulk(Site site, BulkCopy copy, bool isWrite) {
  Event event{.kind = isWrite ? Event::Kind::BulkWrite : Event::Kind::BulkRead,
              .place = ArrayMap::getIndex(copy.address),
              .passes = copy.requests,
              .fills = copy.fills,
              .amount = copy.bytes};
  // Tensor maps usually tell L2 to fetch whole lines. The first row stands for
  // all.
  if (!isWrite && copy.bytes < copy.requests * lineBytes) {
    uint64_t line = copy.address / lineBytes;
    event.isPrefetched = std::exchange(lookUp(site, line).isInL2, true);
  }
  addTraffic(site, event, isWrite);
}

void Recorder::noteTensorMap(Site site, uint64_t address) {
  if (usedMaps.insert({site.warp, address}).second)
    note(site, Event::Kind::MapFetch, address / sizeof(TensorMap));
}

uint32_t Recorder::getGate(Phase phase) {
  auto [entry, isNew] =
      gates.try_emplace({phase.barrier, phase.number}, trace.gates.size());
  if (isNew)
    trace.gates.push_back({.offset = phase.offset});
  return entry->second;
}

Recorder::Ticket Recorder::promise(Site site, unsigned rank,
                                   uint32_t deliveredBytes) {
  add(site,
      {.kind = deliveredBytes ? Event::Kind::Delivery : Event::Kind::Signal,
       .place = static_cast<uint16_t>(rank),
       .amount = deliveredBytes});
  return {site.warp, trace.warps[site.warp].size() - 1};
}

void Recorder::redeem(Ticket ticket, Phase phase) {
  uint32_t gate = trace.warps[ticket.warp][ticket.event].gate = getGate(phase);
  ++trace.gates[gate].signals;
}

void Recorder::noteWait(Site site, Phase phase) {
  add(site, {.kind = Event::Kind::Wait, .gate = getGate(phase)});
}

void Recorder::noteAttempt(Site site, bool succeeds) {
  std::vector<Event> &events = trace.warps[site.warp];
  std::optional<Failure> &last = failures[site.warp];
  auto isBlock = [](const Event &event) {
    return event.kind == Event::Kind::Block;
  };
  if (last && last->pc == site.pc &&
      llvm::all_of(llvm::drop_begin(events, last->events), isBlock))
    events.resize(last->events);
  last.reset();
  if (!succeeds)
    last = {site.pc, events.size()};
}

ClusterTrace Recorder::finish() {
  size_t readers = (sectorsRead.size() - llvm::count(sectorsRead, 0)) *
                   warpsPerCta / sectorsRead.size();
  for (std::vector<Event> &events : trace.warps) {
    for (Event &event : events) {
      if (event.kind == Event::Kind::Block)
        trace.work += program.instructions[event.pc].blockLength;
      // The CTA's other warps read about as much meanwhile.
      event.reuseDistance =
          std::min<size_t>(event.reuseDistance * readers, UINT16_MAX);
    }
  }
  return std::move(trace);
}

} // namespace quartile::sim
