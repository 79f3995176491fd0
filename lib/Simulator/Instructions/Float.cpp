//===- Float.cpp - Floating-point arithmetic ------------------------------===//
//
// The 16-bit types compute in f32, which has enough bits that rounding twice
// does no harm, except in `fma`. The approximate instructions give the
// correctly rounded result, or nearly: within the GPU's bounds, but not its
// very bits.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Float.h"

#include <cfenv>

namespace quartile::sim {

FloatFormat getFormat(Type type) {
  switch (type.kind) {
  case Type::BFloat:
    return formats::bf16;
  case Type::TF32:
    return formats::tf32;
  case Type::E4M3:
    return formats::e4m3;
  case Type::E5M2:
    return formats::e5m2;
  case Type::E2M1:
    return formats::e2m1;
  default:
    if (type.getElementBits() == 16)
      return formats::f16;
    return type.getElementBits() == 32 ? formats::f32 : formats::f64;
  }
}

std::optional<Rounding> acceptRounding(Decoder &decoder) {
  if (auto choice = decoder.acceptOneOf({"rn", "rz", "rm", "rp"}))
    return static_cast<Rounding>(*choice);
  return std::nullopt;
}

namespace {

/// What happens to the inputs and the result of any arithmetic instruction.
struct Treatment {
  bool flushes = false;
  bool saturates = false;
  bool hasRelu = false;

  bool isPlain() const { return !flushes && !saturates && !hasRelu; }

  template <typename T>
  T flush(T value, T leastNormal) const {
    return flushes ? flushBelow(value, leastNormal) : value;
  }

