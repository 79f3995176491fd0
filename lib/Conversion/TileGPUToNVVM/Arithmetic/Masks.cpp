//===- Masks.cpp - Comparisons of integers --------------------------------===//
//
// A mask such as `offsets < n` is often known to be the same for a run of
// elements. Those then share one predicate, and with it what is computed from
// it: a select of 16-bit values, for one, takes whole words.
//
//===----------------------------------------------------------------------===//

#include "Elementwise.h"

#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

/// The bits of a register's number on which the result of `op` does not depend.
static uint32_t findIdleBits(arith::CmpIOp op,
                             const tilegpu::AxisAnalysis &axes) {
  const LinearLayout *layout = tilegpu::getLayout(op.getType());
  if (!layout)
    return 0;
  uint32_t withinRuns = 0, bits = 0;
  tilegpu::AxisInfo info = axes.lookup(op);
  for (auto [axis, extent] : llvm::enumerate(layout->getShape()))
    withinRuns |= layout->getElement(
        axis, std::min(info.axes[axis].constancy, extent) - 1);
  for (auto [bit, basis] : llvm::enumerate(layout->getBases(Dim::Register)))
    bits |= (basis & ~withinRuns) == 0 ? 1u << bit : 0;
  return bits;
}

static Value compare(Emitter &e, Operation *op, ValueRange row) {
  auto predicate = cast<arith::CmpIOp>(op).getPredicate();
  return e.compare(static_cast<LLVM::ICmpPredicate>(predicate), row[0], row[1]);
}

void lowering::populateMaskPatterns(Patterns &patterns, ModuleOp module) {
  DenseMap<Operation *, uint32_t> idleBits;
  for (auto kernel : module.getOps<func::FuncOp>()) {
    tilegpu::AxisAnalysis axes(kernel);
    kernel.walk(
        [&](arith::CmpIOp op) { idleBits[op] = findIdleBits(op, axes); });
  }
  auto lower = [idleBits = std::move(idleBits)](Emitter &e, Operation *op,
                                                ArrayRef<ValueRange> operands) {
    Lowered lowered =
        lowerElementwise(e, op, operands, Packing::Single, compare);
    for (SmallVector<Value> &predicates : lowered.results)
      for (auto [index, predicate] : llvm::enumerate(predicates))
        predicate = predicates[index & ~idleBits.lookup(op)];
    return lowered;
  };
  patterns.add(arith::CmpIOp::getOperationName(), std::move(lower));
}
