//===- Prefetch.cpp - Hints to the L2 cache -------------------------------===//

#include "Schedule.h"
#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

static Lowered lowerInFirstWave(Emitter &e, InFirstWaveOp op,
                                Operands<InFirstWaveOp>) {
  if (!e.role)
    return op.emitOpError("must be in a role");
  Type i32 = e.getI32Type();
  Value number = NVVM::BlockIdZOp::create(e, i32);
  number = e.add(e.mul(number, Value(NVVM::GridDimYOp::create(e, i32))),
                 Value(NVVM::BlockIdYOp::create(e, i32)));
  number = e.add(e.mul(number, Value(NVVM::GridDimXOp::create(e, i32))),
                 Value(NVVM::BlockIdXOp::create(e, i32)));
  // Measured: if all resident threads prefetch, they delay their own loads.
  constexpr unsigned threadsPerSm = 512;
  unsigned ctasPerSm = threadsPerSm / e.role.getParentOp().getNumThreads();
  return e.compare(
      LLVM::ICmpPredicate::ult, number,
      e.mul(NVVM::SmDimOp::create(e, i32), std::max(1u, ctasPerSm)));
}

/// Asks once for each line, from the thread that holds its first element.
static Lowered lowerPrefetch(Emitter &e, PrefetchOp op,
                             Operands<PrefetchOp> operands) {
  constexpr int64_t lineBits = 1024;
  Type type = op.getPtr().getType();
  const LinearLayout &layout = *getLayout(type);
  int64_t perLine =
      lineBits / tile::getElementBitWidth(tile::getPointeeTileType(type));
  uint32_t withinLine = layout.getElement(op.getAxis(), perLine - 1);
  Value startsLines =
      e.eq(e.applyToThread(
               layout, [&](uint32_t element) { return element & withinLine; }),
           0);
  for (auto [index, pointer] : llvm::enumerate(operands.getPtr())) {
    if (layout.apply(Dim::Register, index) & withinLine)
      continue;
    Value mask = op.getMask() ? operands.getMask()[index] : Value();
    e.ptx("@$1 prefetch.global.L2 [$0];", {},
          {pointer, e.both(startsLines, mask)}, /*hasEffects=*/true);
  }
  return {};
}

static Lowered lowerTmaPrefetch(Emitter &e, TmaPrefetchOp op,
                                Operands<TmaPrefetchOp> operands,
                                const Schedule &schedule) {
  SmallVector<Value> coordinates;
  for (ValueRange coordinate : llvm::reverse(operands.getCoordinates()))
    coordinates.push_back(coordinate.front());
  schedule.inIssuingThread(e, Agent::Tma, [&] {
    NVVM::CpAsyncBulkTensorPrefetchOp::create(
        e, operands.getMap().front(), coordinates,
        /*im2colOffsets=*/ValueRange(), NVVM::TMALoadMode::TILE,
        op.getPolicy() ? operands.getPolicy().front() : Value());
  });
  return {};
}

void lowering::populatePrefetchPatterns(Patterns &patterns,
                                        const Schedule &schedule) {
  patterns.add(lowerInFirstWave, lowerPrefetch);
  addScheduled(patterns, schedule, lowerTmaPrefetch);
}
