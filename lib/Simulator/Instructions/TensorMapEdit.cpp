//===- TensorMapEdit.cpp - Build tensor maps on the device ----------------===//

#include "Instructions/Transfer.h"

namespace quartile::sim {
namespace {

enum class Field : uint8_t {
  Address,
  Rank,
  Element,
  Interleave,
  Swizzle,
  Fill,
  // These take an axis.
  Box,
  Extent,
  Stride,
  Step,
};

using RawMap = std::array<uint8_t, sizeof(TensorMap)>;

TensorMap load(Warp &warp, unsigned lane, const Address &address) {
  uint64_t start = address.evaluate(warp, lane);
  checkAlignment(start, 128);
  RawMap raw;
  for (unsigned i = 0; i < raw.size(); i += 16) {
    Bytes bytes =
        Location(warp, lane, address.space, start + i, 16).access(Mode::Read);
    if (bytes.hasPoison(16))
      reportPoison(warp.cluster.checks, "a tensor map");
    std::memcpy(&raw[i], bytes.data, 16);
  }
  return std::bit_cast<TensorMap>(raw);
}

void store(Warp &warp, unsigned lane, const Address &address,
           const TensorMap &map) {
  uint64_t start = address.evaluate(warp, lane);
  checkAlignment(start, 128);
  auto raw = std::bit_cast<RawMap>(map);
  for (unsigned i = 0; i < raw.size(); i += 16)
    Location(warp, lane, address.space, start + i, 16).write(&raw[i], nullptr);
}

/// PTX numbers three of the types differently from the driver.
TensorMap::Element decodeElement(uint64_t code) {
  using enum TensorMap::Element;
  if (code >= 8 && code <= 10)
    return std::array{F32FlushToZero, F64, BF16}[code - 8];
  return static_cast<TensorMap::Element>(std::min<uint64_t>(code, 0xFF));
}

void replace(TensorMap &map, Field field, unsigned axis, uint64_t value) {
  auto small = static_cast<uint8_t>(std::min<uint64_t>(value, 0xFE));
  switch (field) {
  case Field::Address:
    map.address = value;
    break;
  case Field::Rank:
    map.rank = small + 1;
    break;
  case Field::Element:
    map.element = decodeElement(value);
    break;
  case Field::Interleave:
    map.interleave = small;
    break;
  case Field::Swizzle:
    map.swizzle = small;
    break;
  case Field::Fill:
    map.fillsWithNaN = small;
    break;
  case Field::Box:
    map.box[axis] = value;
    break;
  case Field::Extent:
    map.extents[axis] = value;
    break;
  case Field::Stride:
    map.strides[axis] = value;
    break;
  case Field::Step:
    map.steps[axis] = small;
    break;
  }
}

Action decodeReplace(Decoder &decoder) {
  decoder.require(Feature::HopperSpecific);
  auto field = static_cast<Field>(decoder.expectOneOf(
      {"global_address", "rank", "elemtype", "interleave_layout",
       "swizzle_mode", "fill_mode", "box_dim", "global_dim", "global_stride",
       "element_stride"}));
  decoder.expect("b1024");
  Type type = decoder.expectOneOf({"b32", "b64"}) ? b64Type : b32Type;
  Address address = decoder.address(decoder.space());
  uint64_t axis = field >= Field::Box ? decoder.immediate() : 0;
  if (axis >= TensorMap::maxRank - (field == Field::Stride))
    fail("a tensor map has no such field for axis {0}", axis);
  Reg value = decoder.source(type);

  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      TensorMap map = load(warp, lane, address);
      replace(map, field, axis,
              warp.regs.getDefined(value, lane, "a tensor map"));
      store(warp, lane, address, map);
    }
  };
}

Action decodeCopyWithFence(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  for (const char *modifier :
       {"global", "shared::cta", "tensormap::generic", "release"})
    decoder.expect(modifier);
  acceptScope(decoder);
  decoder.expectAligned();
  Address to = decoder.address(Space::Global);
  Address from = decoder.address(Space::Shared);
  if (decoder.immediate() != sizeof(TensorMap))
    fail("a tensor map has 128 bytes");
  return [=](Warp &warp, LaneMask lanes) {
    warp.record(Event::Kind::Fence);
    store(warp, firstLane(lanes), to, load(warp, firstLane(lanes), from));
  };
}

} // namespace

void addTensorMapOpcodes(OpcodeTable &table) {
  table["tensormap.replace.tile"] = decodeReplace;
  table["tensormap.cp_fenceproxy"] = decodeCopyWithFence;
}

} // namespace quartile::sim
