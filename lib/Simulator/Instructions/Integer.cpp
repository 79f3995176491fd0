//===- Integer.cpp - Integer arithmetic -----------------------------------===//

#include "Instructions/Lanewise.h"

namespace quartile::sim {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

static Type takeIntegerType(Decoder &decoder) {
  Type type = decoder.type();
  if (!type.isInteger() || type.count != 1 || type.bits < 16 || type.bits > 64)
    decoder.failAsUnimplemented();
  return type;
}

static uint64_t multiplyHigh(uint64_t a, uint64_t b, Type type) {
  auto widen = [&](uint64_t bits) -> UInt128 {
    bits = extend(bits, type);
    return type.isSigned() ? UInt128(Int128(static_cast<int64_t>(bits))) : bits;
  };
  return (widen(a) * widen(b)) >> type.bits;
}

/// `add`, `sub` and `mad` that read or write the carry flag.
static Action decodeWithCarry(Decoder &decoder, Type type, bool setsCarry) {
  llvm::StringRef name = decoder.getName();
  bool readsCarry = name.ends_with("c");
  bool subtracts = name.starts_with("sub");
  bool multiplies = name.starts_with("mad");
  bool isHigh = multiplies && decoder.expectOneOf({"lo", "hi"});
  Operands operands = takeOperands(decoder, type, multiplies ? 3 : 2);
  Reg flag = decoder.symbols.getCarryFlag();

  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      Value a = warp.regs.get(operands.sources.front(), lane);
      Value b = warp.regs.get(operands.sources.back(), lane);
      if (multiplies) {
        Value factor = warp.regs.get(operands.sources[1], lane);
        a.bits = isHigh ? multiplyHigh(a.bits, factor.bits, type)
                        : a.bits * factor.bits;
        a = {a.bits & lowBits(type.bits), a.poison | factor.poison};
      }
      Value carry = readsCarry ? warp.regs.get(flag, lane) : Value();
      UInt128 other = UInt128(b.bits) + carry.bits;
      UInt128 sum = subtracts ? a.bits - other : a.bits + other;
      uint64_t poison = a.poison | b.poison | carry.poison ? allPoison : 0;
      warp.regs.set(operands.result, lane, {uint64_t(sum), poison});
      if (setsCarry)
        warp.regs.set(flag, lane, {uint64_t(sum >> type.bits) & 1, poison});
    }
  };
}

/// An operation on the halves of `u16x2` or `s16x2`.
template <typename Function>
static Action decodePacked(Decoder &decoder, Type type, Function function) {
  decoder.require(Feature::Hopper);
  Type half{type.kind, 16};
  auto apply = [=](uint32_t a, uint32_t b) -> uint32_t {
    return function(int32_t(extend(a, half)), int32_t(extend(b, half))) &
           0xFFFF;
  };
  return lanewise(
      takeOperands(decoder, type, 2),
      [=](uint32_t a, uint32_t b) {
        return apply(a, b) | apply(a >> 16, b >> 16) << 16;
      },
      poisonStaysInHalves);
}

static Action decodeAddOrSub(Decoder &decoder) {
  bool subtracts = decoder.getName().starts_with("sub");
  Type type = decoder.type();
  if (!type.isInteger() || type.bits > 64)
    decoder.failAsUnimplemented();
  if (type.count == 2 && decoder.getName() == "add")
    return decodePacked(decoder, type, std::plus<>());
  if (type.count == 2)
    decoder.failAsUnimplemented();
  bool setsCarry = decoder.accept("cc");
  if (setsCarry || decoder.getName().ends_with("c"))
    return decodeWithCarry(decoder, type, setsCarry);

  Operands operands = takeOperands(decoder, type, 2);
  if (type == Type{Type::Signed, 32} && decoder.accept("sat"))
    return lanewise(operands, [=](int32_t a, int32_t b) {
      return static_cast<int32_t>(std::clamp<int64_t>(
          subtracts ? int64_t(a) - b : int64_t(a) + b, INT32_MIN, INT32_MAX));
    });
  return withWordType(decoder, type, [&]<typename T>(T) {
    if (subtracts)
      return lanewise(
          operands, [](T a, T b) { return a - b; }, poisonCarriesUp);
    return lanewise(operands, [](T a, T b) { return a + b; }, poisonCarriesUp);
  });
}

/// `mul` is `mad` with an addend of zero.
static Action decodeMultiply(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  bool setsCarry = decoder.getName() != "mul" && decoder.accept("cc");
  if (setsCarry || decoder.getName() == "madc")
    return decodeWithCarry(decoder, type, setsCarry);

  enum Part : uint8_t { Low, High, Wide };
  auto part = static_cast<Part>(decoder.expectOneOf({"lo", "hi", "wide"}));
  Type resultType = type;
  if (part == Wide && type.bits == 64)
    decoder.failAsUnimplemented();
  if (part == Wide)
    resultType.bits *= 2;
  Operands operands = takeOperands(decoder, resultType, {type, type});
  operands.sources.push_back(
      decoder.getName() == "mul"
          ? decoder.symbols.getConstant(0, resultType.bits)
          : decoder.source(resultType));

  if (part == High)
    return lanewise(operands, [=](uint64_t a, uint64_t b, uint64_t c) {
      return multiplyHigh(a, b, type) + c;
    });
  if (part == Wide)
    return lanewise(
        operands,
        [=](uint32_t a, uint32_t b, uint64_t c) {
          return (extend(a, type) * extend(b, type)) + c;
        },
        poisonCarriesUp);
  return withWordType(decoder, type, [&]<typename T>(T) {
    return lanewise(
        operands, [](T a, T b, T c) { return (a * b) + c; }, poisonCarriesUp);
  });
}