  template <typename T>
  T clamp(T value) const {
    if (saturates)
      return value > 0 ? std::min(value, T(1)) : 0;
    return hasRelu && value <= 0 ? 0 : value;
  }
};

template <typename T, size_t>
using Repeat = T;

template <typename Format, typename Function, size_t... I>
Action makeHalves(const Operands &operands, Treatment treatment,
                  Function function, std::index_sequence<I...>) {
  auto onPairs = [&](auto onOne) {
    return lanewise(
        operands,
        [=](Repeat<uint32_t, I>... pairs) {
          return onOne(pairs...) | onOne((pairs >> 16)...) << 16;
        },
        poisonStaysInHalves);
  };
  if (treatment.isPlain())
    return onPairs([=](Repeat<uint32_t, I>... codes) {
      return Format::encode(function(Format::decode(codes)...));
    });
  return onPairs([=](Repeat<uint32_t, I>... codes) {
    auto read = [=](uint32_t code) {
      return treatment.flush(Format::decode(code), Format::leastNormal);
    };
    float rounded = read(Format::encode(function(read(codes)...)));
    return Format::encode(treatment.clamp(rounded));
  });
}

template <typename T, typename Function, size_t... I>
Action makeScalar(const Operands &operands, Treatment treatment,
                  Function function, std::index_sequence<I...>) {
  return lanewise(operands, [=](Repeat<T, I>... values) {
    constexpr T least = std::numeric_limits<T>::min();
    T result = function(treatment.flush(values, least)...);
    result = treatment.clamp(treatment.flush(result, least));
    if constexpr (std::is_same_v<T, float>)
      return canonicalize(result);
    else // An invalid operation gives a negative NaN on x86, but not on Arm.
      return result != result && ((values == values) && ...)
                 ? std::bit_cast<double>(0xFFF8000000000000)
                 : result;
  });
}

/// Runs `action` in a rounding mode of the host.
Action withRounding(Action action, Rounding rounding) {
  if (rounding == Rounding::Nearest)
    return action;
  int mode = FE_TOWARDZERO;
  if (rounding != Rounding::Zero)
    mode = rounding == Rounding::Down ? FE_DOWNWARD : FE_UPWARD;
  return [action = std::move(action), mode](Warp &warp, LaneMask lanes) {
    std::fesetround(mode);
    action(warp, lanes);
    std::fesetround(FE_TONEAREST);
  };
}

Operands getPieces(Operands operands, unsigned index) {
  operands.result = operands.result.getPiece(index, 32);
  for (Reg &source : operands.sources)
    source = source.getPiece(index, 32);
  return operands;
}

/// In mixed precision, all sources but the last have 16 bits. Returns operands
/// in f32, and the actions that fill them.
std::pair<Operands, std::vector<Action>>
widenOperands(Decoder &decoder, Type type, Type narrow, unsigned arity) {
  decoder.require(Feature::Blackwell);
  if (type != f32Type || narrow.bits != 16 || narrow.kind > Type::BFloat ||
      !llvm::is_contained({"add", "sub", "fma"}, decoder.getName()))
    decoder.failAsUnimplemented();
  Operands operands{decoder.result(type)};
  std::vector<Action> actions;
  for (unsigned i = 0; i + 1 < arity; ++i) {
    Reg wide = operands.sources.emplace_back(decoder.symbols.allocate(32));
    actions.push_back(
        lanewise({wide, {decoder.source(narrow)}}, [=](uint32_t a) {
          return narrow.kind == Type::BFloat ? BFloat::decode(a)
                                             : Half::decode(a);
        }));
  }
  operands.sources.push_back(decoder.source(type));
  return {operands, actions};
}

/// `function` takes floats or doubles; `onHalves`, unless it is null, takes
/// 16-bit values as floats.
template <size_t Arity, typename Function, typename OnHalves = std::nullptr_t>
Action decodeArithmetic(Decoder &decoder, Function function,
                        OnHalves onHalves = nullptr) {
  constexpr auto indices = std::make_index_sequence<Arity>();
  Rounding rounding = acceptRounding(decoder).value_or(Rounding::Nearest);
  Treatment treatment{decoder.accept("ftz"), decoder.accept("sat"),
                      decoder.accept("relu")};
  Type type = decoder.type();
  if (std::optional<Type> narrow = decoder.acceptType()) {
    auto [operands, actions] = widenOperands(decoder, type, *narrow, Arity);
    actions.push_back(withRounding(
        makeScalar<float>(operands, treatment, function, indices), rounding));
    return runAll(std::move(actions));
  }
  if (type.kind == Type::BFloat &&
      !llvm::is_contained({"fma", "min", "max"}, decoder.getName()))
    decoder.require(Feature::Hopper);
  Operands operands = takeOperands(decoder, type, Arity);

  if constexpr (!std::is_null_pointer_v<OnHalves>) {
    if (type.getElementBits() == 16 && rounding == Rounding::Nearest)
      return type.kind == Type::BFloat
                 ? makeHalves<BFloat>(operands, treatment, onHalves, indices)
                 : makeHalves<Half>(operands, treatment, onHalves, indices);
  }
  if (type.kind != Type::Float || type.getElementBits() == 16)
    decoder.failAsUnimplemented();
  if (type == f64Type)
    return withRounding(
        makeScalar<double>(operands, treatment, function, indices), rounding);

  auto onPiece = [&](unsigned index) {
    return withRounding(makeScalar<float>(getPieces(operands, index), treatment,
                                          function, indices),
                        rounding);
  };
  if (type.count == 1)
    return onPiece(0);
  decoder.require(Feature::Blackwell);
  return runAll({onPiece(0), onPiece(1)});
}

template <typename Operation>
Action decodeBinary(Decoder &decoder) {
  return decodeArithmetic<2>(decoder, Operation(), Operation());
}

/// Rounds to odd, after which a rounding to 16 bits is the right one.
float fuseHalves(float a, float b, float c) {
  double product = double(a) * b;
  double sum = product + c;
  double fromC = sum - product;
  double lost = (product - (sum - fromC)) + (c - fromC);
  auto rounded = static_cast<float>(sum);
  auto error = static_cast<float>(((sum - rounded) + lost) * 0x1p64);

  auto bits = std::bit_cast<uint32_t>(rounded);
  uint32_t overshot = (bits ^ std::bit_cast<uint32_t>(error)) >> 31;
  return std::abs(error) > 0 ? std::bit_cast<float>((bits - overshot) | 1)
                             : rounded;
}

Action decodeFma(Decoder &decoder) {
  return decodeArithmetic<3>(
      decoder, [](auto a, auto b, auto c) { return std::fma(a, b, c); },
      [](float a, float b, float c) { return fuseHalves(a, b, c); });
}

Action decodeDivide(Decoder &decoder) {
  decoder.accept("full");
  bool isApproximate = decoder.accept("approx");
  return decodeArithmetic<2>(decoder, [=]<typename T>(T a, T b) {
    return isApproximate ? a * flushBelow(1 / b, std::numeric_limits<T>::min())
                         : a / b;
  });
}

Action decodeMinOrMax(Decoder &decoder) {
  bool isMax = decoder.getName() == "max";
  bool keepsNaN = decoder.accept("NaN");
  bool xorsSigns = decoder.accept("xorsign");
  if (xorsSigns)
    decoder.require(Feature::XorSign);
  bool dropsSigns = decoder.accept("abs");
  auto pick = [=]<typename T>(T a, T b) {
    T result = dropsSigns ? pickFloat(std::abs(a), std::abs(b), isMax)
                          : pickFloat(a, b, isMax);
    if (xorsSigns && std::signbit(a) != std::signbit(b))
      result = -result;
    return keepsNaN && (a != a || b != b) ? a + b : result;
  };
  if (decoder.getOperandCount() != 4)
    return decodeArithmetic<2>(decoder, pick, pick);
  decoder.require(Feature::Blackwell);
  return decodeArithmetic<3>(
      decoder, [=](auto a, auto b, auto c) { return pick(pick(a, b), c); });
}

Action decodeFunction(Decoder &decoder) {
  static const llvm::StringMap<double (*)(double)> functions = {
      {"rcp", [](double x) { return 1 / x; }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"sin", [](double x) { return std::sin(x); }},
      {"cos", [](double x) { return std::cos(x); }},
      {"lg2", [](double x) { return std::log2(x); }},
      {"ex2", [](double x) { return std::exp2(x); }},
      {"tanh", [](double x) { return std::tanh(x); }},
  };
  decoder.accept("approx");
  auto apply = [function = functions.lookup(decoder.getName())]<typename T>(
                   T x) { return static_cast<T>(function(x)); };
  return decodeArithmetic<1>(decoder, apply, apply);
}

/// These change the sign bit alone, even of a NaN.
Action decodeSignChange(Decoder &decoder) {
  bool flushes = decoder.accept("ftz");
  Type type = decoder.type();
  if (type.kind != Type::Float && type.kind != Type::BFloat)
    decoder.failAsUnimplemented();
  uint64_t signs = uint64_t(1) << (type.getElementBits() - 1);
  if (type.count == 2)
    signs |= signs << type.getElementBits();

  if (decoder.getName() == "copysign")
    return rearrange(takeOperands(decoder, type, 2), 2,
                     [=](uint64_t sign, uint64_t magnitude) {
                       return (sign & signs) | (magnitude & ~signs);
                     });

  unsigned width = type.getElementBits();
  uint64_t mantissa = lowBits(getFormat(type).mantissaBits);
  uint64_t exponent = lowBits(width - 1) & ~mantissa;
  bool negates = decoder.getName() == "neg";
  return lanewise(
      takeOperands(decoder, type, 1),
      [=](uint64_t a) {
        for (unsigned shift = 0; flushes && shift < type.bits; shift += width)
          if (!((a >> shift) & exponent))
            a &= ~(mantissa << shift);
        return negates ? a ^ signs : a & ~signs;
      },
      width == 16 ? PoisonRule(poisonStaysInHalves) : PoisonRule());
}

Action decodeTestp(Decoder &decoder) {
  unsigned test = decoder.expectOneOf(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Type type = decoder.type();
  if (type != f32Type && type != f64Type)
    decoder.failAsUnimplemented();
  FloatFormat format = getFormat(type);
  double leastNormal = std::ldexp(1.0, 1 - format.getBias());
  return lanewise(takeOperands(decoder, predType, type), [=](uint64_t bits) {
    double x = decode(format, bits);
    bool isSubnormal = x != 0 && std::abs(x) < leastNormal;
    return std::array{std::isfinite(x),
                      std::isinf(x),
                      !std::isnan(x),
                      std::isnan(x),
                      std::isfinite(x) && !isSubnormal,
                      isSubnormal}[test];
  });
}

} // namespace

void addFloatOpcodes(OpcodeTable &table) {
  table["add float"] = decodeBinary<std::plus<>>;
  table["sub float"] = decodeBinary<std::minus<>>;
  table["mul float"] = decodeBinary<std::multiplies<>>;
  table["fma float"] = table["mad float"] = decodeFma;
  table["div float"] = decodeDivide;
  table["min float"] = table["max float"] = decodeMinOrMax;
  table["neg float"] = table["abs float"] = decodeSignChange;
  table["copysign"] = decodeSignChange;
  table["testp"] = decodeTestp;
  for (const char *name :
       {"rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2", "tanh"})
    table[name] = decodeFunction;
}

} // namespace quartile::sim
