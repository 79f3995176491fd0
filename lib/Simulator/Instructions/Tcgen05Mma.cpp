//===- Tcgen05Mma.cpp - The MMA into tensor memory ------------------------===//

#include "Instructions/MmaDescriptor.h"
#include "Instructions/Tcgen05.h"
#include "Numerics/Formats.h"

namespace quartile::sim {
namespace {

constexpr unsigned laneCount = TensorMemory::laneCount;

/// What an MMA does with the buffer that can keep A for the next one.
enum class CollectorUse : uint8_t { Discard, Fill, Use, LastUse };

/// One MMA, with its operands evaluated.
struct Mma {
  void operator()(const Accessor &accessor) const;

  unsigned getRowsPerCta() const { return descriptor.m / form.ctaGroup; }
  /// The lane of tensor memory in which a CTA's row `row` starts a strip.
  unsigned getLane(unsigned row) const {
    return descriptor.m == 64 ? 2 * row : row;
  }
  void checkAddresses(Checks checks) const;
  void gatherA(Cta &cta, MatrixOperand &a, const Accessor &accessor) const;
  bool reusesA() const { return collectorUse >= CollectorUse::Use; }
  void collect(Cta &cta, const MatrixOperand &a, Site site) const;
  bool readsSharedA() const {
    return std::holds_alternative<MatrixDescriptor>(aSource) && !reusesA();
  }
  /// Of A and B, which each CTA reads from its shared memory.
  unsigned getSharedBytes() const;
  unsigned getCycles() const;
  void count(Cta &cta, Site site) const;
  void scale(Cta &cta, MatrixOperand &operand, TensorAddress address,
             unsigned firstByte, const Accessor &accessor) const;
  void update(TensorMemory::Cells cells, const MatrixOperand &a, unsigned row,
              const MatrixOperand &b, unsigned first, unsigned columns) const;
  void runOn(Cta &cta, MatrixOperand &b, const Accessor &accessor) const;

