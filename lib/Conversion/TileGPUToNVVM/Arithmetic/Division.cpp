//===- Division.cpp - Quotients of floats ---------------------------------===//
//
// An exact division takes a dozen instructions and a branch. Where a thread
// divides several numbers by one, as when it applies a scale, it rounds the
// reciprocal once. A product with that, corrected by its own remainder, is the
// correctly rounded quotient (Markstein's method), unless some step overflows
// or underflows. One branch for several elements catches those cases.
//
// Requires: for that, no tile comes from a buffer. Its padding could be memory
// that nothing wrote, on which a branch must not depend.
//
//===----------------------------------------------------------------------===//

#include "Elementwise.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using Predicate = LLVM::ICmpPredicate;

/// Numerators stay in their registers until the branch, so few share one.
static constexpr size_t maxBatch = 16;

static Value divideFloats(Emitter &e, Operation *op, ValueRange row) {
  Type type = row[0].getType();
  if (type.isF32() && allows(op, arith::FastMathFlags::arcp))
    return e.intrinsic("llvm.nvvm.div.full", type, row);
  return LLVM::FDivOp::create(e, row[0], row[1]);
}

/// Whether a remainder or a quotient may underflow, or a zero lose its sign.
static Value isOutOfRange(Emitter &e, ArrayRef<Value> numerators,
                          Value divisor) {
  auto getBits = [](float x) { return int64_t{llvm::bit_cast<uint32_t>(x)}; };
  // Doubling drops the sign, and zero wraps around to the top.
  Value least;
  for (Value numerator : numerators) {
    Value size = e.sub(e.shl(e.bitcast(numerator, e.getI32Type()), 1), 1);
    least = least ? LLVM::UMinOp::create(e, least, size) : size;
  }
  Value excess = e.sub(e.bitcast(divisor, e.getI32Type()), getBits(0x1p-126f));
  return e.bitOr(
      e.compare(Predicate::ult, least, 2 * getBits(0x1p-60f)),
      e.compare(Predicate::ugt, excess, getBits(0x1p60f) - getBits(0x1p-126f)));
}

static SmallVector<Value> divideBatch(Emitter &e, ArrayRef<Value> numerators,
                                      Value divisor, Value reciprocal) {
  SmallVector<Value> quotients;
  for (Value numerator : numerators) {
    Value estimate = LLVM::FMulOp::create(e, numerator, reciprocal);
    // With these signs, a numerator of -0 gives -0.
    Value excess = LLVM::FMAOp::create(e, estimate, divisor,
                                       LLVM::FNegOp::create(e, numerator));
    quotients.push_back(LLVM::FMAOp::create(e, LLVM::FNegOp::create(e, excess),
                                            reciprocal, estimate));
  }
  // An estimate that overflows ends as NaN.
  Value fails = isOutOfRange(e, numerators, divisor);
  for (size_t index = 0; index < quotients.size(); index += 2) {
    Value isNaN =
        LLVM::FCmpOp::create(e, LLVM::FCmpPredicate::uno, quotients[index],
                             quotients[(index + 1) % quotients.size()]);
    fails = e.bitOr(fails, isNaN);
  }

  auto branch = scf::IfOp::create(e, ValueRange(quotients).getTypes(), fails,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(e, quotients);
  e.setInsertionPointToStart(branch.thenBlock());
  for (auto [quotient, numerator] : llvm::zip(quotients, numerators))
    quotient = LLVM::FDivOp::create(e, numerator, divisor);
  scf::YieldOp::create(e, quotients);
  return branch.getResults();
}

static Lowered lowerDivision(Emitter &e, arith::DivFOp op,
                             Operands<arith::DivFOp> operands, bool mayBranch) {
  auto pairs = llvm::zip(operands.getLhs(), operands.getRhs());
  llvm::MapVector<Value, SetVector<Value>> byDivisor;
  for (auto [numerator, divisor] : pairs)
    byDivisor[divisor].insert(numerator);
  if (!mayBranch || !getElementTypeOrSelf(op.getType()).isF32() ||
      allows(op, arith::FastMathFlags::arcp) ||
      llvm::any_of(byDivisor,
                   [](const auto &group) { return group.second.size() == 1; }))
    return lowerElementwise(e, op, operands.getOperands(), Packing::Widened,
                            divideFloats);

  DenseMap<std::pair<Value, Value>, Value> quotients;
  for (const auto &[divisor, numerators] : byDivisor) {
    Value reciprocal = LLVM::FDivOp::create(e, e.f32(1), divisor);
    for (size_t first = 0; first < numerators.size(); first += maxBatch) {
      ArrayRef<Value> batch =
          numerators.getArrayRef().drop_front(first).take_front(maxBatch);
      for (auto [numerator, quotient] :
           llvm::zip(batch, divideBatch(e, batch, divisor, reciprocal)))
        quotients[{numerator, divisor}] = quotient;
    }
  }
  SmallVector<Value> results;
  for (auto [numerator, divisor] : pairs)
    results.push_back(quotients.at({numerator, divisor}));
  return results;
}

void lowering::populateDivisionPatterns(Patterns &patterns, ModuleOp module) {
  WalkResult buffers = module.walk([](Operation *op) {
    return WalkResult(failure(llvm::any_of(
        op->getOperandTypes(), llvm::IsaPred<tilegpu::BufferType>)));
  });
  patterns.addCallable<arith::DivFOp>(
      [mayBranch = !buffers.wasInterrupted()](
          Emitter &e, arith::DivFOp op, Operands<arith::DivFOp> operands) {
        return lowerDivision(e, op, operands, mayBranch);
      });
}
