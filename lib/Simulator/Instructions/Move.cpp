//===- Move.cpp - Moves, packing and address arithmetic -------------------===//

#include "Instructions/Lanewise.h"

namespace quartile::sim {

using Kind = syntax::Operand::Kind;

/// The type of the elements of the vector that comes next.
static std::pair<Type, unsigned> peekElements(Decoder &decoder, Type whole) {
  unsigned count = decoder.peek().elements.size();
  if ((count != 2 && count != 4) || whole.bits < 8 * count)
    decoder.failAsUnimplemented();
  return {{Type::Bits, static_cast<uint8_t>(whole.bits / count)}, count};
}

/// Joins the elements, which are narrower than a slot, into `whole`.
static Action pack(Reg whole, llvm::ArrayRef<Reg> elements) {
  Operands operands{whole, llvm::to_vector<4>(elements)};
  unsigned width = elements.front().bits;
  auto mask = static_cast<uint32_t>(lowBits(width));
  auto join = [=](uint32_t low, uint32_t high) {
    return (low & mask) | (high & mask) << width;
  };
  if (elements.size() == 2)
    return rearrange(operands, 2, join);
  return rearrange(operands, 4,
                   [=](uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
                     return join(a, b) | uint64_t(join(c, d)) << (2 * width);
                   });
}

static Action copy(Reg to, Reg from) {
  return [=](Warp &warp, LaneMask lanes) { warp.regs.copy(to, from, lanes); };
}

static Action decodePack(Decoder &decoder, Type type, Reg whole) {
  auto [elementType, count] = peekElements(decoder, type);
  std::vector<Reg> elements = decoder.sources(elementType, count);
  if (elementType.bits < 32)
    return pack(whole, elements);
  std::vector<Action> copies;
  for (auto [i, element] : llvm::enumerate(elements))
    copies.push_back(copy(whole.getPiece(i, element.bits), element));
  return runAll(std::move(copies));
}

static Action decodeUnpack(Decoder &decoder, Type type) {
  auto [elementType, count] = peekElements(decoder, type);
  std::vector<Reg> elements = decoder.results(elementType, count);
  Reg whole = decoder.source(type);
  std::vector<Action> actions;
  for (auto [i, element] : llvm::enumerate(elements)) {
    unsigned offset = i * element.bits;
    if (element.bits >= 32)
      actions.push_back(copy(element, whole.getPiece(i, element.bits)));
    else
      actions.push_back(
          rearrange({element, {whole.getPiece(offset / 32, 32)}}, 1,
                    [=](uint32_t a) { return a >> (offset % 32); }));
  }
  return runAll(std::move(actions));
}

static Action addOffset(Reg result, Reg source, uint64_t offset) {
  return lanewise(
      {result, {source}}, [=](uint64_t a) { return a + offset; },
      poisonCarriesUp);
}

/// Takes a register, a literal, or a variable with an optional offset.
static std::pair<Reg, uint64_t> takeDisplaced(Decoder &decoder, Type type) {
  syntax::Operand operand = decoder.take();
  uint64_t offset =
      operand.kind == Kind::Name ? std::exchange(operand.value, 0) : 0;
  return {decoder.getSource(operand, type), offset};
}

static Action decodeMov(Decoder &decoder) {
  Type type = decoder.type();
  auto isVector = [&] { return decoder.peek().elements.size() > 1; };
  if (isVector())
    return decodeUnpack(decoder, type);
  Reg result = decoder.result(type);
  if (isVector())
    return decodePack(decoder, type, result);

  if (type.bits <= 64 &&
      llvm::is_contained({"%clock", "%clock64", "%globaltimer"},
                         decoder.peek().name)) {
    decoder.take();
    return [=](Warp &warp, LaneMask lanes) {
      warp.regs.fill(result, lanes, warp.getSteps());
    };
  }
  auto [source, offset] = takeDisplaced(decoder, type);
  if (offset && type.bits > 64)
    decoder.failAsUnimplemented();
  return offset ? addOffset(result, source, offset) : copy(result, source);
}

/// The address of a parameter is a host address here, but on a GPU it fits in
/// 32 bits, and some compilers keep no more. This restores the rest.
static Action widenParameterAddress(Reg result, Reg source, uint64_t offset) {
  return [=](Warp &warp, LaneMask lanes) {
    uint64_t base = warp.cluster.grid.parameterAddress;
    for (unsigned lane : EachLane(lanes)) {
      Value value = warp.regs.get(source, lane);
      warp.regs.set(result, lane,
                    {base + uint32_t(value.bits + offset - base),
                     value.poison ? allPoison : 0});
    }
  };
}

static Action decodeCvta(Decoder &decoder) {
  bool isFromGeneric = decoder.accept("to");
  Space space = decoder.space();
  uint64_t window = getWindow(space);
  decoder.expect("u64");
  Reg result = decoder.result(b64Type);
  auto [source, offset] = takeDisplaced(decoder, b64Type);
  if (space == Space::Param && !isFromGeneric)
    return widenParameterAddress(result, source, offset);
  return addOffset(result, source, offset + (isFromGeneric ? -window : window));
}

static Action decodeIsSpace(Decoder &decoder) {
  Space space = decoder.space();
  Reg result = decoder.result(predType);
  Reg address = decoder.source(b64Type);
  if (space != Space::Global && getWindow(space) == 0)
    decoder.failAsUnimplemented();
  return [=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      Value value = warp.regs.get(address, lane);
      bool isIn = getWindow(classifyGeneric(value.bits)) == getWindow(space);
      if (space == Space::Shared)
        isIn &=
            uint32_t(value.bits) >> SharedMemory::rankShift == warp.cta.rank;
      warp.regs.set(result, lane, {isIn, value.poison != 0});
    }
  };
}

static Type takeAddressType(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  decoder.space();
  return decoder.expectOneOf({"u32", "u64"}) ? b64Type : b32Type;
}

static Action decodeMapa(Decoder &decoder) {
  Type type = takeAddressType(decoder);
  return lanewise(takeOperands(decoder, type, {type, b32Type}),
                  [](uint64_t address, uint8_t rank) {
                    constexpr unsigned shift = SharedMemory::rankShift;
                    return (address & ~(0xFFULL << shift)) | uint64_t(rank)
                                                                 << shift;
                  });
}

static Action decodeGetCtaRank(Decoder &decoder) {
  return lanewise(
      takeOperands(decoder, b32Type, takeAddressType(decoder)),
      [](uint32_t address) { return address >> SharedMemory::rankShift; });
}

void addMoveOpcodes(OpcodeTable &table) {
  table["mov"] = decodeMov;
  table["cvta"] = decodeCvta;
  table["isspacep"] = decodeIsSpace;
  table["mapa"] = decodeMapa;
  table["getctarank"] = decodeGetCtaRank;
}

} // namespace quartile::sim
