//===- HostValues.cpp - What the launcher can compute ---------------------===//

#include "quartile/Dialect/TileGPU/Analysis/HostValues.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;

using Kind = HostExpr::Kind;

/// An expression is a tree, so values that are used twice could make it grow
/// without bound.
static constexpr unsigned maxTerms = 256;

static std::optional<Kind> getBinaryKind(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Kind>>(op)
      .Case<arith::AddIOp, tile::AddPtrOp>([](auto) { return Kind::Add; })
      .Case([](arith::SubIOp) { return Kind::Sub; })
      .Case([](arith::MulIOp) { return Kind::Mul; })
      .Case([](arith::DivSIOp) { return Kind::Div; })
      .Case([](arith::RemSIOp) { return Kind::Rem; })
      .Case([](arith::MinSIOp) { return Kind::Min; })
      .Case([](arith::MaxSIOp) { return Kind::Max; })
      .Default(std::nullopt);
}

static HostExpr combine(Kind kind, HostExpr lhs, int64_t rhs) {
  return {kind, 0, {std::move(lhs), {Kind::Constant, rhs}}};
}

/// The kernel wraps at the width of `type`, but the host at 64 bits. This moves
/// `expr` to the top bits and back, so the launcher sees either overflow.
static HostExpr checkWidth(HostExpr expr, Type type) {
  if (!type.isInteger() || type.getIntOrFloatBitWidth() >= 64)
    return expr;
  int64_t factor = int64_t{1} << (64 - type.getIntOrFloatBitWidth());
  return combine(Kind::Div, combine(Kind::Mul, std::move(expr), factor),
                 factor);
}

static std::optional<HostExpr> convert(Value value, unsigned &terms) {
  if (++terms > maxTerms || isa<TensorType>(value.getType()) ||
      value.getType().isInteger(1))
    return std::nullopt;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return HostExpr{Kind::Constant, constant.getSExtValue()};
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (!isa<func::FuncOp>(argument.getOwner()->getParentOp()))
      return std::nullopt;
    return HostExpr{Kind::Argument, argument.getArgNumber()};
  }

  Operation *op = value.getDefiningOp();
  if (auto programs = dyn_cast<tile::NumProgramsOp>(op))
    return HostExpr{Kind::Grid, programs.getAxis()};
  if (isa<arith::ExtSIOp, tile::HintOp, tile::PtrToIntOp, tile::IntToPtrOp>(op))
    return convert(op->getOperand(0), terms);
  if (isa<arith::TruncIOp>(op)) {
    std::optional<HostExpr> wide = convert(op->getOperand(0), terms);
    if (!wide)
      return std::nullopt;
    return checkWidth(std::move(*wide), value.getType());
  }

  std::optional<Kind> kind = getBinaryKind(op);
  if (!kind)
    return std::nullopt;
  std::optional<HostExpr> lhs = convert(op->getOperand(0), terms);
  std::optional<HostExpr> rhs = convert(op->getOperand(1), terms);
  if (!lhs || !rhs)
    return std::nullopt;
  if (auto pointer = dyn_cast<tile::PointerType>(value.getType())) {
    unsigned bits = tile::getElementBitWidth(pointer.getPointeeType());
    rhs = bits < 8 ? combine(Kind::Div, *rhs, 8 / bits)
                   : combine(Kind::Mul, *rhs, bits / 8);
  }
  HostExpr result{*kind, 0, {std::move(*lhs), std::move(*rhs)}};
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return checkWidth(std::move(result), value.getType());
  return result;
}

std::optional<HostExpr> tilegpu::getHostExpr(Value value) {
  unsigned terms = 0;
  return convert(value, terms);
}