  MmaForm form;
  MmaDescriptor descriptor;
  llvm::SmallVector<Cta *, 2> ctas;
  TensorAddress d;
  std::variant<MatrixDescriptor, TensorAddress> aSource;
  MatrixDescriptor bSource;
  TensorAddress aScales;
  TensorAddress bScales;
  bool accumulates = false;
  CollectorUse collectorUse = CollectorUse::Discard;
  /// The operand that names A, as it was given.
  uint64_t aBits = 0;
};

void Mma::checkAddresses(Checks checks) const {
  if (d.lane != 0 && (descriptor.m != 64 || d.lane != 16))
    fail(Check::Operand,
         "the accumulator cannot start in lane {0} of tensor memory", d.lane);
  if (const auto *a = std::get_if<TensorAddress>(&aSource)) {
    if (a->lane != d.lane || descriptor.a.isMNMajor)
      fail(
          Check::Operand,
          "A in tensor memory must be K-major, and in the accumulator's lanes");
  }
  if (aScales.lane || bScales.lane)
    fail(Check::Operand, "scales must start in lane 0 of tensor memory");
  auto checkColumns = [&](Check check, unsigned alignment) {
    if (d.column % alignment || aScales.column % alignment ||
        bScales.column % 2)
      failUnlessWaived(
          checks, check,
          "misaligned tensor memory address: the accumulator (column {0}) and "
          "A's scales ({1}) need multiples of {3}, B's scales ({2}) of 2",
          d.column, aScales.column, bScales.column, alignment);
  };
  if ((d.column | aScales.column | bScales.column) % 2)
    checkColumns(Check::TensorMemoryAlignment, 2);
  else
    checkColumns(Check::TensorMemoryColumn, 4);
}

void Mma::gatherA(Cta &cta, MatrixOperand &a, const Accessor &accessor) const {
  if (const auto *shared = std::get_if<MatrixDescriptor>(&aSource))
    return a.gatherShared(cta.shared, *shared, descriptor.a.isMNMajor, 0,
                          getRowsPerCta(), forSharedMemory(accessor));
  // A pair with 64 rows each keeps a second copy in lanes 64 and up.
  TensorAddress corner = std::get<TensorAddress>(aSource);
  unsigned rows = descriptor.m == 64 ? 64 : laneCount;
  for (unsigned row = 0; row < rows; row += stripRows)
    a.gatherTensorMemory(cta.getTensorMemory().access(
        {corner.lane + getLane(row), corner.column}, stripRows,
        getRowBytes(descriptor.a.format) / 4, Mode::Read, accessor));
}

/// The hardware may read A again or take it from the collector, so the two must
/// be the same.
void Mma::collect(Cta &cta, const MatrixOperand &a, Site site) const {
  std::array<uint64_t, 2> source = {
      aBits, aSource.index() << 16 | unsigned(descriptor.a.isMNMajor) << 8 |
                 static_cast<unsigned>(descriptor.a.format)};
  std::optional<Collector> &collector = cta.collector;
  if (reusesA() && !collector)
    failUnlessWaived(
        cta.cluster.checks, Check::Collector,
        "the collector is empty: the MMA before this one must have "
        ".collector::a::fill or ::use");
  else if (reusesA() && (collector->source != source ||
                         a.getBytes() != llvm::ArrayRef(collector->bytes)))
    failUnlessWaived(
        cta.cluster.checks, Check::Collector,
        "the collector holds a different A\n  it was filled by {0}",
        cta.cluster.describe(collector->filledAt));
  if (collectorUse == CollectorUse::Fill)
    collector = {source, a.getBytes().vec(), site};
  else if (collectorUse != CollectorUse::Use)
    collector.reset();
}

unsigned Mma::getSharedBytes() const {
  return ((descriptor.n / form.ctaGroup) +
          (readsSharedA() ? getRowsPerCta() : 0)) *
         getRowBytes(descriptor.a.format);
}

/// How long the MMA holds the pipe, as SemiAnalysis and FlashGPU-Sim measured
/// on a B200. It is the same for every kind. Shared memory gives 128 bytes in a
/// cycle, so a narrow N does not make an MMA cheap. K = 96 is rated at 1.5
/// times the FLOPs: it multiplies as long, and only reads more.
unsigned Mma::getCycles() const {
  bool isPair = form.ctaGroup == 2;
  unsigned multiplying = descriptor.n / (isPair && descriptor.m == 128 ? 4 : 2);
  if (!readsSharedA())
    return std::max(multiplying, 12U);
  unsigned reading = getSharedBytes() / lineBytes;
  if (getRowsPerCta() == laneCount)
    return std::max({multiplying, reading + (isPair ? 3 : 0), 39U});
  return std::max(multiplying, reading + isPair);
}

void Mma::count(Cta &cta, Site site) const {
  unsigned depth = getDepth(descriptor.a.format);
  bool isIssuer = site.warp / cta.warps.size() == cta.rank;
  cta.meter->countMma(getRowsPerCta(), descriptor.n, depth, depth, isIssuer);
  cta.meter->counters.mmaCycles += getCycles();
  cta.meter->countShared(getSharedBytes(),
                         /*isWrite=*/false);
}

/// A row's scales are consecutive bytes from `firstByte`. With K = 96 they may
/// outrun their cell, and go on in the next group of columns: four further on,
/// or eight for more than 128 rows.
void Mma::scale(Cta &cta, MatrixOperand &operand, TensorAddress address,
                unsigned firstByte, const Accessor &accessor) const {
  unsigned rows = operand.getRowCount();
  unsigned count = descriptor.scaleCount;
  const std::array<float, 256> &e4m3 = getDecodeTable(formats::e4m3);

  for (unsigned block = 0; block < count; firstByte = 0) {
    unsigned bytes = std::min(count - block, 4 - firstByte);
    auto used = static_cast<uint32_t>(lowBits(8 * bytes) << (8 * firstByte));
    TensorMemory::Cells cells = cta.getTensorMemory().access(
        address, laneCount, llvm::divideCeil(rows, 32), Mode::Read, accessor);
    for (unsigned row = 0; row < rows; ++row) {
      unsigned index = (row / 32 * laneCount) + (row % 32);
      uint32_t poison = 0;
      uint32_t differences = 0;
      for (unsigned copy = 0; copy < laneCount; copy += 32) {
        poison |= cells.poison[index + copy];
        differences |= cells.data[index + copy] ^ cells.data[index];
      }
      if (differences & used & ~poison)
        failUnlessWaived(
            cta.cluster.checks, Check::ScaleCopies,
            "the four copies of the scales in lane {0}, column {1} of tensor "
            "memory differ",
            row % 32, address.column + (row / 32));

      bool isPoison = poison & used;
      for (unsigned byte = 0; byte < bytes; ++byte) {
        uint8_t code = cells.data[index] >> (8 * (firstByte + byte));
        // Whether or not the hardware ignores the sign bit, 0xFF is a NaN.
        isPoison |= !descriptor.hasUE8M0Scales && code >= 0x80 && code != 0xFF;
        operand.applyScale(row, block + byte, count,
                           descriptor.hasUE8M0Scales ? decodeUE8M0(code)
                                                     : e4m3[code & 0x7F]);
      }
      if (isPoison)
        operand.poisoned.set(row);
    }
    block += bytes;
    address.column += 4 * llvm::divideCeil(rows, laneCount);
  }
}

void Mma::update(TensorMemory::Cells cells, const MatrixOperand &a,
                 unsigned row, const MatrixOperand &b, unsigned first,
                 unsigned columns) const {
  auto forEachCell = [&](auto function) {
    for (unsigned n = 0; n < columns; ++n)
      for (unsigned m = 0; m < stripRows; ++m)
        function((n * laneCount) + m, m, n);
  };
  if (descriptor.hasHalfResult)
    forEachCell([&](unsigned i, unsigned, unsigned) {
      cells.data[i] = std::bit_cast<uint32_t>(Half::decode(cells.data[i]));
      cells.poison[i] = cells.poison[i] & 0xFFFF ? ~0U : 0;
    });

  multiply(a, row, b, first, columns, cells.data, laneCount, accumulates);

  if (!accumulates)
    forEachCell([&](unsigned i, unsigned, unsigned) { cells.poison[i] = 0; });
  if (a.poisoned.any() || b.poisoned.any())
    forEachCell([&](unsigned i, unsigned m, unsigned n) {
      if (a.poisoned[row + m] || b.poisoned[first + n])
        cells.poison[i] = ~0U;
    });
  if (descriptor.hasHalfResult)
    forEachCell([&](unsigned i, unsigned, unsigned) {
      cells.data[i] = Half::encode(std::bit_cast<float>(cells.data[i]));
      cells.poison[i] |= 0xFFFF0000;
    });
}

void Mma::runOn(Cta &cta, MatrixOperand &b, const Accessor &accessor) const {
  MatrixOperand a(descriptor.a.format);
  a.saturates = descriptor.saturates;
  gatherA(cta, a, accessor);
  collect(cta, a, accessor.site);
  if (cta.meter)
    count(cta, accessor.site);
  a.decode(descriptor.a.negates);
  b.decode(descriptor.b.negates);
  if (form.blockSize) {
    scale(cta, a, aScales, descriptor.a.scaleByte, accessor);
    scale(cta, b, bScales, descriptor.b.scaleByte, accessor);
  }

  // A pair with 64 rows each folds the second half of N into lanes 64 and up.
  bool isFolded = form.ctaGroup == 2 && descriptor.m == 128;
  unsigned columns = descriptor.n >> isFolded;
  for (unsigned row = 0; row < getRowsPerCta() << isFolded; row += stripRows) {
    TensorMemory::Cells cells =
        cta.getTensorMemory().access({d.lane + getLane(row), d.column},
                                     stripRows, columns, Mode::Write, accessor);
    update(cells, a, row % a.getRowCount(), b, row / getRowsPerCta() * columns,
           columns);
  }
}

void Mma::operator()(const Accessor &accessor) const {
  MatrixOperand b(descriptor.b.format);
  for (Cta *cta : ctas)
    b.gatherShared(cta->shared, bSource, descriptor.b.isMNMajor, 0,
                   descriptor.n / form.ctaGroup, forSharedMemory(accessor));
  // Each CTA scales B for itself.
  auto poisonedData = b.poisoned;
  for (Cta *cta : ctas) {
    b.poisoned = poisonedData;
    runOn(*cta, b, accessor);
  }
}

void takeScaling(Decoder &decoder, MmaForm &form) {
  decoder.expect("block_scale");
  std::optional<unsigned> choice =
      decoder.acceptOneOf({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X",
                           "block16", "block32"});
  bool countsScales = choice.value_or(4) < 3;
  if (countsScales)
    decoder.require(Feature::Tcgen05Chip);
  else
    decoder.requireVersion(88);
  unsigned depth = form.kind == MmaKind::MXF8F6F4 ? 32 : 64;
  form.blockSize =
      std::array{depth, depth / 2, depth / 4, 16U, 32U}[choice.value_or(4)];
  bool isLegal = form.kind == MmaKind::MXF4NVF4 ? choice && form.blockSize <= 32
                                                : form.blockSize == 32;
  if (!isLegal)
    fail("this kind of tcgen05.mma does not take this block size");
  form.mayBeLong = depth == 64 && !countsScales &&
                   decoder.symbols.program.target.name == "sm_103a";
}

/// The instruction, with its operands in registers.
class MmaInstruction {
public:
  explicit MmaInstruction(Decoder &decoder);

