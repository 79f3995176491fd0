//===- ConvertLayout.cpp - Move elements between threads ------------------===//

#include "ConvertLayout.h"

#include "SharedMemory.h"
#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using tilegpu::getElementBits;

Fragment lowering::shuffle(Emitter &e, NVVM::ShflKind kind,
                           const Fragment &source, Int lane) {
  auto words = llvm::map_to_vector(source.getWords(e), [&](Value word) {
    return e.shuffle(kind, word, lane);
  });
  return Fragment::fromWords(e, source.getElementType(), source.size(), words);
}

static LinearLayout withoutRegisters(LinearLayout layout, uint32_t bits) {
  return layout.setBases(
      Dim::Register,
      llvm::filter_to_vector(layout.getBases(Dim::Register),
                             [&](uint32_t basis) { return !(basis & bits); }));
}

/// Moves `bit` of the elements' index from a register bit to bit `position` of
/// the lane, and what was there the other way. Each lane keeps half of its
/// words, and trades the other half with its partner.
static void trade(Emitter &e, Fragment &data, LinearLayout &layout,
                  uint32_t bit, unsigned position) {
  LinearLayout traded = withoutRegisters(layout, bit);
  SmallVector<Value> lows = reorder(data, layout, traded).getWords(e);
  SmallVector<Value> highs = reorder(data, layout, traded, bit).getWords(e);
  SmallVector<uint32_t> lanes(layout.getBases(Dim::Lane));
  uint32_t displaced = std::exchange(lanes[position], bit);

  Value isHigh = e.ne(e.bitAnd(e.getLaneId(), 1 << position), 0);
  for (auto [low, high] : llvm::zip(lows, highs)) {
    // A partner that held copies has nothing to give.
    Value received = displaced
                         ? e.shuffle(NVVM::ShflKind::bfly,
                                     e.select(isHigh, low, high), 1 << position)
                         : high;
    low = e.select(isHigh, received, low);
    high = e.select(isHigh, high, received);
  }
  Type type = data.getElementType();
  unsigned size = traded.getSize(Dim::Register);
  data = Fragment::fromWords(e, type, size, lows);
  if (displaced) {
    data.append(Fragment::fromWords(e, type, size, highs));
    traded.append(Dim::Register, displaced);
  }
  layout = traded.setBases(Dim::Lane, lanes);
}

/// Once no bit has to leave the registers, each lane fetches what it lacks.
static Fragment fetchFromLanes(Emitter &e, const Fragment &data,
                               const LinearLayout &from,
                               const LinearLayout &to) {
  ArrayRef<uint32_t> lanes = from.getBases(Dim::Lane);
  if (lanes == to.getBases(Dim::Lane))
    return reorder(data, from, to);
  auto getLane = [&](uint32_t element) {
    uint32_t lane = 0;
    for (auto [position, basis] : llvm::enumerate(lanes))
      lane |= element & basis ? 1u << position : 0;
    return lane;
  };
  LinearLayout fetched = from;
  for (uint32_t basis : to.getBases(Dim::Register))
    if (getLane(basis))
      fetched.append(Dim::Register, basis);

  Value first = e.applyToThread(to, getLane);
  Fragment result(data.getElementType());
  while (result.size() < fetched.getSize(Dim::Register)) {
    uint32_t step = getLane(fetched.apply(Dim::Register, result.size()));
    result.append(shuffle(e, NVVM::ShflKind::idx, data, e.bitOr(first, step)));
  }
  return reorder(result, fetched, to);
}

static Fragment convertWithinWarps(Emitter &e, Fragment data,
                                   LinearLayout layout,
                                   const LinearLayout &to) {
  uint32_t inLanes = getElementBits(to, Dim::Lane);
  for (auto [wanted, bit] : llvm::enumerate(to.getBases(Dim::Lane))) {
    if (!(bit & getElementBits(layout, Dim::Register)))
      continue;
    ArrayRef<uint32_t> lanes = layout.getBases(Dim::Lane);
    auto isFree = [&](uint32_t basis) { return !(basis & inLanes); };
    trade(e, data, layout, bit,
          isFree(lanes[wanted]) ? wanted
                                : llvm::find_if(lanes, isFree) - lanes.begin());
  }
  return fetchFromLanes(e, data, layout, to);
}

/// Whether this thread holds elements whose `bits` are those of `round`.
static Value isInRound(Emitter &e, const LinearLayout &layout, uint32_t bits,
                       uint32_t round) {
  bits &= ~getElementBits(layout, Dim::Register);
  if (!bits)
    return {};
  return e.eq(
      e.applyToThread(layout, [&](uint32_t element) { return element & bits; }),
      round & bits);
}

static Fragment convertThroughScratch(Emitter &e, const Fragment &source,
                                      const LinearLayout &from,
                                      const LinearLayout &to) {
  Type type = source.getElementType();
  tilegpu::ScratchPlan plan(from, to, tilegpu::getScratchElementBits(type));
  Value scratch = e.getSharedAddress(e.role.getScratch().value_or(0));
  LinearLayout written = withoutRegisters(from, plan.roundBits);
  LinearLayout read = withoutRegisters(to, plan.roundBits);
  LinearLayout received = read;
  for (uint32_t basis : to.getBases(Dim::Register))
    if (basis & plan.roundBits)
      received.append(Dim::Register, basis);

  Fragment result(type);
  while (result.size() < received.getSize(Dim::Register)) {
    uint32_t round = received.apply(Dim::Register, result.size());
    // Slower warps may still be reading what the memory held before.
    e.barrier();
    e.when(isInRound(e, from, plan.roundBits, round), [&] {
      storeShared(e, scratch, plan.layout, written,
                  reorder(source, from, written, round));
    });
    e.barrier();
    result.append(loadShared(e, scratch, plan.layout, read, type));
  }
  return reorder(result, received, to);
}

Fragment lowering::convertLayout(Emitter &e, const Fragment &source,
                                 const LinearLayout &from,
                                 const LinearLayout &to) {
  if (tilegpu::staysWithinWarps(from, to))
    return convertWithinWarps(e, source, from, to);
  Type type = source.getElementType();
  if (tile::getElementBitWidth(type) != 4)
    return convertThroughScratch(e, source, from, to);
  // Each element gets a byte, as two threads cannot write one.
  Fragment bytes = Fragment::fromElements(e.getI8Type(), source.getElements(e));
  return Fragment::fromElements(
      type, convertThroughScratch(e, bytes, from, to).getElements(e));
}

Fragment lowering::shareFromFirstHolders(Emitter &e, const Fragment &source,
                                         const LinearLayout &layout) {
  if (layout.getCopyMask(Dim::Warp))
    return convertThroughScratch(e, source, layout, layout);
  return shuffle(e, NVVM::ShflKind::idx, source,
                 e.bitAnd(e.getLaneId(), ~layout.getCopyMask(Dim::Lane)));
}

static Lowered lowerConvertLayout(Emitter &e, tilegpu::ConvertLayoutOp op,
                                  Operands<tilegpu::ConvertLayoutOp> operands) {
  Type from = op.getSrc().getType(), to = op.getType();
  return convertLayout(e, Fragment(from, operands.getSrc()),
                       *tilegpu::getLayout(from), *tilegpu::getLayout(to))
      .lower(e, to);
}

void lowering::populateConvertLayoutPatterns(Patterns &patterns) {
  patterns.add(lowerConvertLayout);
}
