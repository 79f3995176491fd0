//===- Bits.cpp - Logic, shifts and bit fields ----------------------------===//

#include "Instructions/Lanewise.h"

namespace quartile::sim {

static Type takeBitsType(Decoder &decoder) {
  Type type = decoder.type();
  if (type.isFloat() || type.count != 1 || type.bits > 64)
    decoder.failAsUnimplemented();
  return type;
}

/// Applies a truth table whose index has `a` as its highest bit.
template <typename T>
static T applyTable(uint8_t table, T a, T b, T c) {
  auto entry = [&](unsigned index) { return T(0) - ((table >> index) & 1); };
  auto choose = [](T mask, T ifSet, T ifClear) {
    return (mask & ifSet) | (~mask & ifClear);
  };
  auto last = [&](unsigned i) { return choose(c, entry(i + 1), entry(i)); };
  return choose(a, choose(b, last(6), last(4)), choose(b, last(2), last(0)));
}

/// A bit is poison if some choice for the sources' poison bits changes it.
static PoisonRule getTableRule(uint8_t table) {
  return [table](llvm::ArrayRef<Value> sources) {
    auto evaluate = [&](unsigned flips) {
      std::array<uint64_t, 3> bits = {};
      for (auto [i, source] : llvm::enumerate(sources))
        bits[i] = source.bits ^ ((flips >> i) & 1 ? source.poison : 0);
      return applyTable(table, bits[0], bits[1], bits[2]);
    };
    uint64_t unflipped = evaluate(0);
    uint64_t poison = 0;
    for (unsigned flips = 1; flips < 1U << sources.size(); ++flips)
      poison |= evaluate(flips) ^ unflipped;
    return poison;
  };
}

template <typename Operation>
static Action decodeLogic(Decoder &decoder) {
  Type type = takeBitsType(decoder);
  return withWordType(decoder, type, [&]<typename T>(T) {
    return lanewise(
        takeOperands(decoder, type, 2),
        [](T a, T b) { return Operation()(a, b); },
        getTableRule(Operation()(0xF0, 0xCC)));
  });
}

static Action decodeNot(Decoder &decoder) {
  return lanewise(
      takeOperands(decoder, takeBitsType(decoder), 1),
      [](uint64_t a) { return ~a; }, getTableRule(0x0F));
}

static Action decodeCnot(Decoder &decoder) {
  Type type = takeBitsType(decoder);
  return lanewise(takeOperands(decoder, type, 1),
                  [=](uint64_t a) -> uint64_t { return !extend(a, type); });
}

static Action decodeLop3(Decoder &decoder) {
  decoder.expect("b32");
  Operands operands = takeOperands(decoder, b32Type, 3);
  auto table = static_cast<uint8_t>(decoder.immediate());
  return lanewise(
      operands,
      [=](uint32_t a, uint32_t b, uint32_t c) {
        return applyTable(table, a, b, c);
      },
      getTableRule(table));
}

static Action decodeShift(Decoder &decoder) {
  Type type = takeBitsType(decoder);
  Operands operands = takeOperands(decoder, type, {type, b32Type});
  bool isLeft = decoder.getName() == "shl";
  return withIntegerType(decoder, type, [&]<typename T>(T) {
    constexpr uint32_t width = 8 * sizeof(T);
    if (isLeft)
      return rearrange(operands, 1, [](T a, uint32_t count) {
        return static_cast<T>(count < width ? a << count : 0);
      });
    return rearrange(operands, 1, [](T a, uint32_t count) {
      // Two steps clear an unsigned value, and leave a signed one its sign.
      return static_cast<T>(count < width ? a >> count : a >> (width - 1) >> 1);
    });
  });
}

static Action decodeFunnelShift(Decoder &decoder) {
  bool isRight = decoder.expectOneOf({"l", "r"});
  bool wraps = decoder.expectOneOf({"clamp", "wrap"});
  decoder.expect("b32");
  return rearrange(takeOperands(decoder, b32Type, 3), 2,
                   [=](uint32_t low, uint32_t high, uint32_t count) {
                     count = wraps ? count % 32 : std::min(count, 32U);
                     uint64_t both = uint64_t(high) << 32 | low;
                     return uint32_t(both >> (isRight ? count : 32 - count));
                   });
}

static uint32_t permuteBytes(uint32_t a, uint32_t b, uint32_t selector) {
  uint64_t both = uint64_t(b) << 32 | a;
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i, selector >>= 4) {
    uint32_t byte = (both >> (8 * (selector & 7))) & 0xFF;
    result |= (selector & 8 ? (byte >> 7) * 0xFF : byte) << (8 * i);
  }
  return result;
}

