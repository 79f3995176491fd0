//===- MatrixOperand.cpp - The inputs of an MMA ---------------------------===//

#include "Instructions/MatrixOperand.h"

#include "Numerics/Formats.h"

#include "llvm/Support/Endian.h"

#include <cmath>
#include <span>

namespace quartile::sim {

using llvm::support::endian::read16le;
using llvm::support::endian::read32le;
using llvm::support::endian::write32le;

ElementFormat takeElementFormat(Decoder &decoder) {
  return static_cast<ElementFormat>(
      decoder.expectOneOf({"f16", "bf16", "tf32", "s8", "u8", "e4m3", "e5m2"}));
}

unsigned getDepth(ElementFormat format) {
  if (format <= ElementFormat::BF16)
    return 16;
  if (format == ElementFormat::TF32)
    return 8;
  return format >= ElementFormat::PackedE2M1 ? 2 * getRowBytes(format) : 32;
}

/// How many of every 16 bytes hold values.
static unsigned getPayloadBytes(ElementFormat format) {
  if (format == ElementFormat::E2M3 || format == ElementFormat::E3M2)
    return 12;
  return format == ElementFormat::PaddedE2M1 ? 8 : 16;
}

//===----------------------------------------------------------------------===//
// Descriptors
//===----------------------------------------------------------------------===//

static MatrixDescriptor decodeCommonFields(uint64_t bits) {
  auto field = [&](unsigned shift) -> uint32_t {
    return ((bits >> shift) & 0x3FFF) << 4;
  };
  // Triton sets a base offset without a swizzle, where it can have no effect.
  if ((bits >> 49) & 7 && bits >> 61)
    fail(Check::Descriptor,
         "illegal descriptor {0:x16}: a base offset is not implemented", bits);
  return {field(0), field(16), field(32),
          std::array{0U, 128U, 64U, 32U}[bits >> 62]};
}

MatrixDescriptor MatrixDescriptor::decodeForWgmma(uint64_t bits) {
  if ((bits >> 46) & 7 || (bits >> 52) & 1 || (bits >> 61) & 1)
    fail(Check::Descriptor,
         "illegal descriptor {0:x16}: for wgmma, bits 46-48, 52 and 61 must be "
         "0",
         bits);
  return decodeCommonFields(bits);
}

MatrixDescriptor MatrixDescriptor::decodeForTcgen05(uint64_t bits) {
  if (((bits >> 46) & 7) != 1)
    fail(Check::Descriptor,
         "illegal descriptor {0:x16}: for tcgen05, bits 46-48 must be 1", bits);
  MatrixDescriptor descriptor = decodeCommonFields(bits);
  if ((bits >> 61) & 1) {
    if (descriptor.width)
      fail(Check::Descriptor,
           "illegal descriptor {0:x16}: there is no swizzle mode {1}", bits,
           bits >> 61);
    descriptor.width = 128;
    descriptor.hasWideAtoms = true;
  }
  descriptor.isLeadingAbsolute = (bits >> 52) & 1;
  if (descriptor.isLeadingAbsolute && bits >> 61 != 2)
    fail(Check::Descriptor,
         "illegal descriptor {0:x16}: an absolute leading address needs the "
         "128-byte swizzle",
         bits);
  return descriptor;
}

uint32_t MatrixDescriptor::locateKMajor(unsigned row, unsigned byte) const {
  uint32_t group = start + (row / 8 * strideOffset);
  if (isLeadingAbsolute && (start % width) + byte >= width)
    group += leadingOffset - llvm::alignDown(start, width) - width;
  if (width)
    return swizzle(group + (row % 8 * width) + byte, width);
  return group + (row % 8 * 16) + (byte % 16) + (byte / 16 * leadingOffset);
}

uint32_t MatrixDescriptor::locateMNMajor(unsigned byte, unsigned k) const {
  if (!width)
    return start + (byte % 16) + (byte / 16 * strideOffset) + (k % 8 * 16) +
           (k / 8 * leadingOffset);
  unsigned period = hasWideAtoms ? 4 : 8;
  uint32_t linear = start + (byte % width) + (byte / width * leadingOffset) +
                    (k % period * width) + (k / period * strideOffset);
  return hasWideAtoms ? swizzleWideAtoms(linear) : swizzle(linear, width);
}

//===----------------------------------------------------------------------===//
// Gathering
//===----------------------------------------------------------------------===//

void MatrixOperand::gatherMNMajor(SharedMemory &memory,
                                  const MatrixDescriptor &descriptor,
                                  unsigned first, unsigned count,
                                  const Accessor &accessor) {
  unsigned size = rowBytes / depth;
  for (unsigned k = 0; k < depth; ++k) {
    for (unsigned row = 0; row < count; row += 16 / size) {
      Bytes chunk =
          memory.access(descriptor.locateMNMajor((first + row) * size, k), 16,
                        Mode::Read, accessor);
      bool hasPoison = chunk.hasPoison(16);
      for (unsigned i = 0; i < 16; ++i) {
        unsigned target = rowCount + row + (i >> (size / 2));
        getRow(target)[(k * size) + (i & (size - 1))] = chunk.data[i];
        if (hasPoison && chunk.poison[i])
          poisoned.set(target);
      }
    }
  }
  rowCount += count;
}

void MatrixOperand::checkDescriptor(const MatrixDescriptor &descriptor,
                                    bool isMNMajor) const {
  bool isLong = format == ElementFormat::LongE2M1;
  if (descriptor.isLeadingAbsolute && !isLong)
    fail(Check::Descriptor,
         "illegal descriptor: an absolute leading address is only for K = 96");
  if (isLong && !descriptor.isLeadingAbsolute && descriptor.width &&
      (descriptor.start % descriptor.width) + rowBytes > descriptor.width)
    fail(Check::Descriptor,
         "illegal descriptor: with K = 96, rows that start at {0:x} leave "
         "their swizzle of {1} bytes, which needs an absolute leading address",
         descriptor.start, descriptor.width);
  if (descriptor.hasWideAtoms != (isMNMajor && format == ElementFormat::TF32))
    fail(Check::Descriptor,
         "illegal descriptor: swizzle mode 1 is for MN-major tf32, which has "
         "no other");
}

void MatrixOperand::gatherShared(SharedMemory &memory,
                                 const MatrixDescriptor &descriptor,
                                 bool isMNMajor, unsigned first, unsigned count,
                                 const Accessor &accessor) {
  checkDescriptor(descriptor, isMNMajor);
  if (isMNMajor)
    return gatherMNMajor(memory, descriptor, first, count, accessor);

  unsigned payload = getPayloadBytes(format);
  for (unsigned row = first; row < first + count; ++row, ++rowCount) {
    for (unsigned byte = 0; byte < rowBytes; byte += 16) {
      Bytes chunk = memory.access(descriptor.locateKMajor(row, byte), 16,
                                  Mode::Read, accessor);
      std::memcpy(getRow(rowCount) + byte, chunk.data, 16);
      if (chunk.hasPoison(16) && chunk.hasPoison(payload))
        poisoned.set(rowCount);
    }
  }
}

void MatrixOperand::gatherTensorMemory(TensorMemory::Cells cells) {
  if (getPayloadBytes(format) != 16 || format == ElementFormat::LongE2M1)
    fail(Check::Unsupported,
         "an operand in tensor memory that is padded, or has K = 96, is not "
         "implemented");
  for (unsigned lane = 0; lane < stripRows; ++lane, ++rowCount) {
    for (size_t column = 0; column < rowBytes / 4; ++column) {
      size_t index = (column * TensorMemory::laneCount) + lane;
      write32le(getRow(rowCount) + (4 * column), cells.data[index]);
      if (cells.poison[index])
        poisoned.set(rowCount);
    }
  }
}

/// In registers, a 4-bit or 6-bit value has a byte of its own, and its sign is
/// bit 5. Packs 16 of them as in shared memory, and says whether all the other
/// bits were zero: what the hardware makes of those is not known.
static bool packContainers(uint8_t *chunk, unsigned bits) {
  std::array<uint8_t, 16> packed = {};
  unsigned shift = 6 - bits;
  bool isClean = true;
  for (unsigned i = 0; i < 16; ++i) {
    unsigned code = (chunk[i] & 0x3FU) >> shift;
    isClean &= code << shift == chunk[i];
    unsigned first = i * bits;
    packed[first / 8] |= code << (first % 8);
    packed[(first / 8) + 1] |= code >> (8 - (first % 8));
  }
  llvm::copy(packed, chunk);
  return isClean;
}

void MatrixOperand::gatherFragment(const RegisterFile &regs,
                                   llvm::ArrayRef<Reg> fragment,
                                   unsigned count) {
  std::memset(getRow(rowCount), 0, count * rowBytes);
  unsigned groups = count / 8;
  for (auto [i, reg] : llvm::enumerate(fragment)) {
    unsigned top = rowCount + (8 * (i % groups));
    Lanes<uint32_t> words = regs.read<uint32_t>(reg);
    for (size_t lane = 0; lane < warpSize; ++lane)
      write32le(getRow(top + (lane / 4)) + (16 * (i / groups)) +
                    (4 * (lane % 4)),
                words[lane]);
    for (unsigned lane : EachLane(regs.getPoisoned(reg)))
      poisoned.set(top + (lane / 4));
  }
  if (unsigned bits = getPayloadBytes(format) / 2; bits < 8)
    for (unsigned row = rowCount; row < rowCount + count; ++row)
      for (unsigned byte = 0; byte < rowBytes; byte += 16)
        if (!packContainers(getRow(row) + byte, bits))
          poisoned.set(row);
  rowCount += count;
}

//===----------------------------------------------------------------------===//
// Decoding
//===----------------------------------------------------------------------===//

static void decodePackedE2M1(const uint8_t *from, unsigned bytes, float *to) {
  static const auto pairs = [] {
    const std::array<float, 256> &table = getDecodeTable(formats::e2m1);
    std::array<std::array<float, 2>, 256> pairs;
    for (unsigned byte = 0; byte < 256; ++byte)
      pairs[byte] = {table[byte], table[byte >> 4]};
    return pairs;
  }();
  for (size_t i = 0; i < bytes; ++i)
    std::memcpy(to + (2 * i), pairs[from[i]].data(), 2 * sizeof(float));
}

static void decodeRow(ElementFormat format, const uint8_t *__restrict from,
                      float *__restrict to) {
  using enum ElementFormat;
  switch (format) {
  case F16:
    for (size_t k = 0; k < 16; ++k)
      to[k] = Half::decode(read16le(from + (2 * k)));
    return;
  case BF16:
    for (size_t k = 0; k < 16; ++k)
      to[k] = BFloat::decode(read16le(from + (2 * k)));
    return;
  case TF32:
    for (size_t k = 0; k < 8; ++k)
      to[k] = std::bit_cast<float>(read32le(from + (4 * k)) & ~0x1FFFU);
    return;
  case S8:
  case U8:
    for (size_t k = 0; k < 32; ++k)
      to[k] = format == S8 ? static_cast<int8_t>(from[k]) : from[k];
    return;
  case E4M3:
  case E5M2: {
    const auto &table =
        getDecodeTable(format == E4M3 ? formats::e4m3 : formats::e5m2);
    for (size_t k = 0; k < 32; ++k)
      to[k] = table[from[k]];
    return;
  }
  case E2M3:
  case E3M2: {
    const auto &table =
        getDecodeTable(format == E2M3 ? formats::e2m3 : formats::e3m2);
    for (size_t k = 0; k < 32; ++k) {
      size_t bit = (128 * (k / 16)) + (6 * (k % 16));
      to[k] = table[(read16le(from + (bit / 8)) >> (bit % 8)) & 0x3F];
    }
    return;
  }
  case PaddedE2M1:
    decodePackedE2M1(from, 8, to);
    return decodePackedE2M1(from + 16, 8, to + 16);
  case PackedE2M1:
    return decodePackedE2M1(from, 32, to);
  case LongE2M1:
    return decodePackedE2M1(from, 48, to);
  }
}

void MatrixOperand::decode(bool negate) {
  extremeScales.clear();
  for (unsigned row = 0; row < rowCount; ++row) {
    decodeRow(format, getRow(row), &values[row * depth]);
    for (unsigned k = 0; negate && k < depth; ++k)
      values[(row * depth) + k] = -values[(row * depth) + k];
  }
}

void MatrixOperand::applyScale(unsigned row, unsigned block,
                               unsigned blockCount, float scale) {
  unsigned length = depth / blockCount;
  std::span<float> run(&values[(row * depth) + (size_t(block) * length)],
                       length);
  bool isExtreme = scale > 0x1p40F || (scale < 0x1p-40F && scale > 0);
  if (isExtreme && llvm::any_of(run, [](float x) { return x != 0; })) {
    extremeScales.resize(maxRows, {1, 1, 1, 1, 1, 1});
    std::fill_n(&extremeScales[row][block * length / 16], length / 16, scale);
    return;
  }
  for (unsigned part = 0; part < length; part += 16)
    for (unsigned k = 0; k < 16; ++k)
      run[part + k] *= scale;
}

//===----------------------------------------------------------------------===//
// Multiplying
//===----------------------------------------------------------------------===//

double MatrixOperand::getExactValue(unsigned row, unsigned k) const {
  return double(values[(row * depth) + k]) *
         (extremeScales.empty() ? 1 : extremeScales[row][k / 16]);
}

/// The 32 products of one instruction sum exactly in f32.
static void multiplyIntegers(const Strip &a, const float *b, unsigned columns,
                             uint32_t *d, size_t stride, bool accumulate,
                             bool saturate) {
  std::array<float, size_t(MatrixOperand::maxRows) * stripRows> products;
  multiplyStrip(a, b, columns, products.data(), stripRows, false);
  for (size_t n = 0; n < columns; ++n) {
    for (size_t m = 0; m < stripRows; ++m) {
      uint32_t &cell = d[(n * stride) + m];
      int64_t sum = static_cast<int64_t>(products[(n * stripRows) + m]) +
                    (accumulate ? static_cast<int32_t>(cell) : 0);
      cell = saturate ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
    }
  }
}

void multiply(const MatrixOperand &a, unsigned firstRow, const MatrixOperand &b,
              unsigned firstColumn, unsigned columns, uint32_t *d,
              size_t stride, bool accumulate) {
  size_t depth = a.depth;
  if (isInteger(a.format))
    return multiplyIntegers(Strip(&a.values[firstRow * depth], depth),
                            &b.values[firstColumn * depth], columns, d, stride,
                            accumulate, a.saturates);
  if (a.extremeScales.empty() && b.extremeScales.empty())
    return multiplyStrip(Strip(&a.values[firstRow * depth], depth),
                         &b.values[firstColumn * depth], columns, d, stride,
                         accumulate);

  // Other rows round as they would alone, so that none depends on a neighbour.
  auto isExtreme = [](const MatrixOperand &operand, unsigned row) {
    return !operand.extremeScales.empty() &&
           llvm::any_of(operand.extremeScales[row],
                        [](float scale) { return scale != 1; });
  };
  std::vector<uint32_t> usual(size_t(columns) * stripRows);
  for (size_t n = 0; accumulate && n < columns; ++n)
    std::copy_n(&d[n * stride], stripRows, &usual[n * stripRows]);
  multiplyStrip(Strip(&a.values[firstRow * depth], depth),
                &b.values[firstColumn * depth], columns, usual.data(),
                stripRows, accumulate);

  for (unsigned n = 0; n < columns; ++n) {
    for (unsigned m = 0; m < stripRows; ++m) {
      uint32_t &cell = d[(n * stride) + m];
      if (!isExtreme(a, firstRow + m) && !isExtreme(b, firstColumn + n)) {
        cell = usual[(n * stripRows) + m];
        continue;
      }
      double sum = accumulate ? std::bit_cast<float>(cell) : 0;
      for (unsigned k = 0; k < depth; ++k)
        sum += a.getExactValue(firstRow + m, k) *
               b.getExactValue(firstColumn + n, k);
      cell = std::bit_cast<uint32_t>(canonicalize(static_cast<float>(sum)));
    }
  }
}

/// Where a lane's element `i` of an accumulator lies in a strip stored by
/// column.
static unsigned locateInStrip(unsigned i, unsigned lane) {
  unsigned row = (lane / 4) + (8 * (i / 2 % 2));
  unsigned column = (8 * (i / 4)) + (2 * (lane % 4)) + (i % 2);
  return (column * stripRows) + row;
}

/// Transposes 4 x 4 words. The strides are those between rows.
static void transpose(const uint32_t *from, size_t fromStride, uint32_t *to,
                      size_t toStride) {
  using Row [[gnu::vector_size(16)]] = uint32_t;
  std::array<Row, 4> rows;
  for (size_t i = 0; i < 4; ++i)
    std::memcpy(&rows[i], from + (i * fromStride), sizeof(Row));
  for (unsigned round = 0; round < 2; ++round)
    rows = {__builtin_shufflevector(rows[0], rows[2], 0, 4, 1, 5),
            __builtin_shufflevector(rows[0], rows[2], 2, 6, 3, 7),
            __builtin_shufflevector(rows[1], rows[3], 0, 4, 1, 5),
            __builtin_shufflevector(rows[1], rows[3], 2, 6, 3, 7)};
  for (size_t i = 0; i < 4; ++i)
    std::memcpy(to + (i * toStride), &rows[i], sizeof(Row));
}

/// Puts each lane's word at `corner[locateInStrip(0, lane)]`.
static void scatter(const Lanes<uint32_t> &words, uint32_t *corner) {
  transpose(words.data(), 4, corner, locateInStrip(0, 1));
  transpose(&words[16], 4, corner + 4, locateInStrip(0, 1));
}

static Lanes<uint32_t> gather(const uint32_t *corner) {
  Lanes<uint32_t> words;
  transpose(corner, locateInStrip(0, 1), words.data(), 4);
  transpose(corner + 4, locateInStrip(0, 1), &words[16], 4);
  return words;
}

void multiplyFragments(RegisterFile &regs, const MatrixOperand &a,
                       const MatrixOperand &b, llvm::ArrayRef<Reg> c,
                       llvm::ArrayRef<Reg> d) {
  unsigned columns = b.getRowCount();
  unsigned elements = columns / 2;
  alignas(64) std::array<uint32_t, size_t(MatrixOperand::maxRows) * stripRows>
      strip;
  std::array<LaneMask, MatrixOperand::maxRows / 2> poisoned = {};

  for (unsigned i = 0; i < elements && !c.empty(); ++i) {
    bool isPacked = c.size() != elements;
    Reg reg = c[i >> isPacked];
    Lanes<uint32_t> words = regs.read<uint32_t>(reg);
    for (unsigned lane = 0; isPacked && lane < warpSize; ++lane)
      words[lane] =
          std::bit_cast<uint32_t>(Half::decode(words[lane] >> (16 * (i % 2))));
    scatter(words, &strip[locateInStrip(i, 0)]);
    poisoned[i] = regs.getPoisoned(reg);
  }

  multiply(a, 0, b, 0, columns, strip.data(), stripRows, !c.empty());

  if (a.poisoned.any() || b.poisoned.any()) {
    for (unsigned i = 0; i < elements; ++i) {
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        unsigned index = locateInStrip(i, lane);
        if (a.poisoned[index % stripRows] || b.poisoned[index / stripRows])
          poisoned[i] |= laneBit(lane);
      }
    }
  }

  auto read = [&](unsigned i) { return gather(&strip[locateInStrip(i, 0)]); };
  for (auto [i, reg] : llvm::enumerate(d)) {
    if (d.size() == elements) {
      regs.write(reg, allLanes, read(i));
      regs.markPoisoned(reg, poisoned[i]);
      continue;
    }
    Lanes<uint32_t> low = read(2 * i);
    Lanes<uint32_t> high = read((2 * i) + 1);
    for (unsigned lane = 0; lane < warpSize; ++lane)
      regs.set(reg, lane,
               {Half::encode(std::bit_cast<float>(low[lane])) |
                    Half::encode(std::bit_cast<float>(high[lane])) << 16,
                (hasLane(poisoned[2 * i], lane) * 0xFFFFU) |
                    (hasLane(poisoned[(2 * i) + 1], lane) * 0xFFFF0000U)});
  }
}

} // namespace quartile::sim
