//===- LoadStore.cpp - Loads and stores -----------------------------------===//

#include "Instructions/Lanewise.h"
#include "Instructions/Memory.h"

#include "llvm/Support/Endian.h"

namespace quartile::sim {

Payload::Payload(std::vector<Reg> regs, Type givenType)
    : pieces(std::move(regs)), type(givenType) {
  if (type.bits < 8 || getBytes() > maxBytes)
    fail("an access of {0} times {1} bits is not possible", pieces.size(),
         +type.bits);
  if (type.bits <= 64)
    return;
  for (Reg reg : std::exchange(pieces, {}))
    pieces.insert(pieces.end(), {reg.getPiece(0, 64), reg.getPiece(1, 64)});
  type = b64Type;
}

static uint64_t readElement(const uint8_t *bytes, Type type) {
  using namespace llvm::support::endian;
  if (type.bits == 32)
    return extend(read32le(bytes), type);
  if (type.bits == 64)
    return read64le(bytes);
  return extend(type.bits == 16 ? read16le(bytes) : *bytes, type);
}

void Payload::fromMemory(RegisterFile &regs, unsigned lane, Bytes bytes) const {
  unsigned offset = 0;
  for (Reg piece : pieces) {
    regs.set(piece, lane,
             {readElement(bytes.data + offset, type),
              bytes.poison ? readElement(bytes.poison + offset, type) : 0});
    offset += type.getBytes();
  }
}

bool Payload::toMemory(const RegisterFile &regs, unsigned lane, Buffer &data,
                       Buffer &poison) const {
  // Eight elements fill at most half the buffer unless they are words, so each
  // can be written as at least a word.
  unsigned offset = 0;
  uint64_t anyPoison = 0;
  for (Reg piece : pieces) {
    using namespace llvm::support::endian;
    Value value = regs.get(piece, lane);
    if (type.bits == 64) {
      write64le(&data[offset], value.bits);
      write64le(&poison[offset], value.poison);
    } else {
      write32le(&data[offset], value.bits);
      write32le(&poison[offset], value.poison);
    }
    anyPoison |= value.poison;
    offset += type.getBytes();
  }
  return anyPoison != 0;
}

static void takeCachePolicy(Decoder &decoder, bool hasPolicy) {
  if (hasPolicy)
    decoder.source(b64Type);
}

static void checkWidth(const Decoder &decoder, unsigned size, Space space) {
  if (size <= 16)
    return;
  decoder.require(Feature::Blackwell);
  decoder.requireVersion(88);
  if (space != Space::Global && space != Space::Generic)
    fail("an access of 32 bytes must be to global memory");
}

/// Lets the host fetch the histories of all lanes at once.
static void prefetchShared(const Warp &warp, const Address &address) {
  if (address.space == Space::Shared)
    for (uint32_t base : warp.regs.read<uint32_t>(address.base))
      warp.cta.shared.prefetch(base + address.offset);
}

static Action decodeLoad(Decoder &decoder) {
  Ordering ordering(decoder, /*isAtomic=*/false);
  bool hasPolicy = acceptCacheHints(decoder);
  decoder.accept("nc");
  unsigned count = decoder.vectorLength();
  Type type = decoder.type();
  Payload payload(decoder.results(type, count, Fit::Wider), type);
  Address address = decoder.address(decoder.space());
  takeCachePolicy(decoder, hasPolicy);
  unsigned size = payload.getBytes();
  checkWidth(decoder, size, address.space);

  if (ordering.isWeak())
    return [=](Warp &warp, LaneMask lanes) {
      prefetchShared(warp, address);
      countAccess(warp, lanes, address, size, /*isWrite=*/false);
      for (unsigned lane : EachLane(lanes))
        payload.fromMemory(
            warp.regs, lane,
            Location(warp, lane, address, size).access(Mode::Read));
    };
  return [=](Warp &warp, LaneMask lanes) {
    auto lock = ordering.lock(warp, address.space);
    countAccess(warp, lanes, address, size, /*isWrite=*/false);
    for (unsigned lane : EachLane(lanes)) {
      Location location(warp, lane, address, size);
      ordering.beforeAccess(warp, location, Ordering::Effect::Load, type);
      Bytes bytes = location.access(Mode::AtomicRead);
      payload.fromMemory(warp.regs, lane, bytes);
      ordering.afterRead(warp, location);
      if (lane == firstLane(lanes))
        warp.notePoll(location.getAddress(), *bytes.data);
    }
  };
}

static Action decodeStore(Decoder &decoder) {
  if (decoder.accept("async"))
    return decodeAsyncStore(decoder);
  Ordering ordering(decoder, /*isAtomic=*/false);
  bool hasPolicy = acceptCacheHints(decoder);
  unsigned count = decoder.vectorLength();
  Type type = decoder.type();
  Address address = decoder.address(decoder.space());
  Payload payload(decoder.sources(type, count, Fit::Wider), type);
  takeCachePolicy(decoder, hasPolicy);
  unsigned size = payload.getBytes();
  checkWidth(decoder, size, address.space);

  return [=](Warp &warp, LaneMask lanes) {
    auto lock = ordering.lock(warp, address.space);
    prefetchShared(warp, address);
    countAccess(warp, lanes, address, size, /*isWrite=*/true);
    Payload::Buffer data;
    Payload::Buffer poison;
    for (unsigned lane : EachLane(lanes)) {
      bool hasPoison = payload.toMemory(warp.regs, lane, data, poison);
      Location location(warp, lane, address, size);
      if (!ordering.isWeak())
        ordering.beforeAccess(warp, location, Ordering::Effect::Store, type);
      location.write(data.data(), hasPoison ? poison.data() : nullptr,
                     ordering.isWeak() ? Mode::Write : Mode::AtomicWrite);
      if (!ordering.isWeak())
        ordering.afterWrite(warp, location);
    }
  };
}

/// An 8x8 matrix of 16-bit elements. Lane l holds elements 2l and 2l + 1.
namespace {
struct SmallMatrix {
  std::array<uint16_t, 64> data;
  std::array<uint16_t, 64> poison;

