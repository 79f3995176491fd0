//===- Elementwise.cpp - Arithmetic on numbers and pointers ---------------===//

#include "Elementwise.h"

#include "Casts.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using Predicate = LLVM::ICmpPredicate;

static bool isFloatOf(Type type, unsigned leastBits, unsigned mostBits) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  return element && element.getWidth() >= leastBits &&
         element.getWidth() <= mostBits;
}

/// Applies `function` to the values at each position of `columns`. A column of
/// one value stands for that value everywhere.
static SmallVector<Value> mapValues(ArrayRef<SmallVector<Value>> columns,
                                    function_ref<Value(ValueRange)> function) {
  size_t size = 0;
  for (ArrayRef<Value> column : columns)
    size = std::max(size, column.size());
  SmallVector<Value> rows;
  for (size_t index : llvm::seq(size))
    for (ArrayRef<Value> column : columns)
      rows.push_back(column[index % column.size()]);

  SmallVector<Value> results;
  llvm::SmallDenseMap<ArrayRef<Value>, Value> known;
  for (size_t index : llvm::seq(size)) {
    auto row = ArrayRef(rows).slice(index * columns.size(), columns.size());
    Value &result = known[row];
    if (!result)
      result = function(row);
    results.push_back(result);
  }
  return results;
}

static Lowered mapWords(Emitter &e, Operation *op,
                        ArrayRef<ValueRange> operands, Type wordType,
                        const ScalarFunction &function) {
  SmallVector<SmallVector<Value>> columns(operands);
  return mapValues(columns, [&](ValueRange words) {
    auto arguments = llvm::map_to_vector(
        words, [&](Value word) { return e.bitcast(word, wordType); });
    return e.bitcast(function(e, op, arguments), e.getI32Type());
  });
}

static Lowered mapElements(Emitter &e, Operation *op,
                           ArrayRef<ValueRange> operands, bool widens,
                           const ScalarFunction &function) {
  SmallVector<SmallVector<Value>> columns;
  for (auto [type, values] : llvm::zip(op->getOperandTypes(), operands)) {
    Fragment operand(type, values);
    if (widens && isFloatOf(type, 16, 16))
      operand = convertFloats(e, operand, e.getF32Type());
    columns.push_back(operand.getElements(e));
  }
  SmallVector<Value> results =
      mapValues(columns, [&](ValueRange row) { return function(e, op, row); });
  Type type = op->getResult(0).getType();
  if (widens && isFloatOf(type, 16, 16))
    return convertFloats(e, Fragment::fromElements(e.getF32Type(), results),
                         type)
        .lower(e, type);
  return Fragment::fromElements(type, results).lower(e, type);
}

/// The lowering pairs elements up by their registers.
static LogicalResult checkOperands(Operation *op) {
  const LinearLayout *layout = tilegpu::getLayout(op->getResult(0).getType());
  for (Type type : op->getOperandTypes())
    if (isa<TensorType>(type) && *tilegpu::getLayout(type) != *layout)
      return op->emitOpError("needs one layout for its operands and result");
  return success();
}

Lowered lowering::lowerElementwise(Emitter &e, Operation *op,
                                   ArrayRef<ValueRange> operands,
                                   Packing packing,
                                   const ScalarFunction &function) {
  Type type = op->getResult(0).getType();
  if (failed(checkOperands(op)))
    return failure();
  if (isFloatOf(type, 0, 8) || isFloatOf(op->getOperand(0).getType(), 0, 8))
    return op->emitError("floats of 8 bits or less can only be moved, selected "
                         "and converted to other floats");
  if (isa<TensorType>(type) && operands[0][0].getType().isInteger(32)) {
    if (packing == Packing::Words)
      return mapWords(e, op, operands, e.getI32Type(), function);
    if (packing == Packing::Pairs && isFloatOf(type, 16, 16))
      return mapWords(e, op, operands,
                      VectorType::get(2, getElementTypeOrSelf(type)), function);
  }
  return mapElements(e, op, operands, packing == Packing::Widened, function);
}

void lowering::addElementwise(Patterns &patterns, StringRef opName,
                              Packing packing, ScalarFunction function) {
  patterns.add(opName,
               [=](Emitter &e, Operation *op, ArrayRef<ValueRange> operands) {
                 return lowerElementwise(e, op, operands, packing, function);
               });
}

