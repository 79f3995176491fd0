//===- MBarrier.cpp - Operations on mbarriers -----------------------------===//

#include "Instructions/Memory.h"

namespace quartile::sim {

static MBarrier &locateOwn(Warp &warp, const Address &address, unsigned lane) {
  SharedLocation location = locateShared(warp, address, lane, 8);
  if (location.cta != &warp.cta)
    fail(Check::Operand,
         "the mbarrier at {0} is in another CTA, where one can only arrive",
         location.cta->shared.describe(location.offset));
  return location.getMBarrier();
}

static Space takeModifiers(Decoder &decoder) {
  acceptScope(decoder);
  decoder.expect("b64");
  return decoder.space();
}

static Action decodeInit(Decoder &decoder) {
  Address address = decoder.address(takeModifiers(decoder));
  Reg count = decoder.source(b32Type);
  return [=](Warp &warp, LaneMask lanes) {
    const MBarrier *previous = nullptr;
    for (unsigned lane : EachLane(lanes)) {
      MBarrier &barrier = locateOwn(warp, address, lane);
      if (std::exchange(previous, &barrier) != &barrier)
        barrier.initialize(warp.regs.getDefined(count, lane, "a count"),
                           warp.getAccessor());
    }
  };
}

static Action decodeInvalidate(Decoder &decoder) {
  Address address = decoder.address(takeModifiers(decoder));
  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes))
      locateOwn(warp, address, lane).invalidate(warp.getAccessor());
  };
}

static Action decodeArrive(Decoder &decoder, bool drops) {
  bool expectsBytes = decoder.accept("expect_tx");
  bool cannotComplete = decoder.accept("noComplete");
  bool hasCount = decoder.getOperandCount() > 2;
  bool isRelaxed = decoder.acceptOneOf({"release", "relaxed"}).value_or(0);
  if (expectsBytes || isRelaxed || (hasCount && !cannotComplete))
    decoder.require(Feature::Hopper);
  Space space = takeModifiers(decoder);
  Reg state = decoder.result(b64Type);
  Address address = decoder.address(space);
  Reg amount = expectsBytes || decoder.hasOperand()
                   ? decoder.source(b32Type)
                   : decoder.symbols.getConstant(1, 32);

  return [=](Warp &warp, LaneMask lanes) {
    Lanes<MBarrier *> barriers;
    for (unsigned lane : EachLane(lanes)) {
      barriers[lane] = &locateShared(warp, address, lane, 8).getMBarrier();
      barriers[lane]->touch(warp.getAccessor());
    }
    VectorClock released = releaseTo(warp, isRelaxed);
    std::optional<Phase> recorded;
    const MBarrier *previous = nullptr;
    for (unsigned lane : EachLane(lanes)) {
      MBarrier &barrier = *barriers[lane];
      uint64_t count = warp.regs.getDefined(amount, lane, "a count");
      if (std::exchange(previous, &barrier) != &barrier)
        barrier.publish(released);
      if (warp.recorder && std::exchange(recorded, barrier.getOpenPhase()) !=
                               barrier.getOpenPhase())
        barrier.redeem(warp.promise(barrier.getCta()));
      warp.regs.set(state, lane, {barrier.getPhase()});
      if (expectsBytes)
        barrier.addBytes(static_cast<int64_t>(std::exchange(count, 1)));
      if (drops)
        barrier.dropExpected(count);
      barrier.arrive(count);
    }
  };
}

static Action decodeByteCount(Decoder &decoder, int sign) {
  decoder.require(Feature::Hopper);
  decoder.accept("relaxed");
  Address address = decoder.address(takeModifiers(decoder));
  Reg count = decoder.source(b32Type);
  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      MBarrier &barrier = locateShared(warp, address, lane, 8).getMBarrier();
      barrier.touch(warp.getAccessor());
      if (sign < 0) {
        barrier.publish(warp.release());
        barrier.redeem(warp.promise(barrier.getCta()));
      }
      barrier.addBytes(sign * static_cast<int64_t>(warp.regs.getDefined(
                                  count, lane, "a count")));
    }
  };
}

