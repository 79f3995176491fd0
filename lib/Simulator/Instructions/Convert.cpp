//===- Convert.cpp - The cvt instruction ----------------------------------===//

#include "Instructions/Float.h"

namespace quartile::sim {
namespace {

/// The types and modifiers of a conversion.
struct Conversion {
  explicit Conversion(Decoder &decoder);

  /// One element, to or from its bits.
  double read(uint64_t bits) const;
  uint64_t write(double value) const;
  uint64_t writeInteger(double value) const;
  bool isPlain() const {
    return rounding == Rounding::Nearest && !toIntegral && !flushes &&
           !saturates && !staysFinite && !hasRelu;
  }

  Type to;
  Type from;
  Rounding rounding = Rounding::Nearest;
  bool toIntegral = false;
  bool flushes;
  bool saturates;
  bool staysFinite;
  bool hasRelu;
};

Conversion::Conversion(Decoder &decoder)
    : to(decoder.type()), from(decoder.type()), flushes(decoder.accept("ftz")),
      saturates(decoder.accept("sat")),
      staysFinite(decoder.accept("satfinite")),
      hasRelu(decoder.accept("relu")) {
  if (auto choice = decoder.acceptOneOf({"rni", "rzi", "rmi", "rpi"})) {
    rounding = static_cast<Rounding>(*choice);
    toIntegral = true;
  } else if (decoder.accept("rna")) {
    rounding = Rounding::NearestAway;
  } else {
    rounding = acceptRounding(decoder).value_or(Rounding::Nearest);
  }

  for (Type type : {to, from}) {
    bool isPackedWide = type.count == 2 && (type.isInteger() || type.bits > 32);
    if (type.kind == Type::Pred || type.bits > 64 || isPackedWide)
      decoder.failAsUnimplemented();
    if (type.kind == Type::E4M3 || type.kind == Type::E5M2)
      decoder.require(Feature::FP8);
    if (type.kind == Type::E2M1 || type.kind == Type::UE8M0)
      decoder.require(Feature::BlackwellSpecific);
  }
  // Before sm_90, bf16 goes only to and from f32, and tf32 has one rounding.
  bool hasBFloat = to.kind == Type::BFloat || from.kind == Type::BFloat;
  if ((hasBFloat && (flushes || (to != f32Type && from != f32Type))) ||
      (to.kind == Type::TF32 && rounding != Rounding::NearestAway))
    decoder.require(Feature::Hopper);
  if (to.kind == Type::BFloat && from.isFloat() && from.getElementBits() <= 8 &&
      from.kind != Type::UE8M0)
    decoder.requireVersion(92);
  if (from.count > to.count || from.kind == Type::TF32 ||
      (to.count > from.count && from != f32Type))
    decoder.failAsUnimplemented();
}

double Conversion::read(uint64_t bits) const {
  double value = from.kind == Type::UE8M0 ? decodeUE8M0(bits)
                                          : decode(getFormat(from), bits);
  if (flushes && from == f32Type)
    value = flushBelow(value, 0x1p-126);
  if (!toIntegral)
    return value;
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::nearbyint(value);
  }
}

uint64_t Conversion::write(double value) const {
  if (saturates)
    value = value > 0 ? std::min(value, 1.0) : 0;
  if (hasRelu && value <= 0)
    value = 0;
  if (to.kind == Type::UE8M0)
    return encodeUE8M0(value, rounding == Rounding::Up, staysFinite);
  if (to == f64Type)
    return std::bit_cast<uint64_t>(value);

  uint64_t code = encode(getFormat(to), value, rounding, staysFinite);
  if (to.kind == Type::TF32)
    return code << 13;
  if (flushes && to == f32Type && !(code & 0x7F800000))
    return code & 0x80000000;
  return code;
}

uint64_t Conversion::writeInteger(double value) const {
  if (std::isnan(value))
    return to.bits == 64 || from.bits == 64 ? uint64_t(1) << (to.bits - 1) : 0;
  unsigned digits = to.bits - to.isSigned();
  double limit = std::ldexp(1.0, static_cast<int>(digits));
  if (value >= limit)
    return lowBits(digits);
  if (!to.isSigned())
    return value > 0 ? static_cast<uint64_t>(value) : 0;
  return static_cast<int64_t>(std::max(value, -limit));
}

Action convertIntegers(const Conversion &c, const Operands &operands) {
  if (!c.saturates)
    return rearrange(operands, 1, [from = c.from, to = c.to](uint64_t a) {
      return extend(extend(a, from), to);
    });
  return lanewise(operands, [c](uint64_t a) {
    a = extend(a, c.from);
    uint64_t largest = lowBits(c.to.bits - c.to.isSigned());
    if (!c.from.isSigned() || a >> 63 == 0)
      return std::min(a, largest);
    return c.to.isSigned() ? std::max(a, ~largest) : 0;
  });
}

Action convertFromInteger(const Conversion &c, const Operands &operands) {
  if (c.isPlain() && c.to == f32Type && c.from == Type{Type::Signed, 32})
    return lanewise(operands, [](int32_t a) { return static_cast<float>(a); });
  return lanewise(operands, [c](uint64_t a) {
    a = extend(a, c.from);
    bool isNegative = c.from.isSigned() && a >> 63;
    if (c.saturates)
      return c.write(isNegative || a == 0 ? 0 : 1);
    return encodeInteger(getFormat(c.to), isNegative, isNegative ? -a : a,
                         c.rounding);
  });
}

/// The common conversions between f32 and 16 bits, vectorised.
template <typename Format>
Action convertWithHalves(const Conversion &c, const Operands &operands,
                         const PoisonRule &rule) {
  if (c.to == f32Type)
    return lanewise(operands,
                    [](uint32_t a) { return canonicalize(Format::decode(a)); });
  if (c.to.count == 1)
    return lanewise(operands, [](float a) { return Format::encode(a); });
  return lanewise(
      operands,
      [](float high, float low) {
        return Format::encode(high) << 16 | Format::encode(low);
      },
      rule);
}

/// Poison in an element spoils that element of the result.
PoisonRule getPairRule(const Conversion &c) {
  unsigned from = c.from.getElementBits();
  unsigned to = c.to.getElementBits();
  return [=](llvm::ArrayRef<Value> sources) {
    bool low = sources.back().poison & lowBits(from);
    bool high = sources.front().poison >> (sources.size() == 1 ? from : 0);
    return (low ? lowBits(to) : 0) | (high ? lowBits(to) << to : 0);
  };
}

Action convertFloats(const Conversion &c, const Operands &operands) {
  PoisonRule rule = c.to.count == 2 ? getPairRule(c) : PoisonRule();
  Type other = c.to == f32Type ? c.from : c.to;
  if (c.isPlain() && (c.to == f32Type || c.from == f32Type) &&
      other.getElementBits() == 16)
    return other.kind == Type::BFloat
               ? convertWithHalves<BFloat>(c, operands, rule)
               : convertWithHalves<Half>(c, operands, rule);

  if (c.to.count == 1)
    return lanewise(operands, [c](uint64_t a) { return c.write(c.read(a)); });

  unsigned to = c.to.getElementBits();
  unsigned from = c.from.getElementBits();
  auto pack = [c, to](uint32_t high, uint32_t low) -> uint32_t {
    return c.write(c.read(high)) << to | c.write(c.read(low));
  };
  if (c.from.count == 1)
    return lanewise(operands, pack, rule);
  if (from > 8)
    return lanewise(
        operands, [=](uint32_t a) { return pack(a >> 16, a & 0xFFFF); }, rule);

  std::array<uint16_t, 256> table;
  for (unsigned code = 0; code < 256; ++code)
    table[code] = c.write(c.read(code));
  return lanewise(
      operands,
      [=](uint32_t a) {
        return uint32_t(table[(a >> from) & 0xFF]) << to | table[a & 0xFF];
      },
      rule);
}

/// `cvt.rs` adds random bits below the last place of a magnitude, and cuts the
/// sum off. The ISA does not say which: here each element gets one byte.
Action decodeRandomCvt(Decoder &decoder) {
  decoder.require(Feature::Tcgen05Chip);
  decoder.expect("satfinite");
  bool isFp4 = decoder.expectOneOf({"e4m3x4", "e2m1x4"}) == 1;
  decoder.expect("f32");
  Type to = isFp4 ? Type{Type::E2M1, 4} : Type{Type::E4M3, 8};
  Operands operands{decoder.result(isFp4 ? Type{Type::Bits, 16} : b32Type)};
  llvm::append_range(operands.sources, decoder.sources(f32Type, 4));
  operands.sources.push_back(decoder.source(b32Type));

  auto round = [to](float value, uint32_t bits) -> uint32_t {
    auto format = getFormat(to);
    uint64_t code = encode(format, value, Rounding::Zero, /*saturate=*/true);
    uint64_t next =
        encode(format, value, value < 0 ? Rounding::Down : Rounding::Up, true);
    if (next == code)
      return code;
    double below = decode(format, code);
    double share = (value - below) / (decode(format, next) - below);
    return share + (bits & 0xFF) / 256.0 >= 1 ? next : code;
  };
  return lanewise(operands, [round, width = to.bits](float a, float b, float e,
                                                     float f, uint32_t bits) {
    return round(a, bits >> 24) << 3 * width |
           round(b, bits >> 16) << 2 * width | round(e, bits >> 8) << width |
           round(f, bits);
  });
}

Action decodeCvt(Decoder &decoder) {
  if (decoder.accept("rs"))
    return decodeRandomCvt(decoder);
  Conversion c(decoder);
  Operands operands{decoder.result(c.to, Fit::Wider)};
  for (unsigned i = 0; i < c.to.count / c.from.count; ++i)
    operands.sources.push_back(decoder.source(c.from, Fit::Wider));
  if (c.to.isFloat() &&
      operands.result.bits > std::max<unsigned>(c.to.bits, 32))
    decoder.failAsUnimplemented();

  if (c.from.isInteger())
    return c.to.isInteger() ? convertIntegers(c, operands)
                            : convertFromInteger(c, operands);
  if (c.to.isFloat())
    return convertFloats(c, operands);
  if (!c.toIntegral)
    decoder.failAsUnimplemented();
  return lanewise(operands,
                  [c](uint64_t a) { return c.writeInteger(c.read(a)); });
}

} // namespace

void addConvertOpcodes(OpcodeTable &table) { table["cvt"] = decodeCvt; }

} // namespace quartile::sim
