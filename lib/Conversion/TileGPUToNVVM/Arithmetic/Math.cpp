//===- Math.cpp - Elementary functions ------------------------------------===//
//
// Functions come from libdevice, with subnormals kept, but for a few of f32.
// `exp` and `exp2` are the hardware's approximation. `sin` and `cos` reduce a
// large angle in registers, where libdevice needs local memory and a loop for
// each element. `powf` is more accurate than libdevice's.
//
//===----------------------------------------------------------------------===//

#include "Elementwise.h"
#include "Extern.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numbers>

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using enum LLVM::FCmpPredicate;
using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

static constexpr double infinity = std::numeric_limits<double>::infinity();
static constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

namespace {
/// A float, with operators that emit their instruction.
struct Real {
  Real of(Value other) const { return {e, other}; }
  Real of(double constant) const {
    Type type = value.getType();
    return of(
        LLVM::ConstantOp::create(*e, type, e->getFloatAttr(type, constant)));
  }
  Real of(Real other) const { return other; }

  template <typename Op, typename... Operands>
  Real apply(Operands... operands) const {
    return of(Op::create(*e, value, of(operands).value...).getResult());
  }
  Real call(StringRef intrinsic) const {
    return of(e->intrinsic(intrinsic, value.getType(), value));
  }

  Real operator+(auto rhs) const { return apply<LLVM::FAddOp>(rhs); }
  Real operator-(auto rhs) const { return apply<LLVM::FSubOp>(rhs); }
  Real operator*(auto rhs) const { return apply<LLVM::FMulOp>(rhs); }
  Real operator/(auto rhs) const { return apply<LLVM::FDivOp>(rhs); }
  Real operator-() const { return apply<LLVM::FNegOp>(); }
  Real fma(auto factor, auto term) const {
    return apply<LLVM::FMAOp>(factor, term);
  }
  Real abs() const { return apply<LLVM::FAbsOp>(); }
  Real round() const { return apply<LLVM::RoundEvenOp>(); }
  Real withSignOf(Real other) const { return apply<LLVM::CopySignOp>(other); }

  Value is(LLVM::FCmpPredicate predicate, auto rhs) const {
    return LLVM::FCmpOp::create(*e, predicate, value, of(rhs).value);
  }
  /// `other` where `condition` holds, and this elsewhere.
  Real unless(Value condition, auto other) const {
    return of(e->select(condition, of(other).value, value));
  }