bool lowering::allows(Operation *op, arith::FastMathFlags flags) {
  auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
  auto attr = fast ? fast.getFastMathFlagsAttr() : nullptr;
  return attr && bitEnumContainsAny(attr.getValue(), flags);
}

Value lowering::createLike(Emitter &e, StringRef name, Operation *source,
                           ValueRange operands) {
  OperationState state(e.getLoc(), name, operands, operands[0].getType());
  if (allows(source, arith::FastMathFlags::contract))
    state.addAttribute("fastmathFlags", e.getAttr<LLVM::FastmathFlagsAttr>(
                                            LLVM::FastmathFlags::contract));
  return e.OpBuilder::create(state)->getResult(0);
}

static Lowered lowerConstant(Emitter &e, arith::ConstantOp op,
                             Operands<arith::ConstantOp>) {
  Attribute attr = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(attr))
    attr = splat.getSplatValue<Attribute>();
  if (!isa<IntegerAttr, FloatAttr>(attr))
    return op.emitError("a constant tile must be the same everywhere");
  auto number = dyn_cast<FloatAttr>(attr);
  APInt bits = number ? number.getValue().bitcastToAPInt()
                      : cast<IntegerAttr>(attr).getValue();

  SmallVector<Type> types = getLoweredTypes(op.getType());
  Type type = types.front();
  Value value =
      isa<FloatType>(type)
          ? LLVM::ConstantOp::create(e, type, attr)
          : e.constant(type, isa<TensorType>(op.getType())
                                 ? APInt::getSplat(64, bits).getSExtValue()
                                 : static_cast<int64_t>(bits.getZExtValue()));
  return SmallVector<Value>(types.size(), value);
}

/// One permutation takes both halves of a word, and selects on one condition
/// share its selector.
static SmallVector<Value> selectHalves(Emitter &e,
                                       Operands<arith::SelectOp> operands) {
  ValueRange conditions = operands.getCondition();
  SmallVector<Value> words;
  for (auto [index, yes, no] :
       llvm::enumerate(operands.getTrueValue(), operands.getFalseValue())) {
    Value low = e.select(conditions[2 * index], e.i32(0x10), e.i32(0x54));
    Value high =
        e.select(conditions[(2 * index) + 1], e.i32(0x3200), e.i32(0x7600));
    words.push_back(e.permute(yes, no, e.bitOr(low, high)));
  }
  return words;
}

static Lowered lowerSelect(Emitter &e, arith::SelectOp op,
                           Operands<arith::SelectOp> operands) {
  auto select = [](Emitter &e, Operation *, ValueRange row) {
    return e.select(row[0], row[1], row[2]);
  };
  // Whole words are chosen if their elements share the condition.
  ValueRange conditions = operands.getCondition();
  size_t step =
      llvm::divideCeil(conditions.size(), operands.getTrueValue().size());
  SmallVector<Value> byWord;
  for (auto [index, condition] : llvm::enumerate(conditions)) {
    if (index % step == 0)
      byWord.push_back(condition);
    else if (condition == byWord.back())
      continue;
    else if (step == 2 && tile::getElementBitWidth(op.getType()) == 16)
      return selectHalves(e, operands);
    else
      return mapElements(e, op, operands.getOperands(), /*widens=*/false,
                         select);
  }
  return mapValues({byWord, operands.getTrueValue(), operands.getFalseValue()},
                   [&](ValueRange row) { return select(e, op, row); });
}

static Lowered lowerBitcast(Emitter &e, arith::BitcastOp op,
                            Operands<arith::BitcastOp> operands) {
  Type type = getLoweredTypes(op.getType()).front();
  return mapValues({operands.getIn()},
                   [&](ValueRange row) { return e.bitcast(row[0], type); });
}

static Lowered lowerHint(Emitter &, tile::HintOp,
                         Operands<tile::HintOp> operands) {
  return SmallVector<Value>(operands.getSrc());
}

