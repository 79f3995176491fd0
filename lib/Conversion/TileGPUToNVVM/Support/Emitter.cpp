//===- Emitter.cpp - Write the code of one thread -------------------------===//

#include "Emitter.h"

#include "quartile/Layout/NamedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static constexpr unsigned laneBits = 5;

Emitter::Emitter(OpBuilder &builder, Operation *op, const Target &target)
    : ImplicitLocOpBuilder(op->getLoc(), builder), target(target),
      role(tilegpu::getRole(op)), cluster(tilegpu::getCluster(op)) {}

Value Emitter::constant(Type type, int64_t value) {
  APInt bits = APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return LLVM::ConstantOp::create(*this, type, getIntegerAttr(type, bits));
}

Value Emitter::f32(float value) {
  return LLVM::ConstantOp::create(*this, getF32Type(), getF32FloatAttr(value));
}

Value Emitter::materialize(Int operand, Value like) {
  return operand.value ? operand.value
                       : constant(like.getType(), operand.constant);
}

static bool isConstant(Int operand, int64_t expected) {
  if (!operand.value)
    return operand.constant == expected;
  auto op = operand.value.getDefiningOp<LLVM::ConstantOp>();
  auto attr = op ? dyn_cast<IntegerAttr>(op.getValue()) : nullptr;
  return attr && attr.getValue().getSExtValue() == expected;
}

template <typename Op>
Value Emitter::binary(Value lhs, Int rhs, int64_t identity) {
  if (isConstant(rhs, identity))
    return lhs;
  if (Op::template hasTrait<OpTrait::IsCommutative>() &&
      isConstant(lhs, identity))
    return materialize(rhs, lhs);
  return Op::create(*this, lhs, materialize(rhs, lhs));
}

Value Emitter::add(Value lhs, Int rhs) {
  return binary<LLVM::AddOp>(lhs, rhs, 0);
}
Value Emitter::sub(Value lhs, Int rhs) {
  return binary<LLVM::SubOp>(lhs, rhs, 0);
}
Value Emitter::mul(Value lhs, Int rhs) {
  return binary<LLVM::MulOp>(lhs, rhs, 1);
}
Value Emitter::bitAnd(Value lhs, Int rhs) {
  return binary<LLVM::AndOp>(lhs, rhs, -1);
}
Value Emitter::bitOr(Value lhs, Int rhs) {
  return binary<LLVM::OrOp>(lhs, rhs, 0);
}
Value Emitter::bitXor(Value lhs, Int rhs) {
  return binary<LLVM::XOrOp>(lhs, rhs, 0);
}
Value Emitter::shl(Value lhs, Int rhs) {
  return binary<LLVM::ShlOp>(lhs, rhs, 0);
}
Value Emitter::lshr(Value lhs, Int rhs) {
  return binary<LLVM::LShrOp>(lhs, rhs, 0);
}

Value Emitter::compare(LLVM::ICmpPredicate predicate, Value lhs, Int rhs) {
  return LLVM::ICmpOp::create(*this, predicate, lhs, materialize(rhs, lhs));
}

Value Emitter::eq(Value lhs, Int rhs) {
  return compare(LLVM::ICmpPredicate::eq, lhs, rhs);
}

Value Emitter::ne(Value lhs, Int rhs) {
  return compare(LLVM::ICmpPredicate::ne, lhs, rhs);
}

Value Emitter::both(Value lhs, Value rhs) {
  if (lhs && rhs)
    return bitAnd(lhs, rhs);
  return lhs ? lhs : rhs;
}

Value Emitter::select(Value condition, Value yes, Value no) {
  return yes == no ? yes : LLVM::SelectOp::create(*this, condition, yes, no);
}

Value Emitter::bitcast(Value value, Type type) {
  if (auto earlier = value.getDefiningOp<LLVM::BitcastOp>())
    value = earlier.getArg();
  return value.getType() == type ? value
                                 : LLVM::BitcastOp::create(*this, type, value);
}

Value Emitter::resize(Value value, unsigned bits) {
  unsigned current = value.getType().getIntOrFloatBitWidth();
  if (bits < current)
    return LLVM::TruncOp::create(*this, getIntegerType(bits), value);
  if (bits > current)
    return LLVM::ZExtOp::create(*this, getIntegerType(bits), value);
  return value;
}

Value Emitter::vector(ValueRange elements, size_t size) {
  auto length = static_cast<int64_t>(std::max(size, elements.size()));
  Value result = LLVM::UndefOp::create(
      *this, VectorType::get(length, elements[0].getType()));
  for (auto [index, element] : llvm::enumerate(elements))
    result = LLVM::InsertElementOp::create(*this, result, element,
                                           i32(static_cast<int64_t>(index)));
  return result;
}

Value Emitter::permute(Value low, Value high, Int selector) {
  return NVVM::PermuteOp::create(*this, getI32Type(), low, high,
                                 materialize(selector, low),
                                 NVVM::PermuteMode::DEFAULT);
}

Value Emitter::getThreadId() {
  auto range =
      LLVM::ConstantRangeAttr::get(getContext(), 32, 0, target.threadsPerCta);
  Value thread = NVVM::ThreadIdXOp::create(*this, getI32Type(), range);
  return sub(thread, role ? role.getFirstWarp() * warpSize : 0);
}

Value Emitter::getWarpId() { return lshr(getThreadId(), laneBits); }

Value Emitter::getLaneId() { return bitAnd(getThreadId(), warpSize - 1); }

