//===- GlobalHistory.cpp - Find races between CTAs ------------------------===//

#include "Machine/GlobalHistory.h"

#include "Machine/Cluster.h"

namespace quartile::sim {

static constexpr AccessKind plainStore = {Mode::Write};
static constexpr AccessKind overwrittenStore = {.mode = Mode::Write,
                                                .isOverwritten = true};
/// How many of a group's latest accesses a new one usually tries to replace.
static constexpr size_t recentAccesses = 16;

uint32_t GlobalHistory::startCluster(uint64_t index) {
  clusters.push_back({index});
  return clusters.size() - 1;
}

GlobalHistory::Cell &GlobalHistory::getCell(uint64_t address) {
  uint64_t index = address / cellBytes;
  std::unique_ptr<Page> &page = pages[index / pageCells];
  if (!page)
    page = std::make_unique<Page>();
  return (*page)[index % pageCells];
}

GlobalHistory::Group &GlobalHistory::Cell::getGroup(AccessKind kind) {
  auto *group = std::ranges::find(groups, kind, &Group::kind);
  return group == groups.end() ? groups.emplace_back(Group{kind, {}}) : *group;
}

unsigned GlobalHistory::getRank(const Access &access) const {
  return access.warp / grid.getWarpsPerCta();
}

uint64_t GlobalHistory::Cell::getHeapBytes() const {
  auto beyondInline = [](const auto &list) {
    return list.capacity() > 1 ? list.capacity_in_bytes() : 0;
  };
  uint64_t bytes = beyondInline(groups);
  for (const Group &group : groups)
    bytes += beyondInline(group.accesses);
  return bytes;
}

void GlobalHistory::checkMemorySize() const {
  uint64_t bytes = (pages.size() * sizeof(Page)) + pages.getMemorySize() +
                   heapBytes + (clusters.size() * sizeof(ClusterState)) +
                   flags.getMemorySize() + writes.getMemorySize();
  if (bytes > grid.options.maxRaceBytes)
    fail(Check::Unsupported,
         "finding races on global memory needs more than the limit of {0} "
         "bytes (use smaller arrays or qt.sim.sample, or raise "
         "QUARTILE_SIM_RACE_BYTES)",
         grid.options.maxRaceBytes);
}

//===----------------------------------------------------------------------===//
// Checking
//===----------------------------------------------------------------------===//

bool GlobalHistory::Visit::follows(const Access &past) const {
  if (past.cluster == access.cluster &&
      (past.agent == access.agent || clock.get(past.agent).done >= past.time))
    return true;
  return clock.acquired.get(past.cluster, past.agent) >= past.time;
}

bool GlobalHistory::Visit::followsObserverOf(const Access &past) const {
  auto observes = [&](const Access &other) {
    return other.turn > past.turn && other.bytes & past.bytes && follows(other);
  };
  return llvm::any_of(cell.groups, [&](const Group &group) {
    return group.kind.isAtomic() && llvm::any_of(group.accesses, observes);
  });
}

void GlobalHistory::check(const Visit &visit, const Group &group) {
  if (!isWrite(visit.kind.mode) && !isWrite(group.kind.mode))
    return;
  // The scope within which the two kinds do not conflict.
  Scope scope = Scope::Cta;
  if (visit.kind.isAtomic() &&
      visit.kind.elementBytes == group.kind.elementBytes)
    scope = std::min(visit.kind.scope, group.kind.scope);
  bool areStores = visit.kind == plainStore && group.kind == plainStore;
  if (scope == Scope::Gpu || (areStores && !visit.changed &&
                              !grid.options.checks.has(Check::RepeatedStore)))
    return;

  bool areUpdates = group.kind.mode == Mode::AtomicWrite;
  for (const Access &past : group.accesses) {
    uint16_t bytes = past.bytes & visit.access.bytes;
    if (!bytes)
      continue;
    if (past.cluster == visit.access.cluster &&
        (scope == Scope::Cluster || getRank(past) == getRank(visit.access)))
      continue;
    if (visit.follows(past) || (areUpdates && visit.followsObserverOf(past)))
      continue;
    if (uint16_t racing = areStores ? bytes & visit.changed : bytes)
      report(Check::GlobalRace, visit, past, group.kind, racing);
    else
      report(Check::RepeatedStore, visit, past, group.kind, bytes);
  }
}

//===----------------------------------------------------------------------===//
// Remembering
//===----------------------------------------------------------------------===//

bool GlobalHistory::isBeyondOrdering(const Access &past) const {
  return clusters[past.cluster].hasFinished &&
         flags.getPublished().get(past.cluster, past.agent) < past.time;
}

/// A store of the value that memory holds is harmless beside the stores that
/// put it there, but not beside the ones before those. So they are kept apart.
void GlobalHistory::noteStore(const Visit &visit) {
  llvm::SmallVector<Access, 4> overwritten;
  for (Group &group : visit.cell.groups) {
    if (group.kind.mode == Mode::AtomicWrite)
      for (unsigned byte : EachLane(visit.access.bytes))
        flags.clear(visit.cellAddress +
                    llvm::alignDown(byte, group.kind.elementBytes));
    if (group.kind.mode != Mode::Write || !visit.changed)
      continue;
    for (Access &past : group.accesses) {
      if (group.kind == plainStore && past.bytes & visit.changed)
        overwritten.emplace_back(past).bytes &= visit.changed;
      past.bytes &= ~visit.changed;
    }
    llvm::erase_if(group.accesses,
                   [](const Access &past) { return !past.bytes; });
  }
  if (!overwritten.empty())
    visit.cell.getGroup(overwrittenStore).accesses.append(overwritten);
}

void GlobalHistory::remember(const Visit &visit) {
  Access fresh = visit.access;
  auto &accesses = visit.cell.getGroup(visit.kind).accesses;
  // Looking at all only before the list grows keeps the mean cost constant.
  bool isFull = accesses.size() == accesses.capacity();
  Access *first = accesses.size() <= recentAccesses || isFull
                      ? accesses.begin()
                      : accesses.end() - recentAccesses;
  bool isPlain = !visit.kind.isAtomic();
  for (Access &past : llvm::make_range(first, accesses.end())) {
    if (isPlain && past.cluster == fresh.cluster && past.agent == fresh.agent &&
        past.time == fresh.time && past.pc == fresh.pc) {
      past.bytes |= std::exchange(fresh.bytes, 0);
    } else if (!(past.bytes & fresh.bytes)) {
      continue;
    } else if (isPlain && isBeyondOrdering(past)) {
      // Whatever would race with the new access races with this one.
      fresh.bytes &= ~past.bytes;
    } else if (visit.kind.mode == Mode::AtomicWrite || visit.follows(past)) {
      // An atomic write observes those before it, from any cluster.
      past.bytes &= ~fresh.bytes;
    }
  }
  accesses.erase(std::remove_if(first, accesses.end(),
                                [](const Access &past) { return !past.bytes; }),
                 accesses.end());
  if (isFull && accesses.size() > recentAccesses)
    accesses.reserve(2 * accesses.size());
  if (fresh.bytes)
    accesses.push_back(fresh);
}

void GlobalHistory::record(const Cluster &cluster, const Accessor &accessor,
                           AccessKind kind, uint64_t address, uint64_t size,
                           const uint8_t *stored) {
  turns += kind.isAtomic();
  uint64_t end = address + size;
  for (uint64_t base = llvm::alignDown(address, cellBytes); base < end;
       base += cellBytes) {
    auto bytes = static_cast<uint16_t>(
        lowBits(std::min<uint64_t>(end - base, cellBytes)) &
        ~lowBits(std::max(address, base) - base));
    Visit visit{getCell(base),
                base,
                {cluster.serial, accessor.time, turns, accessor.site.pc,
                 accessor.site.warp, accessor.agent, bytes, accessor.engine},
                kind,
                *accessor.clock};
    Cell &cell = visit.cell;
    if (stored)
      for (unsigned byte : EachLane(bytes))
        if (stored[base + byte - address] != getHostByte(base + byte))
          visit.changed |= 1U << byte;

    for (const Group &group : cell.groups)
      check(visit, group);

    if (isWrite(kind.mode) && bytes & ~cell.written) {
      writes.save(base, bytes & ~cell.written);
      cell.written |= bytes;
    }
    heapBytes -= cell.getHeapBytes();
    if (stored)
      noteStore(visit);
    remember(visit);
    heapBytes += cell.getHeapBytes();
    checkMemorySize();
  }
}

//===----------------------------------------------------------------------===//
// Reporting
//===----------------------------------------------------------------------===//

static const char *describeKind(AccessKind kind) {
  static constexpr std::array nouns = {"a read", "a write", "an atomic read",
                                       "an atomic write"};
  return nouns[llvm::to_underlying(kind.mode)];
}

static std::string describeLack(Check check, AccessKind earlier,
                                AccessKind later, Engine engine) {
  if (check == Check::RepeatedStore)
    return "both store the same value, which only strict mode reports";
  if (earlier.isAtomic() && later.isAtomic())
    return earlier.elementBytes == later.elementBytes
               ? "the scope of each must include the other"
               : "they are not atomic together, since their sizes differ";
  std::string lack =
      "if both are meant to touch it, the first needs a release after it and "
      "the second an acquire before it, in a scope that includes both";
  if (engine != Engine::Thread)
    lack += format("\n  before the release, the copy needs {0}",
                   describeCompletion(engine));
  return lack;
}

void GlobalHistory::report(Check check, const Visit &visit, const Access &past,
                           AccessKind pastKind, uint16_t bytes) const {
  if (!grid.options.checks.has(check))
    return;
  bool namesPrograms =
      grid.options.locateProgram && past.cluster != visit.access.cluster;
  auto describeMaker = [&](const Access &access) {
    uint64_t index = clusters[access.cluster].index;
    Dim3 id = namesPrograms ? grid.options.locateProgram(index)
                            : grid.getCtaId(index, getRank(access));
    return format("{0} ({1}, {2}, {3})", namesPrograms ? "program" : "CTA",
                  id[0], id[1], id[2]);
  };
  throw Fault{
      format("race on {0}: {1} by {2} is not ordered after {3} by {4}\n"
             "  {5}\n  the first was made by {6}",
             grid.memory.describe(visit.cellAddress + firstLane(bytes)),
             describeKind(visit.kind), describeMaker(visit.access),
             describeKind(pastKind), describeMaker(past),
             describeLack(check, pastKind, visit.kind, past.engine),
             grid.describe(clusters[past.cluster].index, {past.pc, past.warp})),
      check, /*isRace=*/true};
}

} // namespace quartile::sim
