//===- ProgramOps.cpp - The grid, hints and debugging ---------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace quartile::tile;

static LogicalResult verifyGridAxis(Operation *op, IntegerAttr axis) {
  if (axis.getInt() >= 0 && axis.getInt() < 3)
    return success();
  return op->emitError() << "the grid has axes 0, 1 and 2, not "
                         << axis.getInt();
}

LogicalResult ProgramIdOp::verify() {
  return verifyGridAxis(*this, getAxisAttr());
}

LogicalResult NumProgramsOp::verify() {
  return verifyGridAxis(*this, getAxisAttr());
}

LogicalResult HintOp::verify() {
  size_t axes = std::max<size_t>(getShape(getType()).size(), 1);
  for (auto hint : {getDivisibility(), getContiguity(), getConstancy()}) {
    if (!hint)
      continue;
    if (hint->size() != axes)
      return emitError() << "a hint needs one entry per axis: expected " << axes
                         << ", got " << hint->size();
    for (int32_t entry : *hint)
      if (entry <= 0)
        return emitError() << "a hint must be positive, not " << entry;
  }
  return success();
}

/// How many registers hold `pack` elements of each of `types`.
static int64_t countRegisters(TypeRange types, int64_t pack) {
  int64_t count = 0;
  for (Type type : types)
    count +=
        llvm::divideCeil(pack * std::min(getElementBitWidth(type), 32U), 32);
  return count;
}

LogicalResult InlineAsmOp::verify() {
  if (getResults().empty())
    return emitError("inline assembly needs at least one result");
  ArrayRef<int64_t> shape = getShape(getResult(0).getType());
  for (Value value : llvm::concat<Value>(getArgs(), getResults()))
    if (getShape(value.getType()) != shape)
      return emitError() << "inline assembly works on one shape, but got "
                         << formatShape(getShape(value.getType())) << " and "
                         << formatShape(shape);

  int64_t outputs = 0;
  int64_t inputs = 0;
  for (StringRef constraint : llvm::split(getConstraints(), ',')) {
    if (constraint.starts_with("="))
      ++outputs;
    else if (!constraint.starts_with("~"))
      ++inputs;
  }
  int64_t neededOutputs = countRegisters(getResultTypes(), getPack());
  int64_t neededInputs = countRegisters(getOperandTypes(), getPack());
  if (outputs != neededOutputs || inputs != neededInputs)
    return emitError() << "the constraints name " << outputs << " outputs and "
                       << inputs << " inputs, but a pack of " << getPack()
                       << " needs " << neededOutputs << " and " << neededInputs;
  return success();
}

void InlineAsmOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getPure())
    return;
  effects.emplace_back(MemoryEffects::Read::get(), GlobalMemory::get());
  effects.emplace_back(MemoryEffects::Write::get(), GlobalMemory::get());
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  if (!matchPattern(op.getCondition(), m_One()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

LogicalResult PrintOp::verify() {
  if (getIsSigned().size() == getArgs().size())
    return success();
  return emitError() << "print has " << getArgs().size() << " operands but "
                     << getIsSigned().size() << " signedness flags";
}

LogicalResult RequireNonNegativeOp::canonicalize(RequireNonNegativeOp op,
                                                 PatternRewriter &rewriter) {
  APInt value;
  if (!matchPattern(op.getValue(), m_ConstantInt(&value)) || value.isNegative())
    return failure();
  rewriter.eraseOp(op);
  return success();
}
