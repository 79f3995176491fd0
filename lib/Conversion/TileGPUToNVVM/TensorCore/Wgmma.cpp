//===- Wgmma.cpp - Hopper's tensor core -----------------------------------===//
//
// NVVM's op cannot take the left factor from registers, so this is inline PTX.
// The fence and all steps along K are one statement, which keeps LLVM from
// placing the instructions that compute an operand after the fence. The left
// factor is copied to registers of the statement's own, which LLVM cannot reuse
// while the instruction still reads them; `ptxas` removes the copies.
//
//===----------------------------------------------------------------------===//

#include "Families.h"
#include "Roles/Buffers.h"

#include "quartile/Layout/NamedLayouts.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

static constexpr int64_t instructionRows = 64;
static constexpr unsigned operandWords = 4;

static StringRef getTypeName(Type type) {
  return TypeSwitch<Type, StringRef>(type)
      .Case([](Float16Type) { return "f16"; })
      .Case([](BFloat16Type) { return "bf16"; })
      .Case([](Float32Type) { return "tf32"; })
      .Case([](Float8E4M3FNType) { return "e4m3"; })
      .Case([](IntegerType) { return "s8"; })
      .Default(StringRef("e5m2"));
}

/// The part of the factor in `buffer` that this thread's warpgroup multiplies.
/// `axis` is the one that the factor shares with the accumulator.
static FailureOr<SharedMatrix> getWarpgroupPart(Emitter &e, WgmmaOp op,
                                                Value buffer, Value address,
                                                unsigned axis, int64_t extent,
                                                const Schedule &schedule) {
  auto type = cast<BufferType>(buffer.getType());
  const LinearLayout &layout = *getLayout(op.getType());
  SmallVector<uint32_t> bases(llvm::Log2_32(warpgroupWarps));
  for (uint32_t basis : layout.getBases(Dim::Warp).drop_front(bases.size())) {
    int64_t coordinates[2] = {};
    coordinates[axis] = layout.getCoordinate(basis, axis);
    bases.push_back(getAddressOffset(type, coordinates));
  }
  address = e.add(address, e.applyLinear(schedule.getWarpId(e), bases));
  return SharedMatrix::getFactor(e, op, type, address, 1 - axis, extent);
}

/// `ptxas` wants each instruction to fit the registers that the kernel starts
/// with, however many its role takes later.
static int64_t getWidest(Emitter &e) {
  constexpr int64_t otherRegisters = 30;
  int64_t registers = e.role.getParentOp().getLaunchRegisters(e.target);
  return std::min<int64_t>(
      maxMmaColumns, 2 * llvm::bit_floor<uint64_t>(registers - otherRegisters));
}