Value Emitter::applyLinear(Value index, ArrayRef<uint32_t> bases) {
  // Bits that move by the same distance share one mask and one shift.
  std::map<int, uint32_t> masks;
  for (auto [from, basis] : llvm::enumerate(bases))
    for (uint32_t left = basis; left; left &= left - 1)
      masks[llvm::countr_zero(left) - static_cast<int>(from)] |= 1u << from;
  Value result = i32(0);
  for (auto [distance, mask] : masks) {
    Value bits = bitAnd(index, mask);
    result = bitXor(result,
                    distance > 0 ? shl(bits, distance) : lshr(bits, -distance));
  }
  return result;
}

Value Emitter::applyToThread(const LinearLayout &layout,
                             function_ref<uint32_t(uint32_t)> map) {
  SmallVector<uint32_t> bases;
  for (Dim dim : {Dim::Lane, Dim::Warp})
    for (uint32_t basis : layout.getBases(dim))
      bases.push_back(map(basis));
  return applyLinear(getThreadId(), bases);
}

Value Emitter::isFirstHolder(const LinearLayout &layout) {
  uint32_t copies =
      layout.getCopyMask(Dim::Lane) | layout.getCopyMask(Dim::Warp) << laneBits;
  return copies ? eq(bitAnd(getThreadId(), copies), 0) : Value();
}

void Emitter::barrier() {
  // `nvvm.barrier` cannot be parsed back when a location follows it.
  if (!role)
    NVVM::Barrier0Op::create(*this);
  else if (role.getWarps() == 1)
    NVVM::SyncWarpOp::create(*this, i32(-1));
  else
    barrier(role.getBarrierId(), role.getWarps() * warpSize);
}

void Emitter::barrier(unsigned number, unsigned threads) {
  LLVM::CallIntrinsicOp::create(
      *this, getStringAttr("llvm.nvvm.barrier.cta.sync.aligned.count"),
      {i32(number), i32(threads)});
}

Value Emitter::shuffle(NVVM::ShflKind kind, Value word, Int lane) {
  return NVVM::ShflOp::create(*this, word.getType(), i32(-1), word,
                              lane.value ? lane.value : i32(lane.constant),
                              i32(warpSize - 1), kind, UnitAttr());
}

void Emitter::when(Value condition, function_ref<void()> body) {
  if (!condition)
    return body();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}

void Emitter::trap(StringRef reason) {
  std::string text = "trap; // ";
  // `ptxas` takes only ASCII, so other bytes are escaped as in a file name.
  for (uint8_t byte : reason.bytes()) {
    if (llvm::isPrint(byte) && byte != '\\')
      text.append(byte == '$' ? 2 : 1, static_cast<char>(byte));
    else
      text += {'\\', static_cast<char>('0' + (byte >> 6)),
               static_cast<char>('0' + ((byte >> 3) & 7)),
               static_cast<char>('0' + (byte & 7))};
  }
  ptx(text, {}, {}, /*hasEffects=*/true);
}

Value Emitter::getSharedAddress(uint32_t offset) {
  Value base = LLVM::AddressOfOp::create(
      *this, getType<LLVM::LLVMPointerType>(sharedSpace), sharedMemoryName);
  return add(LLVM::PtrToIntOp::create(*this, getI32Type(), base), offset);
}

Value Emitter::toSharedPointer(Value address) {
  return LLVM::IntToPtrOp::create(
      *this, getType<LLVM::LLVMPointerType>(sharedSpace), address);
}

Value Emitter::toClusterPointer(Value address) {
  return LLVM::IntToPtrOp::create(
      *this, getType<LLVM::LLVMPointerType>(clusterSpace), address);
}

Value Emitter::intrinsic(StringRef name, Type result, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(*this, result, getStringAttr(name),
                                       operands)
      .getResults();
}

static StringRef getConstraint(Type type) {
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(type))
    return pointer.getAddressSpace() <= globalSpace ? "l" : "r";
  if (type.isF32() || type.isF64())
    return type.isF32() ? "f" : "d";
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return "b";
  case 16:
    return "h";
  case 64:
    return "l";
  default:
    return "r";
  }
}

SmallVector<Value> Emitter::ptx(const Twine &text, TypeRange results,
                                ValueRange operands, bool hasEffects,
                                unsigned numTied) {
  SmallVector<std::string> constraints;
  for (Type type : results)
    constraints.push_back(("=" + getConstraint(type)).str());
  for (Type type : operands.drop_back(numTied).getTypes())
    constraints.push_back(getConstraint(type).str());
  for (unsigned tied = 0; tied < numTied; ++tied)
    constraints.push_back(std::to_string(tied));
  if (hasEffects)
    constraints.push_back("~{memory}");
  return assembly(text.str(), llvm::join(constraints, ","), results, operands,
                  hasEffects);
}

SmallVector<Value> Emitter::assembly(StringRef text, StringRef constraints,
                                     TypeRange results, ValueRange operands,
                                     bool hasEffects) {
  Type type = results.empty() ? Type() : results.front();
  if (results.size() > 1)
    type = LLVM::LLVMStructType::getLiteral(getContext(),
                                            llvm::to_vector(results));
  auto op = LLVM::InlineAsmOp::create(
      *this, type, operands, text, constraints, hasEffects,
      /*is_align_stack=*/false, LLVM::TailCallKind::None,
      LLVM::AsmDialectAttr(), ArrayAttr());
  if (results.size() <= 1)
    return llvm::to_vector_of<Value>(op.getResults());
  SmallVector<Value> values;
  for (int64_t index : llvm::seq<int64_t>(results.size()))
    values.push_back(LLVM::ExtractValueOp::create(*this, op.getRes(), index));
  return values;
}

std::string lowering::formatOperands(unsigned first, unsigned count) {
  SmallVector<std::string> names;
  for (unsigned index = first; index < first + count; ++index)
    names.push_back("$" + std::to_string(index));
  return count == 1 ? names[0] : "{" + llvm::join(names, ", ") + "}";
}