namespace {

/// The lanes of a warp that wait for the same phase of the same barrier.
struct PhaseWait {
  MBarrier *barrier;
  unsigned parity;
  LaneMask lanes;
  bool acquires;
};

using PhaseWaits = llvm::SmallVector<PhaseWait, 1>;

/// Gives each lane its answer, and says whether any lane has succeeded.
bool answer(Warp &warp, const PhaseWaits &waits, Reg result) {
  bool anySucceeds = false;
  for (const PhaseWait &wait : waits) {
    wait.barrier->touch(warp.getAccessor());
    bool succeeds = wait.barrier->hasCompleted(wait.parity);
    if (succeeds)
      (wait.acquires ? warp.clock : warp.relaxedClock)
          .join(wait.barrier->observe(warp.getAccessor()));
    warp.regs.fill(result, wait.lanes, succeeds);
    anySucceeds |= succeeds;
  }
  if (warp.recorder) {
    warp.recorder->noteAttempt(warp.getSite(), anySucceeds);
    for (const PhaseWait &wait : waits)
      if (wait.barrier->hasCompleted(wait.parity))
        warp.recorder->noteWait(warp.getSite(), wait.barrier->getLastPhase());
  }
  warp.lastWaitFailed = !anySucceeds;
  return anySucceeds;
}

/// A first failure is reported, as the hardware may do at any time. After that
/// the path sleeps until it can succeed or nothing else can happen.
void waitForPhases(Warp &warp, const PhaseWaits &waits, Reg result) {
  bool isRetry = warp.lastWaitFailed;
  if (answer(warp, waits, result) || !isRetry)
    return;
  auto tryFinish = [=, &warp, timeouts = warp.cluster.getTimeouts()] {
    bool canSucceed = llvm::any_of(waits, [](const PhaseWait &wait) {
      return wait.barrier->hasCompleted(wait.parity);
    });
    return canSucceed ? answer(warp, waits, result)
                      : warp.cluster.getTimeouts() != timeouts;
  };
  auto describe = [wait = waits.front()] {
    return format("parity {0} of {1}", wait.parity, wait.barrier->describe());
  };
  warp.wait({tryFinish, describe, /*canTimeOut=*/true});
}

} // namespace

static Action decodeWait(Decoder &decoder, bool maySuspend) {
  bool takesParity = decoder.accept("parity");
  bool isRelaxed = decoder.acceptOneOf({"acquire", "relaxed"}).value_or(0);
  if (maySuspend || isRelaxed)
    decoder.require(Feature::Hopper);
  Space space = takeModifiers(decoder);
  Reg result = decoder.result(predType);
  Address address = decoder.address(space);
  Reg phase = decoder.source(takesParity ? b32Type : b64Type);
  if (decoder.hasOperand())
    decoder.source(b32Type);

  return [=](Warp &warp, LaneMask lanes) {
    PhaseWaits waits;
    uint64_t lastAddress = 0;
    for (unsigned lane : EachLane(lanes)) {
      unsigned parity = warp.regs.getDefined(phase, lane, "a phase") % 2;
      uint64_t where = address.evaluate(warp, lane);
      if (waits.empty() || where != lastAddress ||
          parity != waits.back().parity)
        waits.push_back(
            {&locateOwn(warp, address, lane), parity, 0,
             !isRelaxed || !warp.cluster.checks.has(Check::RelaxedOrder)});
      waits.back().lanes |= laneBit(lane);
      lastAddress = where;
    }
    waitForPhases(warp, waits, result);
  };
}

void addMBarrierOpcodes(OpcodeTable &table) {
  table["mbarrier.init"] = decodeInit;
  table["mbarrier.inval"] = decodeInvalidate;
  table["mbarrier.arrive"] = [](Decoder &d) { return decodeArrive(d, false); };
  table["mbarrier.arrive_drop"] = [](Decoder &d) {
    return decodeArrive(d, true);
  };
  table["mbarrier.expect_tx"] = [](Decoder &d) {
    return decodeByteCount(d, 1);
  };
  table["mbarrier.complete_tx"] = [](Decoder &d) {
    return decodeByteCount(d, -1);
  };
  table["mbarrier.try_wait"] = [](Decoder &d) { return decodeWait(d, true); };
  table["mbarrier.test_wait"] = [](Decoder &d) { return decodeWait(d, false); };
}

} // namespace quartile::sim
