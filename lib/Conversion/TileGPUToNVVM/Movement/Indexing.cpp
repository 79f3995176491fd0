//===- Indexing.cpp - Gathers and histograms ------------------------------===//
//
// A gather's source and result differ only along its axis, and so do their
// layouts. If that axis lies in the lanes and a few registers, each result is
// picked from one shuffle of each such register. Otherwise the source passes
// through scratch memory. Only the bits of an index that the axis has are used,
// so no index leads outside the tile.
//
// A histogram is counted by atomics in scratch memory.
//
//===----------------------------------------------------------------------===//

#include "ConvertLayout.h"
#include "SharedMemory.h"
#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using tilegpu::getElementBits;

namespace {
class Gatherer {
public:
  Gatherer(Emitter &e, tile::GatherOp op, Operands<tile::GatherOp> operands)
      : e(e), op(op), axis(op.getAxis()),
        from(*tilegpu::getLayout(op.getSrc().getType())),
        to(*tilegpu::getLayout(op.getType())),
        source(op.getSrc().getType(), operands.getSrc()),
        indices(op.getIndices().getType(), operands.getIndices()),
        results(indices.size()) {}

  void gatherWithinWarps();
  void gatherThroughScratch(const tilegpu::GatherPlan &plan);
  Fragment getResult() const {
    return Fragment::fromElements(source.getElementType(), results);
  }

private:
  uint32_t getRowStart(uint32_t element) const;
  uint32_t getRowOfResult(unsigned result) const {
    return getRowStart(to.apply(Dim::Register, result));
  }
  Value applyToIndex(unsigned result, function_ref<uint32_t(uint32_t)> map);
  void offer(unsigned result, const Fragment &candidate, uint32_t bits,
             uint32_t element);

  Emitter &e;
  Operation *op;
  unsigned axis;
  const LinearLayout &from;
  const LinearLayout &to;
  Fragment source;
  Fragment indices;
  SmallVector<Value> results;
};
} // namespace

/// The element of the source that `element` of the result gets for index zero.
uint32_t Gatherer::getRowStart(uint32_t element) const {
  SmallVector<int64_t> coordinates = to.getCoordinates(element);
  coordinates[axis] = 0;
  return from.getElement(coordinates);
}

/// `map`, which is linear, of the element that an index picks in the first row.
Value Gatherer::applyToIndex(unsigned result,
                             function_ref<uint32_t(uint32_t)> map) {
  SmallVector<uint32_t> bases;
  for (int64_t step = 1; step < from.getShape()[axis]; step *= 2)
    bases.push_back(map(from.getElement(axis, step)));
  return e.applyLinear(indices.getElement(e, result), bases);
}

/// Takes `candidate` if the index agrees with `element` in `bits` of the axis.
void Gatherer::offer(unsigned result, const Fragment &candidate, uint32_t bits,
                     uint32_t element) {
  Value value = candidate.getElement(e, 0);
  if (results[result]) {
    Value own =
        e.bitAnd(indices.getElement(e, result), from.getCoordinate(bits, axis));
    value = e.select(e.eq(own, from.getCoordinate(element & bits, axis)), value,
                     results[result]);
  }
  results[result] = value;
}

/// Every combination of `bits`.
static SmallVector<uint32_t> listSubsets(uint32_t bits) {
  SmallVector<uint32_t> subsets = {0};
  while (subsets.back() != bits)
    subsets.push_back((subsets.back() - bits) & bits);
  return subsets;
}

void Gatherer::gatherWithinWarps() {
  uint32_t along = from.getAxisMask(axis);
  uint32_t inRegisters = getElementBits(from, Dim::Register) & along;
  auto getLane = [&](uint32_t element) {
    uint32_t lane = 0;
    for (auto [position, basis] : llvm::enumerate(from.getBases(Dim::Lane)))
      lane |= element & basis ? 1u << position : 0;
    return lane;
  };
  uint32_t lanes = getLane(along);
  for (unsigned result : llvm::seq(indices.size())) {
    Value lane =
        e.bitOr(e.bitAnd(e.getLaneId(), ~lanes), applyToIndex(result, getLane));
    for (uint32_t step : listSubsets(inRegisters)) {
      Fragment own =
          source.slice(getRegister(from, getRowOfResult(result) | step), 1);
      offer(result, lanes ? shuffle(e, NVVM::ShflKind::idx, own, lane) : own,
            inRegisters, step);
    }
  }
}