  /// Coefficients start with the constant one.
  Real polynomial(ArrayRef<double> coefficients) const {
    Real sum = of(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = sum.fma(*this, coefficient);
    return sum;
  }

  Real toF32() const {
    return of(LLVM::FPTruncOp::create(*e, e->getF32Type(), value));
  }
  Real toF64() const {
    return of(LLVM::FPExtOp::create(*e, e->getF64Type(), value));
  }
  Value toInteger() const {
    return LLVM::FPToSIOp::create(*e, e->getI32Type(), value);
  }

  Emitter *e;
  Value value;
};
} // namespace

static Real exp2(Real x) { return x.call("llvm.nvvm.ex2.approx"); }

/// Writes a positive `x` as a fraction in [2/3, 4/3) times a power of two.
static std::pair<Real, Real> splitExponent(Real x) {
  Emitter &e = *x.e;
  Value isSubnormal = x.is(olt, 0x1p-126);
  Value bits =
      e.bitcast(x.unless(isSubnormal, x * 0x1p23).value, e.getI32Type());
  Value power =
      e.bitAnd(e.sub(bits, llvm::bit_cast<uint32_t>(2.f / 3)), 0xFF800000);
  Real exponent = x.of(LLVM::SIToFPOp::create(e, e.getF32Type(), power));
  return {x.of(e.bitcast(e.sub(bits, power), e.getF32Type())),
          exponent.fma(0x1p-23, x.of(0.0).unless(isSubnormal, -23.0))};
}

static Real withLogLimits(Real result, Real x) {
  return result.unless(x.is(oeq, infinity), x)
      .unless(x.is(oeq, 0.0), -infinity)
      .unless(x.is(ult, 0.0), notANumber);
}

namespace {
/// An angle as some quarter turns and a rest of at most an eighth.
struct Angle {
  Value quarters;
  Real rest;
};
} // namespace

/// Multiplies by 2/pi in pieces of 28 bits. In f64 each product is exact, so
/// whole turns drop out of it without loss.
static Angle reduceLargeAngle(Real x) {
  Real wide = x.toF64(), sum = wide.of(0.0);
  double scale = 1;
  for (double piece : {0xA2F9836, 0xE4E4415, 0x29FC275, 0x7D1F534, 0xDDC0DB6,
                       0x295993C, 0x439041F}) {
    Real product = wide * (piece * (scale *= 0x1p-28));
    sum = sum + (product * 0.25).round().fma(-4.0, product);
  }
  Real quarters = sum.round();
  return {quarters.toInteger(), ((sum - quarters) * (pi / 2)).toF32()};
}

static Angle reduceAngle(Real x) {
  Emitter &e = *x.e;
  auto branch =
      scf::IfOp::create(e, TypeRange{e.getI32Type(), e.getF32Type()},
                        x.abs().is(olt, 0x1p15), /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(branch.thenBlock());
  Real quarters = (x * (2 / pi)).round(), rest = x;
  for (double piece : {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50})
    rest = quarters.fma(-piece, rest);
  scf::YieldOp::create(e, ValueRange{quarters.toInteger(), rest.value});

  e.setInsertionPointToStart(branch.elseBlock());
  Angle large = reduceLargeAngle(x);
  scf::YieldOp::create(e, ValueRange{large.quarters, large.rest.value});
  return {branch.getResult(0), x.of(branch.getResult(1))};
}

/// The sine of `angle` plus `shift` quarter turns.
static Real sine(Angle angle, int shift) {
  Real x = angle.rest, square = x * x;
  Emitter &e = *x.e;
  Real odd = (square *
              square.polynomial({-0.166666538, 0.00833212864, -0.000195104469}))
                 .fma(x, x);
  Real even =
      square.polynomial({1, -0.5, 0.0416666195, -0.00138866727, 2.4381754e-05});
  Value quarters = e.add(angle.quarters, shift);
  Real result = odd.unless(e.ne(e.bitAnd(quarters, 1), 0), even);
  return result.unless(e.ne(e.bitAnd(quarters, 2), 0), -result);
}

static Real sin(Real x) { return sine(reduceAngle(x), 0); }
static Real cos(Real x) { return sine(reduceAngle(x), 1); }

/// The exponent magnifies any error in the logarithm, so that is taken in f64.
static Value power(Emitter &e, Operation *, ValueRange operands) {
  Real x = {&e, operands[0]}, y = {&e, operands[1]};
  auto [fraction, exponent] = splitExponent(x.abs());
  Real ratio = (fraction.toF64() - 1.0) / (fraction.toF64() + 1.0);
  Real series =
      (ratio * ratio)
          .polynomial({1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13});
  Real logarithm = (ratio * series).fma(2 * log2e, exponent.toF64());
  Real product = withLogLimits(logarithm, x.abs().toF64()) * y.toF64();
  Real head = product.toF32();
  Real tail =
      (product - head.toF64()).toF32().unless(head.abs().is(ugt, 256.0), 0.0);
  Real result = exp2(head) * tail.fma(ln2, 1.0);

  Value isOdd = (y * 0.5).round().fma(-2.0, y).abs().is(oeq, 1.0);
  Value hasNoRoot = e.both(y.round().is(one, y),
                           e.both(x.is(olt, 0.0), x.is(one, -infinity)));
  Value isOne = e.bitOr(e.bitOr(y.is(oeq, 0.0), x.is(oeq, 1.0)),
                        e.both(x.is(oeq, -1.0), y.abs().is(oeq, infinity)));
  return result.unless(isOdd, result.withSignOf(x))
      .unless(hasNoRoot, notANumber)
      .unless(isOne, 1.0)
      .value;
}

static Value squareRoot(Emitter &e, Operation *op, ValueRange operands) {
  Real x = {&e, operands[0]};
  if (x.value.getType().isF32() && allows(op, arith::FastMathFlags::afn))
    return x.call("llvm.nvvm.sqrt.approx.f").value;
  return x.apply<LLVM::SqrtOp>().value;
}

static Real rsqrt(Real x) {
  return x.call(x.value.getType().isF32() ? "llvm.nvvm.rsqrt.approx.f"
                                          : "llvm.nvvm.rsqrt.approx.d");
}

static Value clamp(Emitter &e, Operation *, ValueRange operands) {
  return LLVM::MaximumOp::create(
      e, LLVM::MinimumOp::create(e, operands[0], operands[2]), operands[1]);
}

static Value absoluteInteger(Emitter &e, Operation *, ValueRange operands) {
  return LLVM::AbsOp::create(e, operands[0].getType(), operands[0],
                             /*is_int_min_poison=*/false);
}

template <typename Op>
static Value countZeros(Emitter &e, Operation *, ValueRange operands) {
  return Op::create(e, operands[0].getType(), operands[0],
                    /*is_zero_poison=*/false);
}

template <LLVM::FCmpPredicate Predicate>
static Value compareWithInfinity(Emitter &e, Operation *, ValueRange operands) {
  return Real{&e, operands[0]}.abs().is(Predicate, infinity);
}

template <typename Op>
static void add(Patterns &patterns, ScalarFunction function) {
  addElementwise(patterns, Op::getOperationName(), Packing::Widened,
                 std::move(function));
}

/// Adds the function that libdevice calls `name`. Below f64, `own` takes its
/// place if there is one.
template <typename Op>
static void addFunction(Patterns &patterns, StringRef name,
                        const ScalarFunction &own = nullptr) {
  add<Op>(patterns, [=](Emitter &e, Operation *op, ValueRange operands) {
    Type type = operands[0].getType();
    if (own && type.isF32())
      return own(e, op, operands);
    std::string symbol = ("__nv_" + name + (type.isF32() ? "f" : "")).str();
    return callExternal(e, op, {symbol}, type, operands);
  });
}

template <Real (*Function)(Real)>
static Value unary(Emitter &e, Operation *, ValueRange operands) {
  return Function({&e, operands[0]}).value;
}

/// With `afn`, a subnormal result is zero.
static Value exponential(Emitter &e, Operation *op, ValueRange operands) {
  Real x = {&e, operands[0]};
  if (isa<math::ExpOp>(op))
    x = x * log2e;
  return allows(op, arith::FastMathFlags::afn)
             ? x.call("llvm.nvvm.ex2.approx.ftz").value
             : exp2(x).value;
}

void lowering::populateMathPatterns(Patterns &patterns) {
  using namespace math;
  addDirect<AbsFOp, LLVM::FAbsOp>(patterns, Packing::Pairs);
  addDirect<FmaOp, LLVM::FMAOp>(patterns, Packing::Pairs);
  addDirect<CopySignOp, LLVM::CopySignOp>(patterns, Packing::Widened);
  addDirect<CeilOp, LLVM::FCeilOp>(patterns, Packing::Widened);
  addDirect<FloorOp, LLVM::FFloorOp>(patterns, Packing::Widened);
  addDirect<TruncOp, LLVM::FTruncOp>(patterns, Packing::Widened);
  addDirect<RoundOp, LLVM::RoundOp>(patterns, Packing::Widened);
  addDirect<RoundEvenOp, LLVM::RoundEvenOp>(patterns, Packing::Widened);
  addDirect<CtPopOp, LLVM::CtPopOp>(patterns);
  add<AbsIOp>(patterns, absoluteInteger);
  add<CountLeadingZerosOp>(patterns, countZeros<LLVM::CountLeadingZerosOp>);
  add<CountTrailingZerosOp>(patterns, countZeros<LLVM::CountTrailingZerosOp>);
  add<ClampFOp>(patterns, clamp);
  add<IsNaNOp>(patterns, compareWithInfinity<uno>);
  add<IsInfOp>(patterns, compareWithInfinity<oeq>);
  add<IsFiniteOp>(patterns, compareWithInfinity<olt>);
  add<SqrtOp>(patterns, squareRoot);
  add<RsqrtOp>(patterns, unary<rsqrt>);
  addFunction<ExpOp>(patterns, "exp", exponential);
  addFunction<Exp2Op>(patterns, "exp2", exponential);
  addFunction<SinOp>(patterns, "sin", unary<sin>);
  addFunction<CosOp>(patterns, "cos", unary<cos>);
  addFunction<PowFOp>(patterns, "pow", power);
  addFunction<LogOp>(patterns, "log");
  addFunction<Log2Op>(patterns, "log2");
  addFunction<TanhOp>(patterns, "tanh");
  addFunction<ErfOp>(patterns, "erf");
  addFunction<ExpM1Op>(patterns, "expm1");
  addFunction<Log10Op>(patterns, "log10");
  addFunction<Log1pOp>(patterns, "log1p");
  addFunction<TanOp>(patterns, "tan");
}