  void operator()(Warp &warp, LaneMask lanes) const {
    for (unsigned lane : EachLane(lanes)) {
      Mma mma = evaluate(warp, lane);
      warp.record(Event::Kind::TensorWork, mma.getCycles(),
                  mma.getSharedBytes() / lineBytes);
      issueToPipe(warp, lane, std::move(mma));
    }
  }

private:
  Mma evaluate(Warp &warp, unsigned lane) const;

  MmaForm form;
  Address d;
  std::variant<Reg, Address> a;
  Reg b;
  Reg descriptor;
  std::array<Address, 2> scales;
  std::vector<Reg> disabledLanes;
  Predicate accumulates;
  CollectorUse collectorUse;
};

MmaInstruction::MmaInstruction(Decoder &decoder) {
  using enum syntax::Operand::Kind;
  form.ctaGroup = expectCtaGroup(decoder);
  form.kind = static_cast<MmaKind>(decoder.expectOneOf(
      {"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4",
       "kind::mxf4", "kind::mxf4nvf4"}));
  if (form.kind == MmaKind::I8) {
    decoder.require(Feature::Tcgen05Chip);
    if (decoder.symbols.program.target.architecture == 103)
      fail("the target sm_103a lacks tcgen05.mma of kind::i8");
  }
  if (form.kind == MmaKind::MXF4NVF4)
    decoder.requireVersion(87);
  if (form.kind >= MmaKind::MXF8F6F4)
    takeScaling(decoder, form);
  collectorUse = static_cast<CollectorUse>(
      decoder
          .acceptOneOf({"collector::a::discard", "collector::a::fill",
                        "collector::a::use", "collector::a::lastuse"})
          .value_or(0));

  d = takeTensorAddress(decoder);
  if (decoder.peek().kind == Address)
    a = takeTensorAddress(decoder);
  else
    a = decoder.source(b64Type);
  b = decoder.source(b64Type);
  descriptor = decoder.source(b32Type);
  if (form.blockSize)
    scales = {takeTensorAddress(decoder), takeTensorAddress(decoder)};
  else if (decoder.peek().kind == Vector)
    disabledLanes = decoder.sources(b32Type, 4 * form.ctaGroup);
  accumulates = decoder.predicate();
  if (form.kind <= MmaKind::TF32 && decoder.hasOperand() && decoder.immediate())
    fail("scaling the accumulator of tcgen05.mma is not implemented");
}

Mma MmaInstruction::evaluate(Warp &warp, unsigned lane) const {
  auto read = [&](Reg reg) {
    return warp.regs.getDefined(reg, lane, "an operand of tcgen05.mma");
  };
  auto locate = [&](const Address &address, uint32_t mask = ~0U) {
    return TensorAddress::decode(address.evaluate(warp, lane) & mask);
  };
  if (llvm::any_of(disabledLanes, read))
    fail(Check::Unsupported,
         "disabling output lanes of tcgen05.mma is not implemented");

  Mma mma{form, MmaDescriptor(read(descriptor), form),
          getCtaGroup(warp, form.ctaGroup), locate(d)};
  if (const auto *reg = std::get_if<Reg>(&a)) {
    mma.aBits = read(*reg);
    mma.aSource = MatrixDescriptor::decodeForTcgen05(mma.aBits);
  } else {
    mma.aBits = std::get<Address>(a).evaluate(warp, lane);
    mma.aSource = TensorAddress::decode(mma.aBits);
  }
  mma.collectorUse = collectorUse;
  mma.bSource = MatrixDescriptor::decodeForTcgen05(read(b));
  if (form.blockSize) {
    // CUTLASS leaves the scale id in the top two bits.
    mma.aScales = locate(scales[0], ~0U >> 2);
    mma.bScales = locate(scales[1], ~0U >> 2);
  }
  mma.accumulates = warp.regs.test(accumulates, laneBit(lane));
  mma.checkAddresses(warp.cluster.checks);
  return mma;
}

} // namespace

void addTcgen05MmaOpcodes(OpcodeTable &table) {
  table["tcgen05.mma"] = [](Decoder &decoder) -> Action {
    return MmaInstruction(decoder);
  };
}

} // namespace quartile::sim