void Gatherer::gatherThroughScratch(const tilegpu::GatherPlan &plan) {
  Type type = source.getElementType();
  auto getBytes = [&](uint32_t element) {
    auto position = plan.layout.find(element & ~plan.roundBits);
    return position.value_or(Position())[Dim::Offset] *
           (tilegpu::getScratchElementBits(type) / 8);
  };
  LinearLayout written = from;
  written.setBases(
      Dim::Register,
      llvm::filter_to_vector(from.getBases(Dim::Register), [&](uint32_t basis) {
        return !(basis & plan.roundBits);
      }));
  LinearLayout single = tilegpu::getThreadLayout(type, op);
  LinearLayout cell(LinearLayout::Storage::SharedMemory, {1});
  Value scratch = e.getSharedAddress(e.role.getScratch().value_or(0));
  Value origin = e.add(scratch, e.applyToThread(to, [&](uint32_t element) {
    return getBytes(getRowStart(element));
  }));
  uint32_t along = plan.roundBits & from.getAxisMask(axis);
  for (uint32_t round : listSubsets(plan.roundBits)) {
    // Slower warps may still be reading what the memory held before.
    e.barrier();
    storeShared(e, scratch, plan.layout, written,
                reorder(source, from, written, round));
    e.barrier();
    for (unsigned result : llvm::seq(indices.size())) {
      uint32_t row = getRowOfResult(result);
      if ((row & plan.roundBits) != (round & ~along))
        continue;
      Value address =
          e.add(e.add(origin, applyToIndex(result, getBytes)), getBytes(row));
      offer(result, loadShared(e, address, cell, single, type), along, round);
    }
  }
}

static Lowered lowerGather(Emitter &e, tile::GatherOp op,
                           Operands<tile::GatherOp> operands) {
  const LinearLayout &from = *tilegpu::getLayout(op.getSrc().getType());
  const LinearLayout &to = *tilegpu::getLayout(op.getType());
  bool areRelated = from.getNumElements() > to.getNumElements()
                        ? from.shrink(to.getShape()) == to
                        : to.shrink(from.getShape()) == from;
  if (!areRelated || *tilegpu::getLayout(op.getIndices().getType()) != to)
    return op.emitOpError("needs one layout, shrunk to each of its tiles");
  Gatherer gatherer(e, op, operands);
  tilegpu::GatherPlan plan(from, op.getAxis(),
                           tilegpu::getScratchElementBits(op.getType()));
  if (plan.bytes)
    gatherer.gatherThroughScratch(plan);
  else
    gatherer.gatherWithinWarps();
  return gatherer.getResult().lower(e, op.getType());
}

static Lowered lowerHistogram(Emitter &e, tile::HistogramOp op,
                              Operands<tile::HistogramOp> operands) {
  RankedTensorType type = op.getType();
  const LinearLayout &layout = *tilegpu::getLayout(type);
  LinearLayout memory(LinearLayout::Storage::SharedMemory, type.getShape());
  memory.appendRest(Dim::Offset, 0);
  Value scratch = e.getSharedAddress(e.role.getScratch().value_or(0));
  SmallVector<Value> zeros(layout.getSize(Dim::Register), e.i32(0));
  // Slower warps may still be reading what the memory held before.
  e.barrier();
  storeShared(e, scratch, memory, layout, Fragment::fromElements(type, zeros));
  e.barrier();
  Value isFirst = e.isFirstHolder(*tilegpu::getLayout(op.getSrc().getType()));
  for (Value bin : operands.getSrc()) {
    Value counts = e.both(isFirst, e.compare(LLVM::ICmpPredicate::ult, bin,
                                             type.getNumElements()));
    e.ptx("@$1 red.shared.add.u32 [$0], 1;", {},
          {e.add(scratch, e.mul(bin, sizeof(int32_t))), counts},
          /*hasEffects=*/true);
  }
  e.barrier();
  return loadShared(e, scratch, memory, layout, type).lower(e, type);
}

void lowering::populateIndexingPatterns(Patterns &patterns) {
  patterns.add(lowerGather, lowerHistogram);
}