static Lowered lowerWgmma(Emitter &e, WgmmaOp op, Operands<WgmmaOp> operands,
                          const Schedule &schedule) {
  Type lhsType = op.getLhs().getType();
  const LinearLayout *lhsLayout = getLayout(lhsType);
  if (e.role.getWarps() < warpgroupWarps ||
      *getLayout(op.getType()) != op.getResultLayout() ||
      (lhsLayout && *lhsLayout != op.getOperandLayout(0)))
    return op.emitOpError("needs whole warpgroups, and registers in the "
                          "layouts of the instruction");

  const LinearLayout &layout = *getLayout(op.getType());
  BufferType rhsType = op.getRhs().getType();
  int64_t depth = rhsType.getShape()[0],
          step = mmaDepthBits / rhsType.getElementBits();
  // Four lanes share the columns of a row.
  int64_t all = layout.getShape()[1];
  int64_t own = 4 * layout.shrink({1, all}).getSize(Dim::Register);
  int64_t width = std::min(getWidest(e), own);
  // Warpgroups that divide the columns run the same instructions.
  int64_t used = own == all ? op.getColumns().value_or(all) : all;
  bool isInteger = op.getType().getElementType().isInteger();
  // Integers have only every other width beyond 32.
  if (isInteger && used > 32)
    used = llvm::alignTo(used, 16);
  FailureOr<SharedMatrix> rhs = getWarpgroupPart(
      e, op, op.getRhs(), operands.getRhs().front(), 1, width, schedule);
  std::optional<SharedMatrix> lhs;
  SmallVector<Value> lhsWords;
  if (lhsLayout)
    lhsWords = Fragment(lhsType, operands.getLhs()).getWords(e);
  else
    lhs = getWarpgroupPart(e, op, op.getLhs(), operands.getLhs().front(), 0,
                           instructionRows, schedule);
  if (failed(rhs) || !(lhs || lhsLayout))
    return failure();

  Type lhsElement = lhs ? cast<BufferType>(lhsType).getElementType()
                        : getElementTypeOrSelf(lhsType);
  std::string flags = isInteger ? "" : ", 1, 1";
  if (rhsType.getElementBits() == 16 && lhs)
    flags += lhs->isTransposed() ? ", 1" : ", 0";
  if (rhsType.getElementBits() == 16)
    flags += rhs->isTransposed() ? ", 1" : ", 0";

  // As constants, the sums that are skipped take no registers.
  SmallVector<Value> results(layout.getSize(Dim::Register));
  if (used < all)
    llvm::fill(results, isInteger ? e.i32(0) : e.f32(0));
  for (unsigned first = 0; first < layout.getSize(Dim::Register);
       first += width / 2) {
    SmallVector<int64_t> origin =
        layout.getCoordinates(layout.apply(Dim::Register, first));
    int64_t columns = std::min(used - origin[1], width);
    if (columns <= 0)
      continue;
    unsigned count = columns / 2;
    std::string opcode = llvm::formatv(
        "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4}", columns, step,
        isInteger ? "s32" : "f32", getTypeName(lhsElement),
        getTypeName(rhsType.getElementType()));
    ValueRange sums = operands.getAcc().slice(first, count);
    // The first instruction can ignore the registers, which saves clearing
    // them.
    bool isFresh = llvm::all_of(sums, [](Value sum) {
      return matchPattern(sum, m_AnyZeroFloat()) || matchPattern(sum, m_Zero());
    });
    std::string copies, text;
    SmallVector<Value> inputs;
    auto addInputs = [&](ValueRange values) {
      llvm::append_range(inputs, values);
      return formatOperands(count + inputs.size() - values.size(),
                            values.size());
    };
    for (int64_t k = 0; k < depth; k += step) {
      std::string a;
      if (lhs) {
        a = addInputs(lhs->describe(e, {origin[0], k}));
      } else {
        unsigned word = lhsLayout->locate(Dim::Register, {origin[0], k}) *
                        rhsType.getElementBits() / 32;
        SmallVector<std::string> names;
        for (unsigned index : llvm::seq(word, word + operandWords)) {
          names.push_back(llvm::formatv("lhs{0}", index));
          copies += llvm::formatv("\n\t.reg .b32 {0}; mov.b32 {0}, {1};",
                                  names.back(), addInputs(lhsWords[index]));
        }
        a = "{" + llvm::join(names, ", ") + "}";
      }
      std::string b = addInputs(rhs->describe(e, {k, origin[1]}));
      text += llvm::formatv("\n\t{0} {1}, {2}, {3}, {4}{5};", opcode,
                            formatOperands(0, count), a, b, int{k || !isFresh},
                            flags);
    }
    if (!isFresh)
      llvm::append_range(inputs, sums);
    llvm::copy(
        e.ptx("{" + copies + "\n\twgmma.fence.sync.aligned;" + text + "\n\t}",
              sums.getTypes(), inputs,
              /*hasEffects=*/true, isFresh ? 0 : count),
        results.begin() + first);
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(e);
  return results;
}

static Lowered lowerWait(Emitter &e, WgmmaWaitOp op,
                         Operands<WgmmaWaitOp> operands) {
  ValueRange sums = operands.getAcc();
  if (op.getPending() > 0) {
    NVVM::WgmmaWaitGroupSyncOp::create(e, op.getPending());
    return SmallVector<Value>(sums);
  }
  // The sums pass through the statement, so that no use can move above it.
  return e.ptx("wgmma.wait_group.sync.aligned 0;", sums.getTypes(), sums,
               /*hasEffects=*/true, sums.size());
}

void lowering::populateWgmmaPatterns(Patterns &patterns,
                                     const Schedule &schedule) {
  patterns.add(lowerWait);
  addScheduled(patterns, schedule, lowerWgmma);
}