/// Lowers an op that gives the low half of a product, and the high half.
template <typename Op, typename Extend>
static Lowered lowerWideProduct(Emitter &e, Op op, Operands<Op> operands) {
  unsigned bits = tile::getElementBitWidth(op.getLhs().getType());
  Lowered lowered;
  for (unsigned shift : {0u, bits}) {
    auto half = [&](Emitter &e, Operation *, ValueRange row) {
      Type wide = e.getIntegerType(2 * bits);
      Value lhs = Extend::create(e, wide, row[0]);
      Value rhs = Extend::create(e, wide, row[1]);
      return e.resize(e.lshr(e.mul(lhs, rhs), shift), bits);
    };
    lowered.results.append(
        mapElements(e, op, operands.getOperands(), /*widens=*/false, half)
            .results);
  }
  return lowered;
}

static Lowered lowerSumWithCarry(Emitter &e, arith::AddUIExtendedOp op,
                                 Operands<arith::AddUIExtendedOp> operands) {
  Type type = op.getSum().getType();
  SmallVector<Value> lhs = Fragment(type, operands.getLhs()).getElements(e);
  SmallVector<Value> sums =
      mapValues({lhs, Fragment(type, operands.getRhs()).getElements(e)},
                [&](ValueRange row) { return e.add(row[0], row[1]); });
  Lowered lowered = Fragment::fromElements(type, sums).lower(e, type);
  lowered.results.push_back(mapValues({sums, lhs}, [&](ValueRange row) {
    return e.compare(Predicate::ult, row[0], row[1]);
  }));
  return lowered;
}

/// Moves a truncated quotient down or up, if it is inexact and on that side.
static Value divideRounding(Emitter &e, Operation *op, ValueRange row) {
  bool isSigned = !isa<arith::CeilDivUIOp>(op);
  bool roundsUp = !isa<arith::FloorDivSIOp>(op);
  Value quotient = isSigned ? Value(LLVM::SDivOp::create(e, row[0], row[1]))
                            : LLVM::UDivOp::create(e, row[0], row[1]);
  Value moves = e.ne(e.mul(quotient, row[1]), row[0]);
  if (isSigned)
    moves = e.both(moves, e.compare(roundsUp ? Predicate::sge : Predicate::slt,
                                    e.bitXor(row[0], row[1]), 0));
  return e.select(moves, e.add(quotient, roundsUp ? 1 : -1), quotient);
}

static Value compareFloats(Emitter &e, Operation *op, ValueRange row) {
  auto predicate = cast<arith::CmpFOp>(op).getPredicate();
  return LLVM::FCmpOp::create(e, static_cast<LLVM::FCmpPredicate>(predicate),
                              row[0], row[1]);
}

static Value advancePointer(Emitter &e, Operation *op, ValueRange row) {
  auto type = cast<tile::PointerType>(getElementTypeOrSelf(op->getResult(0)));
  return LLVM::GEPOp::create(e, row[0].getType(),
                             getScalarType(type.getPointeeType()), row[0],
                             ValueRange(row[1]));
}

/// An integer that f32 cannot hold becomes its odd neighbour, after which
/// rounding again is as good as rounding once.
static Value convertToOdd(Emitter &e, Value integer, bool isSigned) {
  Type type = integer.getType();
  std::string name =
      (isSigned ? "s" : "u") + std::to_string(type.getIntOrFloatBitWidth());
  Value low = e.ptx("cvt.rz.f32." + name + " $0, $1;", e.getF32Type(), integer,
                    /*hasEffects=*/false)[0];
  Value back = e.ptx("cvt.rzi." + name + ".f32 $0, $1;", type, low,
                     /*hasEffects=*/false)[0];
  return e.bitcast(e.bitOr(e.bitcast(low, e.getI32Type()),
                           e.resize(e.ne(back, integer), 32)),
                   e.getF32Type());
}

/// FP8 and FP4 go through f32, which is exact until they saturate. So does
/// bf16, since not every GPU converts integers to it.
template <typename Op, typename Convert>
static Lowered lowerToFloat(Emitter &e, Op op, Operands<Op> operands) {
  Type type = getElementTypeOrSelf(op.getType());
  bool roundsTwice =
      type.isBF16() && tile::getElementBitWidth(op.getIn().getType()) >= 32;
  if (type.getIntOrFloatBitWidth() <= 8 || roundsTwice)
    type = e.getF32Type();
  if (failed(checkOperands(op)))
    return failure();
  SmallVector<Value> floats = mapValues(
      {Fragment(op.getIn().getType(), operands.getIn()).getElements(e)},
      [&](ValueRange row) -> Value {
        if (roundsTwice)
          return convertToOdd(e, row[0], std::is_same_v<Op, arith::SIToFPOp>);
        return Convert::create(e, type, row[0]);
      });
  return convertFloats(e, Fragment::fromElements(type, floats), op.getType())
      .lower(e, op.getType());
}