static Action decodePrmt(Decoder &decoder) {
  decoder.expect("b32");
  Operands operands = takeOperands(decoder, b32Type, 3);
  if (auto mode =
          decoder.acceptOneOf({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})) {
    static constexpr uint16_t selectors[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
        {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
        {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
    return rearrange(operands, 2, [=](uint32_t a, uint32_t b, uint32_t c) {
      return permuteBytes(a, b, selectors[*mode][c % 4]);
    });
  }

  // As a table look-up, it may have poison in only part of the selector.
  auto rule = [](llvm::ArrayRef<Value> sources) {
    uint64_t poison =
        permuteBytes(sources[0].poison, sources[1].poison, sources[2].bits);
    for (unsigned i = 0; i < 4; ++i)
      if ((sources[2].poison >> (4 * i)) & 0xF)
        poison |= 0xFFU << (8 * i);
    return poison;
  };
  return lanewise(
      operands,
      [](uint32_t a, uint32_t b, uint32_t c) { return permuteBytes(a, b, c); },
      rule);
}

static Action decodeBfe(Decoder &decoder) {
  Type type = takeBitsType(decoder);
  return rearrange(
      takeOperands(decoder, type, {type, b32Type, b32Type}), 1,
      [=](uint64_t a, uint8_t position, uint8_t length) -> uint64_t {
        if (length == 0)
          return 0;
        a = extend(a, type);
        uint64_t fill = type.isSigned() ? -(a >> 63) : 0;
        a = position < 64 ? ((a ^ fill) >> position) ^ fill : fill;
        return extend(a, {type.kind, std::min<uint8_t>(length, 64)});
      });
}

static Action decodeBfi(Decoder &decoder) {
  Type type = takeBitsType(decoder);
  return rearrange(
      takeOperands(decoder, type, {type, type, b32Type, b32Type}), 2,
      [](uint64_t field, uint64_t base, uint8_t position, uint8_t length) {
        if (position >= 64)
          return base;
        uint64_t mask = lowBits(length) << position;
        return (base & ~mask) | ((field << position) & mask);
      });
}

static Action decodeBrev(Decoder &decoder) {
  Type type = takeBitsType(decoder);
  return rearrange(takeOperands(decoder, type, 1), 1, [=](uint64_t a) {
    return llvm::reverseBits(a) >> (64 - type.bits);
  });
}

static Action decodeCount(Decoder &decoder) {
  Type type = takeBitsType(decoder);
  bool countsOnes = decoder.getName() == "popc";
  return lanewise(
      takeOperands(decoder, b32Type, type), [=](uint64_t a) -> uint32_t {
        a &= lowBits(type.bits);
        return countsOnes ? std::popcount(a) : type.bits - std::bit_width(a);
      });
}

static Action decodeBfind(Decoder &decoder) {
  bool wantsShift = decoder.accept("shiftamt");
  Type type = takeBitsType(decoder);
  return lanewise(
      takeOperands(decoder, b32Type, type), [=](uint64_t a) -> uint32_t {
        a = extend(a, type);
        unsigned width = std::bit_width(type.isSigned() && a >> 63 ? ~a : a);
        return wantsShift && width ? type.bits - width : width - 1;
      });
}

static Action decodeSzext(Decoder &decoder) {
  bool wraps = decoder.expectOneOf({"clamp", "wrap"});
  Type type = takeBitsType(decoder);
  return rearrange(takeOperands(decoder, b32Type, 2), 1,
                   [=](uint32_t a, uint32_t count) -> uint32_t {
                     count = wraps ? count % 32 : std::min(count, 32U);
                     return count ? extend(a, {type.kind, uint8_t(count)}) : 0;
                   });
}

static Action decodeBmsk(Decoder &decoder) {
  bool wraps = decoder.expectOneOf({"clamp", "wrap"});
  decoder.expect("b32");
  auto limit = [=](uint32_t n) { return wraps ? n % 32 : std::min(n, 32U); };
  return lanewise(takeOperands(decoder, b32Type, 2),
                  [=](uint32_t position, uint32_t length) {
                    return uint32_t(lowBits(limit(length)) << limit(position));
                  });
}

void addBitOpcodes(OpcodeTable &table) {
  table["and"] = decodeLogic<std::bit_and<>>;
  table["or"] = decodeLogic<std::bit_or<>>;
  table["xor"] = decodeLogic<std::bit_xor<>>;
  table["not"] = decodeNot;
  table["cnot"] = decodeCnot;
  table["lop3"] = decodeLop3;
  table["shl"] = table["shr"] = decodeShift;
  table["shf"] = decodeFunnelShift;
  table["prmt"] = decodePrmt;
  table["bfe"] = decodeBfe;
  table["bfi"] = decodeBfi;
  table["brev"] = decodeBrev;
  table["popc"] = table["clz"] = decodeCount;
  table["bfind"] = decodeBfind;
  table["szext"] = decodeSzext;
  table["bmsk"] = decodeBmsk;
}

} // namespace quartile::sim
