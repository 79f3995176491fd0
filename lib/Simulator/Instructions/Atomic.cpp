//===- Atomic.cpp - Atomic operations and memory ordering -----------------===//

#include "Instructions/Float.h"
#include "Instructions/Memory.h"

namespace quartile::sim {

Ordering::Ordering(Decoder &decoder, bool isAtomic) {
  bool doesBoth = decoder.accept("acq_rel");
  releases = doesBoth || decoder.accept("release");
  acquires = doesBoth || decoder.accept("acquire");
  bool isStrong = acquires || decoder.acceptOneOf({"relaxed", "volatile"}) ||
                  releases || isAtomic;
  weak = !isStrong;
  if (weak)
    decoder.accept("weak");
  else
    scope = acceptScope(decoder);
}

std::unique_lock<std::mutex> Ordering::lock(Warp &warp, Space space) const {
  if (weak || getWindow(space))
    return {};
  return std::unique_lock(warp.cluster.grid.atomicMutex);
}

void Ordering::synchronizeGrid(Warp &warp, const Location &location,
                               Effect effect, Type type) const {
  Grid &grid = warp.cluster.grid;
  GlobalHistory &history = *grid.history;
  auto kind = AccessKind::getAtomic(effect == Effect::Load ? Mode::AtomicRead
                                                           : Mode::AtomicWrite,
                                    scope, type);
  uint64_t first = location.getAddress();
  uint64_t end = first + location.getSize();
  grid.memory.access(first, location.getSize(), isWrite(kind.mode));

  if (effect == Effect::Load || effect == Effect::Update)
    for (uint64_t flag = first; flag < end; flag += kind.elementBytes)
      history.flags.read(warp, flag, scope, acquires);
  history.record(warp.cluster, warp.getAccessor(), kind, first,
                 location.getSize());
  if (effect != Effect::Load)
    for (uint64_t flag = first; flag < end; flag += kind.elementBytes)
      history.flags.write(warp, flag, scope, releases, effect != Effect::Store);
  if (grid.takesTurns) {
    warp.yield();
    warp.cluster.giveWay();
  }
}

void Ordering::afterRead(Warp &warp, const Location &location) const {
  if (Cta *cta = location.getCta())
    if (auto flag = cta->flagClocks.find(location.getAddress());
        flag != cta->flagClocks.end())
      warp.clock.join(flag->second);
}

void Ordering::afterWrite(Warp &warp, const Location &location) const {
  Cta *cta = location.getCta();
  if (cta && (releases || warp.fenceClock.size()))
    cta->flagClocks[location.getAddress()].join(releases ? warp.release()
                                                         : warp.fenceClock);
}

Reduction::Kind Reduction::takeKind(Decoder &decoder) {
  return static_cast<Kind>(decoder.expectOneOf(
      {"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
}

static uint64_t combineFloats(Reduction::Kind kind, Type type, uint64_t old,
                              uint64_t operand) {
  FloatFormat format = getFormat(type);
  uint64_t result = 0;
  for (unsigned shift = 0; shift < type.bits; shift += format.getBits()) {
    double a = decode(format, old >> shift);
    double b = decode(format, operand >> shift);
    double value = kind == Reduction::Add
                       ? a + b
                       : pickFloat(a, b, kind == Reduction::Max);
    result |= encode(format, value) << shift;
  }
  return result;
}

uint64_t Reduction::apply(uint64_t old, uint64_t operand, uint64_t swap) const {
  if (type.isFloat() && kind <= Max)
    return combineFloats(kind, type, old, operand);
  old = extend(old, type);
  operand = extend(operand, type);
  bool isLess =
      type.isSigned() ? int64_t(old) < int64_t(operand) : old < operand;
  switch (kind) {
  case Add:
    return old + operand;
  case Min:
    return isLess ? old : operand;
  case Max:
    return isLess ? operand : old;
  case And:
    return old & operand;
  case Or:
    return old | operand;
  case Xor:
    return old ^ operand;
  case Inc:
    return isLess ? old + 1 : 0;
  case Dec:
    return old == 0 || old > operand ? operand : old - 1;
  case Exch:
    return operand;
  case Cas:
    return old == operand ? swap : old;
  }
  llvm_unreachable("unknown reduction");
}

/// Updates one element, and returns what it held.
static Value update(const Reduction &reduction, Bytes bytes, Value operand,
                    Value swap, Checks checks) {
  unsigned size = reduction.type.getBytes();
  Value old;
  std::memcpy(&old.bits, bytes.data, size);
  if (bytes.poison)
    std::memcpy(&old.poison, bytes.poison, size);

  bool isPoison = operand.poison || swap.poison ||
                  (old.poison && reduction.kind != Reduction::Exch);
  if (isPoison && !bytes.poison)
    reportPoison(checks, "an atomic operation on global memory");
  uint64_t result = reduction.apply(old.bits, operand.bits, swap.bits);
  std::memcpy(bytes.data, &result, size);
  if (bytes.poison)
    std::memset(bytes.poison, isPoison ? 0xFF : 0, size);
  return old;
}

static Action decodeAtomic(Decoder &decoder) {
  Ordering ordering(decoder, /*isAtomic=*/true);
  bool hasPolicy = acceptCacheHints(decoder);
  decoder.accept("noftz");
  unsigned count = decoder.vectorLength();
  Reduction reduction{Reduction::takeKind(decoder), decoder.type()};
  Type type = reduction.type;
  unsigned size = type.getBytes();
  if (type.bits < 16 || type.bits > 64 || type.kind > Type::BFloat)
    decoder.failAsUnimplemented();
  if (count > 1 || type.kind == Type::BFloat)
    decoder.require(Feature::Hopper);

  bool returnsOld = decoder.getName() == "atom";
  std::vector<Reg> results(count, decoder.symbols.getSink(type.bits));
  if (returnsOld)
    results = decoder.results(type, count);
  Address address = decoder.address(decoder.space());
  std::vector<Reg> operands = decoder.sources(type, count);
  Reg swap = reduction.kind == Reduction::Cas
                 ? decoder.source(type)
                 : decoder.symbols.getConstant(0, type.bits);
  if (hasPolicy)
    decoder.source(b64Type);

  return [=](Warp &warp, LaneMask lanes) {
    auto lock = ordering.lock(warp, address.space);
    for (bool isWrite : {false, true})
      countAccess(warp, lanes, address, count * size, isWrite);
    for (unsigned lane : EachLane(lanes)) {
      Location location(warp, lane, address, count * size);
      ordering.beforeAccess(warp, location,
                            returnsOld ? Ordering::Effect::Update
                                       : Ordering::Effect::Reduce,
                            type);
      Bytes bytes = location.access(Mode::AtomicWrite);
      for (unsigned i = 0; i < count; ++i) {
        Value old = update(reduction, bytes.skip(i * size),
                           warp.regs.get(operands[i], lane),
                           warp.regs.get(swap, lane), warp.cluster.checks);
        warp.regs.set(results[i], lane, old);
        if (returnsOld && i == 0 && lane == firstLane(lanes))
          warp.notePoll(location.getAddress(), old.bits);
      }
      ordering.afterRead(warp, location);
      ordering.afterWrite(warp, location);
    }
  };
}

static void recordFence(Warp &warp, LaneMask) {
  warp.record(Event::Kind::Fence);
}

static void fenceAsyncProxy(Warp &warp, LaneMask) {
  warp.record(Event::Kind::Fence);
  for (unsigned agent = 0; agent < warp.clock.size(); ++agent)
    if (warp.cluster.getEngine(agent) <= Engine::BulkLoad)
      warp.clock[agent].fenced = warp.clock[agent].done;
  warp.advanceEpoch();
}

static Action decodeProxyFence(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  if (decoder.accept("async"))
    return decoder.space() == Space::Global ? recordFence : fenceAsyncProxy;

  // Tensor maps are not cached here, so there is nothing to flush.
  decoder.expect("tensormap::generic");
  acceptScope(decoder);
  if (decoder.expectOneOf({"release", "acquire"})) {
    decoder.address(Space::Generic);
    decoder.immediate();
  }
  return recordFence;
}

static Action decodeFence(Decoder &decoder) {
  bool isRestricted = decoder.accept("mbarrier_init") ||
                      decoder.acceptPrefixed("sync_restrict::");
  bool acquires = !decoder.accept("release");
  bool releases =
      !acquires || decoder.acceptOneOf({"acquire", "sc", "acq_rel"}) != 0U;
  Scope scope =
      std::min(Scope::Gpu, static_cast<Scope>(decoder.expectOneOf(
                               {"cta", "cluster", "gpu", "gl", "sys"})));
  if (isRestricted || scope == Scope::Cluster)
    decoder.require(Feature::Hopper);
  return [=](Warp &warp, LaneMask) {
    warp.record(Event::Kind::Fence);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (acquires)
      warp.clock.join(warp.relaxedClock);
    if (warp.cluster.grid.history && !isRestricted)
      warp.cluster.grid.history->flags.fence(warp, scope, acquires, releases);
    warp.fenceClock = warp.release();
  };
}

void addAtomicOpcodes(OpcodeTable &table) {
  table["atom"] = table["red"] = decodeAtomic;
  table["fence"] = table["membar"] = decodeFence;
  table["fence.proxy"] = decodeProxyFence;
}

} // namespace quartile::sim