  void transpose() {
    for (unsigned row = 0; row < 8; ++row) {
      for (unsigned column = 0; column < row; ++column) {
        std::swap(data[(8 * row) + column], data[(8 * column) + row]);
        std::swap(poison[(8 * row) + column], poison[(8 * column) + row]);
      }
    }
  }

  void fromRegister(const RegisterFile &regs, Reg reg) {
    Lanes<uint32_t> bits = {};
    for (unsigned lane : EachLane(regs.getPoisoned(reg)))
      bits[lane] = regs.get(reg, lane).poison;
    std::memcpy(data.data(), regs.read<uint32_t>(reg).data(), sizeof(data));
    std::memcpy(poison.data(), bits.data(), sizeof(poison));
  }

  void toRegister(RegisterFile &regs, Reg reg) const {
    regs.write(reg, allLanes, std::bit_cast<Lanes<uint32_t>>(data));
    auto bits = std::bit_cast<Lanes<uint32_t>>(poison);
    for (unsigned lane = 0; lane < warpSize; ++lane)
      if (bits[lane])
        regs.setPoison(reg, lane, bits[lane]);
  }
};
} // namespace

/// Element `index` of a row of 16 that are packed from its first bit.
static uint32_t getPackedElement(const uint8_t *row, unsigned index,
                                 unsigned bits) {
  unsigned first = index * bits;
  uint32_t word = bits == 8
                      ? row[index]
                      : llvm::support::endian::read16le(row + (first / 8));
  return (word >> (first % 8)) & lowBits(bits);
}

/// The forms of `ldmatrix` that give each element the low bits of a byte. A
/// register has 8 rows of the result, and a lane 4 adjacent bytes of one.
static Action decodeByteMatrixLoad(Decoder &decoder) {
  decoder.require(Feature::BlackwellSpecific);
  bool transposes = decoder.expectOneOf({"m8n16", "m16n16"});
  if (transposes)
    decoder.expect("trans");
  unsigned bits = 8;
  if (!transposes || !decoder.accept("b8")) {
    decoder.expect("b8x16");
    bits = decoder.expectOneOf({"b4x16_p64", "b6x16_p32"}) ? 6 : 4;
  }
  unsigned count = transposes ? 2 << decoder.expectOneOf({"x1", "x2"})
                              : 1 << decoder.expectOneOf({"x1", "x2", "x4"});
  std::vector<Reg> regs = decoder.results(b32Type, count);
  Address address = decoder.address(decoder.space());

  return [=](Warp &warp, LaneMask) {
    Accessor accessor = warp.getAccessor();
    Lanes<Bytes> rows;
    for (unsigned lane = 0; lane < 8 * count; ++lane) {
      auto [cta, offset] = locateShared(warp, address, lane, 16);
      rows[lane] = cta->shared.access(offset, 16, Mode::Read, accessor);
    }
    countAccess(warp, lowBits(8 * count), address, 16, /*isWrite=*/false);
    for (unsigned i = 0; i < count; ++i) {
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        Value value;
        for (unsigned byte = 0; byte < 4; ++byte) {
          unsigned row = (8 * i) + (lane / 4);
          unsigned column = (4 * (lane % 4)) + byte;
          Bytes source = rows[transposes ? (row / 16 * 16) + column : row];
          unsigned index = transposes ? row % 16 : column;
          value.bits |= getPackedElement(source.data, index, bits)
                        << (8 * byte);
          value.poison |= getPackedElement(source.poison, index, bits)
                          << (8 * byte);
        }
        warp.regs.set(regs[i], lane, value);
      }
    }
  };
}