static Action decodeMultiply24(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  unsigned shift = decoder.expectOneOf({"lo", "hi"}) * 16;
  Operands operands = takeOperands(decoder, b32Type, 2);
  operands.sources.push_back(decoder.getName() == "mul24"
                                 ? decoder.symbols.getConstant(0, 32)
                                 : decoder.source(b32Type));
  Type factor{type.kind, 24};
  return lanewise(operands, [=](uint32_t a, uint32_t b, uint32_t c) {
    return uint32_t((extend(a, factor) * extend(b, factor)) >> shift) + c;
  });
}

/// The hardware gives all ones for a divisor of zero, and does not trap.
static Action decodeDivide(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  bool wantsRemainder = decoder.getName() == "rem";
  return lanewise(takeOperands(decoder, type, 2),
                  [=](uint64_t a, uint64_t b) -> uint64_t {
                    a = extend(a, type);
                    b = extend(b, type);
                    if (b == 0)
                      return ~uint64_t(0);
                    if (!type.isSigned())
                      return wantsRemainder ? a % b : a / b;
                    auto left = static_cast<int64_t>(a);
                    auto right = static_cast<int64_t>(b);
                    if (right == -1)
                      return wantsRemainder ? 0 : -a;
                    return wantsRemainder ? left % right : left / right;
                  });
}

static Action decodeMinOrMax(Decoder &decoder) {
  bool isMax = decoder.getName() == "max";
  bool hasRelu = decoder.accept("relu");
  if (hasRelu)
    decoder.require(Feature::Hopper);
  Type type = decoder.type();
  auto pick = [=]<typename T>(T a, T b) {
    T result = (a > b) == isMax ? a : b;
    return hasRelu ? std::max<T>(result, 0) : result;
  };
  if (type.isInteger() && type.count == 2)
    return decodePacked(decoder, type, pick);
  return withIntegerType(decoder, type, [&]<typename T>(T) {
    return lanewise(takeOperands(decoder, type, 2),
                    [=](T a, T b) { return pick(a, b); });
  });
}

static Action decodeNegOrAbs(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  Operands operands = takeOperands(decoder, type, 1);
  if (decoder.getName() == "neg")
    return lanewise(operands, [](uint64_t a) { return -a; }, poisonCarriesUp);
  return lanewise(operands, [=](uint64_t a) {
    return (a >> (type.bits - 1)) & 1 ? -a : a;
  });
}

static Action decodeSad(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  return lanewise(
      takeOperands(decoder, type, 3), [=](uint64_t a, uint64_t b, uint64_t c) {
        a = extend(a, type);
        b = extend(b, type);
        bool isLess = type.isSigned() ? int64_t(a) < int64_t(b) : a < b;
        return c + (isLess ? b - a : a - b);
      });
}

static Action decodeDotProduct(Decoder &decoder) {
  bool isPairs = decoder.getName() == "dp2a";
  unsigned skipped = isPairs ? decoder.expectOneOf({"lo", "hi"}) * 16 : 0;
  // Flipping the sign bit and subtracting it extends the sign.
  uint32_t aSign = takeIntegerType(decoder).isSigned() ? 0x80 : 0;
  uint32_t bSign = takeIntegerType(decoder).isSigned() ? 0x80 : 0;
  auto byte = [](uint32_t word, unsigned index, uint32_t sign) {
    return (((word >> (8 * index)) & 0xFF) ^ sign) - sign;
  };
  Operands operands = takeOperands(decoder, b32Type, 3);
  if (isPairs)
    return lanewise(operands, [=](uint32_t a, uint32_t b, uint32_t c) {
      for (unsigned i = 0; i < 2; ++i, a >>= 16)
        c += (((a & 0xFFFF) ^ (aSign << 8)) - (aSign << 8)) *
             byte(b >> skipped, i, bSign);
      return c;
    });
  return lanewise(operands, [=](uint32_t a, uint32_t b, uint32_t c) {
    for (unsigned i = 0; i < 4; ++i)
      c += byte(a, i, aSign) * byte(b, i, bSign);
    return c;
  });
}

void addIntegerOpcodes(OpcodeTable &table) {
  table["add"] = table["addc"] = table["sub"] = table["subc"] = decodeAddOrSub;
  table["mul"] = table["mad"] = table["madc"] = decodeMultiply;
  table["mul24"] = table["mad24"] = decodeMultiply24;
  table["div"] = table["rem"] = decodeDivide;
  table["min"] = table["max"] = decodeMinOrMax;
  table["neg"] = table["abs"] = decodeNegOrAbs;
  table["sad"] = decodeSad;
  table["dp4a"] = table["dp2a"] = decodeDotProduct;
}

} // namespace quartile::sim
