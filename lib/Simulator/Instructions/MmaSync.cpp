//===- MmaSync.cpp - The MMA of one warp ----------------------------------===//

#include "Instructions/MatrixOperand.h"

#include "Numerics/Formats.h"

#include <cmath>

namespace quartile::sim {
namespace {

/// In the order of the modifiers; `Plain` has none.
enum class Kind : uint8_t { F8F6F4, MXF8F6F4, MXF4, MXF4NVF4, Plain };

Kind takeKind(Decoder &decoder) {
  std::optional<unsigned> choice = decoder.acceptOneOf(
      {"kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  if (!choice)
    return Kind::Plain;
  return static_cast<Kind>(*choice);
}

ElementFormat takeFormat(Decoder &decoder, Kind kind) {
  using enum ElementFormat;
  if (kind == Kind::MXF4 || kind == Kind::MXF4NVF4) {
    decoder.expect("e2m1");
    return PackedE2M1;
  }
  ElementFormat format =
      kind == Kind::Plain
          ? takeElementFormat(decoder)
          : std::array{E4M3, E5M2, E2M3, E3M2, PaddedE2M1}[decoder.expectOneOf(
                {"e4m3", "e5m2", "e2m3", "e3m2", "e2m1"})];
  if (format == E4M3 || format == E5M2)
    decoder.require(Feature::FP8);
  return format;
}

struct ScaleFormat {
  /// How many scales one row has in one instruction.
  unsigned count;
  bool isUE8M0;
};

ScaleFormat takeScaleFormat(Decoder &decoder, Kind kind) {
  decoder.expect("block_scale");
  std::optional<unsigned> size =
      decoder.acceptOneOf({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"});
  // With mxf4nvf4 the size must be written.
  unsigned usual = kind == Kind::MXF8F6F4 ? 1 : 2;
  ScaleFormat format{size ? 1U << *size : usual,
                     decoder.expectOneOf({"ue4m3", "ue8m0"}) == 1};
  if (kind == Kind::MXF4NVF4 && format.count == 4) {
    if (format.isUE8M0)
      decoder.requireVersion(91);
  } else if (format.count != usual || !format.isUE8M0 ||
             (kind == Kind::MXF4NVF4 && !size)) {
    fail("the kind, the scale vector size and the scale type of '{0}' do not "
         "go together",
         decoder.instruction.opcode);
  }
  return format;
}

/// The scales of one operand. Each quad of lanes holds those of its own rows:
/// two of A, or one of B.
class Scales {
public:
  Scales(Decoder &decoder, ScaleFormat format)
      : format(format), data(decoder.source(b32Type)),
        selectors(decoder.sources(b16Type, 2)) {}

  void applyTo(MatrixOperand &operand, const RegisterFile &regs) const;

private:
  ScaleFormat format;
  Reg data;
  std::vector<Reg> selectors;
};

void Scales::applyTo(MatrixOperand &operand, const RegisterFile &regs) const {
  unsigned rowsPerQuad = operand.getRowCount() / 8;
  const char *name = rowsPerQuad == 2 ? "A" : "B";
  unsigned byte = regs.getUniform(selectors[0], allLanes, "a byte selector");
  unsigned thread =
      regs.getUniform(selectors[1], allLanes, "a thread selector");
  if (byte >= 4 || byte % format.count)
    fail(Check::Operand,
         "the byte selector of {0} is {1}, not a multiple of {2} below 4", name,
         byte, format.count);
  if (thread >= 4 / rowsPerQuad)
    fail(Check::Operand, "the thread selector of {0} is {1}, not below {2}",
         name, thread, 4 / rowsPerQuad);

  const std::array<float, 256> &e4m3 = getDecodeTable(formats::e4m3);
  for (unsigned row = 0; row < operand.getRowCount(); ++row) {
    Value word =
        regs.get(data, (4 * (row % 8)) + (rowsPerQuad * thread) + (row / 8));
    bool isPoison = (word.poison >> (8 * byte)) & lowBits(8 * format.count);
    for (unsigned block = 0; block < format.count; ++block) {
      uint8_t code = word.bits >> (8 * (byte + block));
      // Whether or not the hardware ignores the sign bit, 0xFF is a NaN.
      isPoison |= !format.isUE8M0 && code >= 0x80 && code != 0xFF;
      operand.applyScale(row, block, format.count,
                         format.isUE8M0 ? decodeUE8M0(code)
                                        : e4m3[code & 0x7F]);
    }
    if (isPoison)
      operand.poisoned.set(row);
  }
}

/// With g = lane / 4 and t = lane % 4, register i of A holds row g + 8 (i % h)
/// at k = t + 4 (i / h), where A has 8 h rows. Register i of B holds column g
/// at k = t + 4 i. Each product is added as by `fma`.
Action decodeDoubleMma(Decoder &decoder) {
  for (unsigned operand = 0; operand < 3; ++operand)
    decoder.expect("f64");
  unsigned shape =
      decoder.expectOneOf({"m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"});
  unsigned halves = shape ? 2 : 1;
  unsigned steps = shape ? 1U << (shape - 1) : 1;
  if (shape)
    decoder.require(Feature::Hopper);
  decoder.accept("rn");

  std::vector<Reg> d = decoder.results(f64Type, 2 * halves);
  std::vector<Reg> a = decoder.sources(f64Type, halves * steps);
  std::vector<Reg> b = decoder.sources(f64Type, steps);
  std::vector<Reg> c = decoder.sources(f64Type, 2 * halves);
  return [=](Warp &warp, LaneMask) {
    std::array<Lanes<Value>, 4> sums;
    for (unsigned i = 0; i < d.size(); ++i) {
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        bool isPoison = false;
        auto read = [&](Reg reg, unsigned from) {
          Value value = warp.regs.get(reg, from);
          isPoison |= value.poison != 0;
          return std::bit_cast<double>(value.bits);
        };
        unsigned column = (2 * (lane % 4)) + (i % 2);
        double sum = read(c[i], lane);
        for (unsigned k = 0; k < 4 * steps; ++k)
          sum = std::fma(
              read(a[(k / 4 * halves) + (i / 2)], (lane / 4 * 4) + (k % 4)),
              read(b[k / 4], (4 * column) + (k % 4)), sum);
        sums[i][lane] = {std::bit_cast<uint64_t>(sum),
                         isPoison ? allPoison : 0};
      }
    }
    for (auto [reg, values] : llvm::zip(d, sums))
      for (unsigned lane = 0; lane < warpSize; ++lane)
        warp.regs.set(reg, lane, values[lane]);
    // No kind is slower than tf32, so that keeps an estimate a lower bound.
    if (warp.cta.meter)
      warp.cta.meter->countMma(8 * halves, 8, 4 * steps,
                               getDepth(ElementFormat::TF32));
  };
}

Action decodeMma(Decoder &decoder) {
  decoder.expectAligned();
  decoder.expect("row");
  decoder.expect("col");
  if (decoder.accept("f64"))
    return decodeDoubleMma(decoder);
  Kind kind = takeKind(decoder);
  unsigned depth = 4 << decoder.expectOneOf({"m16n8k4", "m16n8k8", "m16n8k16",
                                             "m16n8k32", "m16n8k64"});
  bool hasIntegers = decoder.accept("s32");
  bool saturates = hasIntegers && decoder.accept("satfinite");
  unsigned dCount = hasIntegers ? 4 : 2 << decoder.expectOneOf({"f16", "f32"});
  ElementFormat aFormat = takeFormat(decoder, kind);
  ElementFormat bFormat = takeFormat(decoder, kind);
  if (hasIntegers)
    decoder.expect("s32");
  unsigned cCount = hasIntegers ? 4 : 2 << decoder.expectOneOf({"f16", "f32"});
  bool isScaled = kind != Kind::Plain && kind != Kind::F8F6F4;
  if (isScaled || std::max(aFormat, bFormat) > ElementFormat::E5M2)
    decoder.require(Feature::NarrowMmaSync);
  else if (kind == Kind::F8F6F4)
    decoder.require(Feature::BlackwellSpecific);
  unsigned fullDepth = getDepth(aFormat);
  if (getDepth(bFormat) != fullDepth || isInteger(aFormat) != hasIntegers ||
      isInteger(bFormat) != hasIntegers ||
      (depth != fullDepth && (2 * depth != fullDepth || kind != Kind::Plain)) ||
      (isScaled && (dCount != 4 || cCount != 4)))
    decoder.failAsUnimplemented();

  std::vector<Reg> d = decoder.results(b32Type, dCount);
  std::vector<Reg> aRegs = decoder.sources(b32Type, 4 * depth / fullDepth);
  std::vector<Reg> bRegs = decoder.sources(b32Type, 2 * depth / fullDepth);
  std::vector<Reg> c = decoder.sources(b32Type, cCount);
  std::vector<Scales> scales;
  if (isScaled) {
    ScaleFormat format = takeScaleFormat(decoder, kind);
    scales.emplace_back(decoder, format);
    scales.emplace_back(decoder, format);
  }

  return [=](Warp &warp, LaneMask) {
    MatrixOperand a(aFormat);
    MatrixOperand b(bFormat);
    a.saturates = saturates;
    a.gatherFragment(warp.regs, aRegs, 16);
    b.gatherFragment(warp.regs, bRegs, 8);
    a.decode(/*negate=*/false);
    b.decode(/*negate=*/false);
    if (isScaled) {
      scales[0].applyTo(a, warp.regs);
      scales[1].applyTo(b, warp.regs);
    }
    multiplyFragments(warp.regs, a, b, c, d);
    if (warp.cta.meter)
      warp.cta.meter->countMma(16, 8, depth, fullDepth);
  };
}

} // namespace

void addMmaSyncOpcodes(OpcodeTable &table) { table["mma"] = decodeMma; }

} // namespace quartile::sim