static Action decodeMatrixAccess(Decoder &decoder) {
  bool isLoad = decoder.getName() == "ldmatrix";
  if (!isLoad)
    decoder.require(Feature::Hopper);
  decoder.expectAligned();
  if (!decoder.accept("m8n8")) {
    if (!isLoad)
      decoder.failAsUnimplemented();
    return decodeByteMatrixLoad(decoder);
  }
  decoder.expect("b16");
  unsigned count = 1 << decoder.expectOneOf({"x1", "x2", "x4"});
  bool transposes = decoder.accept("trans");
  std::vector<Reg> regs;
  if (isLoad)
    regs = decoder.results(b32Type, count);
  Address address = decoder.address(decoder.space());
  if (!isLoad)
    regs = decoder.sources(b32Type, count);

  return [=](Warp &warp, LaneMask) {
    std::array<SharedLocation, warpSize> rows;
    for (unsigned lane = 0; lane < 8 * count; ++lane)
      rows[lane] = locateShared(warp, address, lane, 16);
    countAccess(warp, lowBits(8 * count), address, 16, !isLoad);
    Accessor accessor = warp.getAccessor();
    for (unsigned i = 0; i < count; ++i) {
      SmallMatrix matrix;
      if (!isLoad) {
        matrix.fromRegister(warp.regs, regs[i]);
        if (transposes)
          matrix.transpose();
      }
      for (size_t row = 0; row < 8; ++row) {
        auto [cta, offset] = rows[(size_t(8) * i) + row];
        auto *data = reinterpret_cast<uint8_t *>(&matrix.data[8 * row]);
        auto *poison = reinterpret_cast<uint8_t *>(&matrix.poison[8 * row]);
        if (!isLoad) {
          cta->shared.write(offset, 16, data, poison, accessor);
          continue;
        }
        Bytes bytes = cta->shared.access(offset, 16, Mode::Read, accessor);
        std::memcpy(data, bytes.data, 16);
        std::memcpy(poison, bytes.poison, 16);
      }
      if (isLoad) {
        if (transposes)
          matrix.transpose();
        matrix.toRegister(warp.regs, regs[i]);
      }
    }
  };
}

static Action decodeMovmatrix(Decoder &decoder) {
  decoder.expectAligned();
  for (const char *modifier : {"m8n8", "trans", "b16"})
    decoder.expect(modifier);
  Operands operands = takeOperands(decoder, b32Type, 1);
  return [=](Warp &warp, LaneMask) {
    SmallMatrix matrix;
    matrix.fromRegister(warp.regs, operands.sources.front());
    matrix.transpose();
    matrix.toRegister(warp.regs, operands.result);
  };
}

static Action decodePrefetch(Decoder &decoder) {
  if (!decoder.accept("tensormap")) {
    decoder.expectOneOf({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
    decoder.address(decoder.space());
    return doNothing;
  }
  decoder.require(Feature::Hopper);
  return [map = decoder.address(decoder.space())](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(warp.recorder ? lanes : 0))
      warp.recorder->noteTensorMap(warp.getSite(), map.evaluate(warp, lane));
  };
}

static Action decodeCreatePolicy(Decoder &decoder) {
  decoder.expect("fractional");
  while (decoder.acceptPrefixed("L2::evict_")) {
  }
  Reg result = decoder.result(decoder.type());
  if (decoder.hasOperand())
    decoder.source(f32Type);
  return [=](Warp &warp, LaneMask lanes) { warp.regs.fill(result, lanes, 0); };
}

void addLoadStoreOpcodes(OpcodeTable &table) {
  table["ld"] = table["ldu"] = decodeLoad;
  table["st"] = decodeStore;
  table["ldmatrix"] = table["stmatrix"] = decodeMatrixAccess;
  table["movmatrix"] = decodeMovmatrix;
  table["prefetch"] = table["prefetchu"] = decodePrefetch;
  table["createpolicy"] = decodeCreatePolicy;
}

} // namespace quartile::sim