template <typename Source, typename Target>
static void addCast(Patterns &patterns) {
  addElementwise(patterns, Source::getOperationName(), Packing::Single,
                 [](Emitter &e, Operation *op, ValueRange row) -> Value {
                   return Target::create(
                       e, getScalarType(op->getResult(0).getType()), row[0]);
                 });
}

void lowering::populateElementwisePatterns(Patterns &patterns) {
  using namespace arith;
  using enum Packing;
  patterns.add(lowerConstant, lowerSelect, lowerBitcast, lowerHint,
               lowerSumWithCarry, lowerToFloat<SIToFPOp, LLVM::SIToFPOp>,
               lowerToFloat<UIToFPOp, LLVM::UIToFPOp>,
               lowerWideProduct<MulSIExtendedOp, LLVM::SExtOp>,
               lowerWideProduct<MulUIExtendedOp, LLVM::ZExtOp>);

  addDirect<AddIOp, LLVM::AddOp>(patterns);
  addDirect<SubIOp, LLVM::SubOp>(patterns);
  addDirect<MulIOp, LLVM::MulOp>(patterns);
  addDirect<DivSIOp, LLVM::SDivOp>(patterns);
  addDirect<DivUIOp, LLVM::UDivOp>(patterns);
  addDirect<RemSIOp, LLVM::SRemOp>(patterns);
  addDirect<RemUIOp, LLVM::URemOp>(patterns);
  addDirect<MinSIOp, LLVM::SMinOp>(patterns);
  addDirect<MinUIOp, LLVM::UMinOp>(patterns);
  addDirect<MaxSIOp, LLVM::SMaxOp>(patterns);
  addDirect<MaxUIOp, LLVM::UMaxOp>(patterns);
  addDirect<ShLIOp, LLVM::ShlOp>(patterns);
  addDirect<ShRSIOp, LLVM::AShrOp>(patterns);
  addDirect<ShRUIOp, LLVM::LShrOp>(patterns);
  addDirect<AndIOp, LLVM::AndOp>(patterns, Words);
  addDirect<OrIOp, LLVM::OrOp>(patterns, Words);
  addDirect<XOrIOp, LLVM::XOrOp>(patterns, Words);
  for (StringRef name :
       {FloorDivSIOp::getOperationName(), CeilDivSIOp::getOperationName(),
        CeilDivUIOp::getOperationName()})
    addElementwise(patterns, name, Single, divideRounding);

  addDirect<AddFOp, LLVM::FAddOp>(patterns, Pairs);
  addDirect<SubFOp, LLVM::FSubOp>(patterns, Pairs);
  addDirect<MulFOp, LLVM::FMulOp>(patterns, Pairs);
  addDirect<NegFOp, LLVM::FNegOp>(patterns, Pairs);
  addDirect<MinNumFOp, LLVM::MinNumOp>(patterns, Pairs);
  addDirect<MaxNumFOp, LLVM::MaxNumOp>(patterns, Pairs);
  addDirect<MinimumFOp, LLVM::MinimumOp>(patterns, Pairs);
  addDirect<MaximumFOp, LLVM::MaximumOp>(patterns, Pairs);
  addDirect<RemFOp, LLVM::FRemOp>(patterns, Widened);
  addElementwise(patterns, CmpFOp::getOperationName(), Single, compareFloats);

  addCast<ExtSIOp, LLVM::SExtOp>(patterns);
  addCast<ExtUIOp, LLVM::ZExtOp>(patterns);
  addCast<TruncIOp, LLVM::TruncOp>(patterns);
  addCast<FPToSIOp, LLVM::FPToSIOp>(patterns);
  addCast<FPToUIOp, LLVM::FPToUIOp>(patterns);
  addCast<tile::PtrToIntOp, LLVM::PtrToIntOp>(patterns);
  addCast<tile::IntToPtrOp, LLVM::IntToPtrOp>(patterns);
  addElementwise(patterns, tile::AddPtrOp::getOperationName(), Single,
                 advancePointer);
}
