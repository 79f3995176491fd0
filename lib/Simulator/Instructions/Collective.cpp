//===- Collective.cpp - Instructions that combine the lanes of a warp -----===//

#include "Instructions/Float.h"
#include "Instructions/Memory.h"

namespace quartile::sim {

/// The executing lanes that `lane` names in its member mask.
static LaneMask getMembers(const Warp &warp, Reg mask, unsigned lane,
                           LaneMask lanes) {
  return warp.regs.getBits(mask, lane) & lanes;
}

/// Computes every lane's value before any is written.
template <typename Function>
static void writeLanes(Warp &warp, Reg result, LaneMask lanes,
                       Function function) {
  Lanes<Value> values;
  for (unsigned lane : EachLane(lanes))
    values[lane] = function(lane);
  for (unsigned lane : EachLane(lanes))
    warp.regs.set(result, lane, values[lane]);
}

static Action decodeShuffle(Decoder &decoder) {
  enum Direction : uint8_t { Up, Down, Butterfly, Index };
  auto direction = static_cast<Direction>(
      decoder.expectOneOf({"up", "down", "bfly", "idx"}));
  decoder.expect("b32");
  auto [result, isValid] = decoder.resultAndPredicate(b32Type);
  Reg value = decoder.source(b32Type);
  Reg distance = decoder.source(b32Type);
  Reg control = decoder.source(b32Type);
  Reg mask = decoder.memberMask();

  return [=](Warp &warp, LaneMask lanes) {
    writeLanes(warp, result, lanes, [&](unsigned lane) -> Value {
      Value b = warp.regs.get(distance, lane);
      auto c =
          static_cast<int>(warp.regs.getDefined(control, lane, "a shuffle"));
      auto self = static_cast<int>(lane);
      auto step = static_cast<int>(b.bits % warpSize);
      int segment = (c >> 8) & 31;
      int bound = (self & segment) | (c & 31 & ~segment);
      int from = std::array{self - step, self + step, self ^ step,
                            (self & segment) | (step & ~segment)}[direction];
      bool isInRange = direction == Up ? from >= bound : from <= bound;
      warp.regs.set(isValid, lane, {isInRange, b.poison % warpSize != 0});
      if (!isInRange)
        from = self;
      if (b.poison % warpSize ||
          !hasLane(getMembers(warp, mask, lane, lanes), from))
        return {0, allPoison};
      return warp.regs.get(value, from);
    });
  };
}

static Action decodeVote(Decoder &decoder) {
  enum Kind : uint8_t { All, Any, Uniform, Ballot };
  auto kind =
      static_cast<Kind>(decoder.expectOneOf({"all", "any", "uni", "ballot"}));
  decoder.expect(kind == Ballot ? "b32" : "pred");
  Reg result = decoder.result(kind == Ballot ? b32Type : predType);
  Predicate vote = decoder.predicate();
  Reg mask = decoder.memberMask();

  return [=](Warp &warp, LaneMask lanes) {
    LaneMask poisoned = warp.regs.getPoisoned(vote.reg);
    LaneMask ayes = warp.regs.test(vote, lanes & ~poisoned);
    writeLanes(warp, result, lanes, [&](unsigned lane) -> Value {
      LaneMask members = getMembers(warp, mask, lane, lanes);
      if (kind == Ballot)
        return {ayes & members, poisoned & members};
      bool all = (ayes & members) == members;
      bool any = ayes & members;
      return {std::array{all, any, all || !any}[kind],
              (poisoned & members) != 0};
    });
  };
}

static Action decodeMatch(Decoder &decoder) {
  bool needsAll = decoder.expectOneOf({"any", "all"});
  Type type = decoder.expectOneOf({"b32", "b64"}) ? b64Type : b32Type;
  auto [result, allAgree] = decoder.resultAndPredicate(b32Type);
  Reg value = decoder.source(type);
  Reg mask = decoder.memberMask();

  return [=](Warp &warp, LaneMask lanes) {
    writeLanes(warp, result, lanes, [&](unsigned lane) -> Value {
      LaneMask members = getMembers(warp, mask, lane, lanes);
      LaneMask equal = 0;
      for (unsigned other : EachLane(members))
        if (warp.regs.getDefined(value, other, "a match") ==
            warp.regs.getBits(value, lane))
          equal |= laneBit(other);
      warp.regs.set(allAgree, lane, {equal == members});
      return {needsAll && equal != members ? 0 : equal};
    });
  };
}

static Action decodeRedux(Decoder &decoder) {
  Reduction reduction{Reduction::takeKind(decoder), decoder.type()};
  bool isFloat = reduction.type.isFloat();
  if (isFloat)
    decoder.require(Feature::Tcgen05);
  uint64_t keptBits = isFloat && decoder.accept("abs") ? 0x7FFFFFFF : ~0U;
  bool keepsNaN = isFloat && decoder.accept("NaN");
  if (reduction.type.bits != 32 || reduction.kind > Reduction::Xor)
    decoder.failAsUnimplemented();
  Operands operands = takeOperands(decoder, b32Type, 1);
  Reg mask = decoder.memberMask();

  auto reduce = [=](const RegisterFile &regs, LaneMask members) {
    Reg source = operands.sources.front();
    uint64_t total = regs.getBits(source, firstLane(members)) & keptBits;
    bool hasNaN = false;
    for (unsigned lane : EachLane(members)) {
      uint64_t bits = regs.getBits(source, lane) & keptBits;
      hasNaN |= (bits & 0x7FFFFFFF) > 0x7F800000;
      if (lane != firstLane(members))
        total = reduction.apply(total, bits);
    }
    return Value{keepsNaN && hasNaN ? 0x7FFFFFFF : total,
                 regs.getPoisoned(source) & members ? allPoison : 0};
  };
  return [=](Warp &warp, LaneMask lanes) {
    LaneMask group = 0;
    Value total;
    writeLanes(warp, operands.result, lanes, [&](unsigned lane) {
      LaneMask members = getMembers(warp, mask, lane, lanes);
      if (std::exchange(group, members) != members)
        total = reduce(warp.regs, members);
      return total;
    });
  };
}

static Action decodeElect(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  auto [result, isLeader] = decoder.resultAndPredicate(b32Type);
  Reg mask = decoder.memberMask();
  return [=](Warp &warp, LaneMask lanes) {
    writeLanes(warp, result, lanes, [&](unsigned lane) -> Value {
      unsigned leader = firstLane(getMembers(warp, mask, lane, lanes));
      warp.regs.set(isLeader, lane, {lane == leader});
      return {leader};
    });
  };
}

static Action decodeActiveMask(Decoder &decoder) {
  decoder.expect("b32");
  return [result = decoder.result(b32Type)](Warp &warp, LaneMask lanes) {
    warp.regs.fill(result, lanes, lanes);
  };
}

void addCollectiveOpcodes(OpcodeTable &table) {
  table["shfl.sync"] = decodeShuffle;
  table["vote.sync"] = decodeVote;
  table["match"] = [](Decoder &decoder) {
    decoder.expect("sync");
    return decodeMatch(decoder);
  };
  table["redux.sync"] = decodeRedux;
  table["elect.sync"] = decodeElect;
  table["activemask"] = decodeActiveMask;
}

} // namespace quartile::sim
