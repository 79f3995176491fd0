//===- Compare.cpp - Comparisons and selections ---------------------------===//

#include "Instructions/Float.h"

namespace quartile::sim {
namespace {

/// A comparison is the set of relations for which it holds.
enum Relation : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

template <typename T>
uint32_t relate(T a, T b) {
  uint32_t ordered =
      (a < b ? Less : 0) | (a == b ? Equal : 0) | (a > b ? Greater : 0);
  return ordered ? ordered : Unordered;
}

uint32_t takeRelations(Decoder &decoder) {
  if (auto choice = decoder.acceptOneOf({"lo", "ls", "hi", "hs"}))
    return std::array<uint32_t, 4>{Less, Less | Equal, Greater,
                                   Greater | Equal}[*choice];
  return 1 +
         decoder.expectOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan",
                              "ltu", "equ", "leu", "gtu", "neu", "geu"});
}

/// The relation of two scalars of any type, given their bits.
struct Comparer {
  Type type;
  bool flushes;

  uint32_t operator()(uint64_t a, uint64_t b) const {
    if (type.isSigned())
      return relate(int64_t(extend(a, type)), int64_t(extend(b, type)));
    if (!type.isFloat())
      return relate(extend(a, type), extend(b, type));
    FloatFormat format = getFormat(type);
    double least = flushes ? std::ldexp(1.0, 1 - format.getBias()) : 0;
    return relate(flushBelow(decode(format, a), least),
                  flushBelow(decode(format, b), least));
  }
};

/// `set` and `setp` in their full generality.
struct Comparison {
  explicit Comparison(Decoder &decoder)
      : relations(takeRelations(decoder)),
        combiner(decoder.acceptOneOf({"and", "or", "xor"})),
        flushes(decoder.accept("ftz")) {}

  void takeSources(Decoder &decoder, Type sourceType) {
    if (sourceType.kind > Type::BFloat || sourceType.bits > 64)
      decoder.failAsUnimplemented();
    type = sourceType;
    a = decoder.source(type);
    b = decoder.source(type);
    if (combiner)
      other = decoder.predicate();
  }

  /// The result for one element, optionally inverted before it is combined.
  Value evaluate(const Warp &warp, unsigned lane, unsigned element,
                 bool invert) const {
    auto width = static_cast<uint8_t>(type.getElementBits());
    Value x = warp.regs.get(a, lane);
    Value y = warp.regs.get(b, lane);
    unsigned shift = element * width;
    Comparer compare{{type.kind, width}, flushes};
    bool holds = relations & compare(x.bits >> shift, y.bits >> shift);
    bool isPoison = ((x.poison | y.poison) >> shift) & lowBits(width);
    holds ^= invert;
    if (combiner) {
      Value z = warp.regs.get(other.reg, lane);
      bool bit = z.bits ^ other.negated;
      holds = std::array{holds && bit, holds || bit, holds != bit}[*combiner];
      isPoison |= z.poison != 0;
    }
    return {holds, isPoison ? allPoison : 0};
  }

  uint32_t relations;
  std::optional<unsigned> combiner;
  bool flushes;
  Type type;
  Reg a;
  Reg b;
  Predicate other;
};

Action decodeSetp(Decoder &decoder) {
  Comparison comparison(decoder);
  Type type = decoder.type();
  if (type.kind == Type::BFloat)
    decoder.require(Feature::Hopper);
  bool isPlain = !comparison.combiner && !comparison.flushes &&
                 decoder.peek().kind != syntax::Operand::Kind::Pair;
  auto vectorized = [&]<typename T>(T) {
    return lanewise(takeOperands(decoder, predType, {type, type}),
                    [relations = comparison.relations](T a, T b) -> uint32_t {
                      return (relate(a, b) & relations) != 0;
                    });
  };
  if (isPlain && type.isInteger())
    return withIntegerType(decoder, type, vectorized);
  if (isPlain && type == f32Type)
    return vectorized(float());

  auto [first, second] = decoder.resultAndPredicate(predType);
  comparison.takeSources(decoder, type);
  bool isPair = type.count == 2;
  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      Value p = comparison.evaluate(warp, lane, 0, false);
      Value q = comparison.evaluate(warp, lane, isPair, !isPair);
      warp.regs.set(first, lane, p);
      warp.regs.set(second, lane, q);
    }
  };
}

Action decodeSet(Decoder &decoder) {
  Comparison comparison(decoder);
  Type resultType = decoder.type();
  Type type = decoder.type();
  if (type.kind == Type::BFloat || resultType.kind == Type::BFloat)
    decoder.require(Feature::Hopper);
  if (resultType.bits > 32)
    decoder.failAsUnimplemented();
  Reg result = decoder.result(resultType);
  comparison.takeSources(decoder, type);

  unsigned width = resultType.bits / type.count;
  uint64_t truth =
      resultType.isFloat() ? encode(getFormat(resultType), 1) : lowBits(width);
  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      Value all;
      for (unsigned i = 0; i < type.count; ++i) {
        Value one = comparison.evaluate(warp, lane, i, false);
        all.bits |= (one.bits * truth) << (i * width);
        all.poison |= (one.poison & truth) << (i * width);
      }
      warp.regs.set(result, lane, all);
    }
  };
}

Action decodeSelp(Decoder &decoder) {
  Type type = decoder.type();
  Operands operands = takeOperands(decoder, type, {type, type});
  Predicate condition = decoder.predicate();
  if (condition.negated)
    std::swap(operands.sources[0], operands.sources[1]);
  operands.sources.push_back(condition.reg);

  auto rule = [](llvm::ArrayRef<Value> sources) {
    if (!sources[2].poison)
      return sources[sources[2].bits ? 0 : 1].poison;
    return sources[0].poison | sources[1].poison |
           (sources[0].bits ^ sources[1].bits);
  };
  return withWordType(decoder, type, [&]<typename T>(T) {
    return lanewise(
        operands, [](T a, T b, uint32_t p) { return p & 1 ? a : b; }, rule);
  });
}

Action decodeSlct(Decoder &decoder) {
  bool flushes = decoder.accept("ftz");
  Type type = decoder.type();
  Comparer compare{decoder.type(), flushes};
  if (type.bits > 64 || compare.type.bits != 32)
    decoder.failAsUnimplemented();
  return rearrange(takeOperands(decoder, type, {type, type, compare.type}), 2,
                   [=](uint64_t a, uint64_t b, uint32_t c) {
                     return compare(c, 0) & (Greater | Equal) ? a : b;
                   });
}

} // namespace

void addCompareOpcodes(OpcodeTable &table) {
  table["setp"] = decodeSetp;
  table["set"] = decodeSet;
  table["selp"] = decodeSelp;
  table["slct"] = decodeSlct;
}

} // namespace quartile::sim
