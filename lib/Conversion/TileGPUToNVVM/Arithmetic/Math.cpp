//===- Math.cpp - Elementary functions ------------------------------------===//
//
// No vendor library is linked. `exp` and `exp2` are the hardware's
// approximation. The others reduce their argument and apply a minimax
// polynomial, which keeps them within a few units in the last place of f32.
//
//===----------------------------------------------------------------------===//

#include "Elementwise.h"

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

static Real exp(Real x) { return exp2(x * log2e); }

static Real expm1(Real x) {
  Real tail = x.polynomial({0.50000006, 0.166666687, 0.0416653156, 0.008333073,
                            0.0013997457, 0.000199928967});
  return (exp(x) - 1.0).unless(x.abs().is(olt, 0.5), (x * x).fma(tail, x));
}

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

/// The logarithm to the base whose logarithm of two is `ofTwo`.
static Real logarithm(Real x, double ofTwo) {
  auto [fraction, exponent] = splitExponent(x);
  Real f = fraction - 1.0;
  Real tail =
      f.polynomial({-0.5, 0.333332092, -0.249997169, 0.20010747, -0.16682303,
                    0.140011594, -0.121671855, 0.140047625, -0.129488334});
  return withLogLimits(
      exponent.fma(ofTwo, (f * tail).fma(f, f) * (ofTwo / ln2)), x);
}

static Real log(Real x) { return logarithm(x, ln2); }
static Real log2(Real x) { return logarithm(x, 1); }
static Real log10(Real x) { return logarithm(x, ln2 / std::numbers::ln10); }

/// The quotient makes up for what rounding the sum lost.
static Real log1p(Real x) {
  Real sum = x + 1.0;
  return (log(sum) * (x / (sum - 1.0)))
      .unless(x.e->bitOr(sum.is(oeq, 1.0), x.is(oeq, infinity)), x);
}

static Real tanh(Real x) {
  Real square = x * x;
  Real tail = square.polynomial(
      {-0.333332986, 0.133319587, -0.0537866801, 0.0208053775, -0.00590586057});
  Real reciprocal =
      (exp2(x.abs() * (2 * log2e)) + 1.0).call("llvm.nvvm.rcp.approx.ftz.f");
  return reciprocal.fma(-2.0, 1.0)
      .unless(x.abs().is(olt, 0.6), (square * tail).fma(x, x))
      .withSignOf(x);
}

static Real erf(Real x) {
  Real near =
      (x * x).polynomial({0.128379166, -0.37612626, 0.112836003, -0.0268544443,
                          0.00518953521, -0.000802084105, 7.8891193e-05});
  Real logOfRest = x.abs().apply<LLVM::MinNumOp>(4.0).polynomial(
      {-0.000822886592, -1.62466562, -0.923010528, -0.146635741, 0.0304603074,
       -0.003982706, 0.000240469861});
  return (-exp2(logOfRest) + 1.0)
      .withSignOf(x)
      .unless(x.abs().is(ult, 1.0), near.fma(x, x));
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

static Real tan(Real x) {
  Angle angle = reduceAngle(x);
  return sine(angle, 0) / sine(angle, 1);
}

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

/// Adds a function whose approximation is too coarse for f64.
template <typename Op>
static void addApproximate(Patterns &patterns, const ScalarFunction &function) {
  patterns.add(
      Op::getOperationName(),
      [=](Emitter &e, Operation *op, ArrayRef<ValueRange> operands) -> Lowered {
        if (tile::getElementBitWidth(op->getResult(0).getType()) == 64)
          return op->emitError()
                 << op->getName().stripDialect()
                 << " takes floats of up to 32 bits, not float64";
        return lowerElementwise(e, op, operands, Packing::Widened, function);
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
  addApproximate<PowFOp>(patterns, power);
  add<RsqrtOp>(patterns, unary<rsqrt>);
  addApproximate<ExpOp>(patterns, exponential);
  addApproximate<Exp2Op>(patterns, exponential);
  addApproximate<ExpM1Op>(patterns, unary<expm1>);
  addApproximate<LogOp>(patterns, unary<log>);
  addApproximate<Log2Op>(patterns, unary<log2>);
  addApproximate<Log10Op>(patterns, unary<log10>);
  addApproximate<Log1pOp>(patterns, unary<log1p>);
  addApproximate<SinOp>(patterns, unary<sin>);
  addApproximate<CosOp>(patterns, unary<cos>);
  addApproximate<TanOp>(patterns, unary<tan>);
  addApproximate<TanhOp>(patterns, unary<tanh>);
  addApproximate<ErfOp>(patterns, unary<erf>);
}
