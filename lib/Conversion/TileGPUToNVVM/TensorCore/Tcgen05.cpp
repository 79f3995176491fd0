//===- Tcgen05.cpp - Blackwell's tensor core ------------------------------===//

#include "Arithmetic/Rescale.h"
#include "Families.h"
#include "Kernel/Cluster.h"
#include "Roles/Buffers.h"
#include "Support/Fragment.h"

#include "quartile/Layout/NamedLayouts.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

static NVVM::Tcgen05MMACollectorOp getCollectorUse(MmaOp op) {
  using enum NVVM::Tcgen05MMACollectorOp;
  if (op.getKeeps())
    return op.getReuses() ? USE : FILL;
  return op.getReuses() ? LASTUSE : DISCARD;
}

static Value getPointer(Emitter &e, Value address, BufferType type,
                        ArrayRef<int64_t> coordinates) {
  return toTensorPointer(e,
                         e.add(address, getAddressOffset(type, coordinates)));
}

static MmaElement getMmaElement(Type type) {
  return TypeSwitch<Type, MmaElement>(type)
      .Case([](Float16Type) { return MmaElement::F16; })
      .Case([](BFloat16Type) { return MmaElement::BF16; })
      .Case([](Float32Type) { return MmaElement::TF32; })
      .Case([](Float8E4M3FNType) { return MmaElement::E4M3; })
      .Case([](Float8E5M2Type) { return MmaElement::E5M2; })
      .Case([](IntegerType) { return MmaElement::S8; })
      .Default(MmaElement::E2M1);
}

static NVVM::Tcgen05MMAKind getKind(Type element) {
  unsigned elementBits = element.getIntOrFloatBitWidth();
  if (element.isInteger())
    return NVVM::Tcgen05MMAKind::I8;
  if (elementBits == 32)
    return NVVM::Tcgen05MMAKind::TF32;
  return elementBits == 16 ? NVVM::Tcgen05MMAKind::F16
                           : NVVM::Tcgen05MMAKind::F8F6F4;
}

static NVVM::MMABlockScaleKind
getKind(const InstructionDescriptor &instruction) {
  if (instruction.lhs != MmaElement::E2M1 ||
      instruction.rhs != MmaElement::E2M1)
    return NVVM::MMABlockScaleKind::MXF8F6F4;
  return instruction.scale == MmaScale::UE4M3
             ? NVVM::MMABlockScaleKind::MXF4NVF4
             : NVVM::MMABlockScaleKind::MXF4;
}

static Lowered lowerMma(Emitter &e, MmaOp op, Operands<MmaOp> operands,
                        const Schedule &schedule) {
  if (op.getDeep() && !e.target.mma.hasDeepFp4)
    return op.emitOpError() << "cannot be deep on " << e.target.name;
  BufferType lhsType = op.getLhs().getType(), rhsType = op.getRhs().getType(),
             accType = op.getAcc().getType();
  if (lhsType.getElementType().isInteger() && !e.target.mma.hasInt8)
    return op.emitOpError() << "cannot multiply integers on " << e.target.name;
  int64_t rows = accType.getShape()[0], columns = accType.getShape()[1],
          depth = lhsType.getShape()[1];
  int64_t width = std::min(columns, maxMmaColumns);
  Value lhsAddress = operands.getLhs().front();
  std::optional<SharedMatrix> lhs;
  if (lhsType.isShared())
    lhs = SharedMatrix::getFactor(e, op, lhsType, lhsAddress, 1,
                                  tensorMemoryLanes);
  auto rhs = SharedMatrix::getFactor(e, op, rhsType, operands.getRhs().front(),
                                     0, width >> op.getPair());
  if ((lhsType.isShared() && !lhs) || failed(rhs))
    return failure();

  InstructionDescriptor instruction{
      .rows = tensorMemoryLanes << op.getPair(),
      .columns = op.getColumns().value_or(width),
      .lhs = getMmaElement(lhsType.getElementType()),
      .rhs = getMmaElement(rhsType.getElementType()),
      .lhsTransposed = lhs && lhs->isTransposed(),
      .rhsTransposed = rhs->isTransposed()};
  auto issue = [&](int64_t m, int64_t n, MmaOp::Step step) {
    int64_t k = step.start;
    instruction.isDeep = step.depth * lhsType.getElementBits() == deepMmaBits;
    Value acc = getPointer(e, operands.getAcc().front(), accType, {m, n});
    Value a = lhs ? lhs->describe(e, {m, k}, instruction.isDeep)
                  : getPointer(e, lhsAddress, lhsType, {m, k});
    Value b = rhs->describe(e, {k, n}, instruction.isDeep);
    Value accumulate = k == 0 ? operands.getAccumulate().front() : e.i1(true);
    if (!op.getLhsScales()) {
      NVVM::Tcgen05MMAOp::create(
          e, getKind(lhsType.getElementType()), getCtaGroup(e),
          getCollectorUse(op), /*aShift=*/false, acc, a, b,
          e.i32(instruction.encode()), accumulate, Value(), Value());
      return;
    }
    BufferType scalesType = op.getLhsScales().getType();
    int64_t block = depth / scalesType.getShape()[1];
    instruction.scale = block == 16 ? MmaScale::UE4M3 : MmaScale::UE8M0;
    instruction.scaleByte = k / block % scaleAtomColumns;
    Value lhsScales = getPointer(e, operands.getLhsScales().front(), scalesType,
                                 {m, k / block});
    Value rhsScales = getPointer(e, operands.getRhsScales().front(),
                                 op.getRhsScales().getType(), {n, k / block});
    NVVM::Tcgen05MMABlockScaleOp::create(
        e, getKind(instruction), getCtaGroup(e),
        block == 16 ? NVVM::Tcgen05MMABlockScale::BLOCK16
                    : NVVM::Tcgen05MMABlockScale::BLOCK32,
        getCollectorUse(op), acc, a, b, e.i32(instruction.encode()), accumulate,
        lhsScales, rhsScales);
  };
  schedule.inIssuingThread(e, Agent::Mma, [&] {
    for (int64_t m = 0; m < rows; m += tensorMemoryLanes)
      for (int64_t n = 0; n < columns; n += width)
        for (MmaOp::Step step : op.getSteps())
          issue(m, n, step);
  });
  return {};
}

static Lowered lowerCopyScales(Emitter &e, CopyScalesOp op,
                               Operands<CopyScalesOp> operands,
                               const Schedule &schedule) {
  BufferType type = op.getDst().getType();
  SharedMatrix source(e, op.getSrc().getType(), operands.getSrc().front(),
                      MatrixDescriptor::getScaleAtom());
  schedule.inIssuingThread(e, Agent::Mma, [&] {
    for (int64_t column = 0; column < type.getShape()[1];
         column += scaleAtomColumns) {
      for (int64_t row = 0; row < type.getShape()[0]; row += scaleAtomRows) {
        Value to =
            getPointer(e, operands.getDst().front(), type, {row, column});
        NVVM::Tcgen05CpOp::create(
            e, NVVM::Tcgen05CpShape::SHAPE_32x128b, getCtaGroup(e),
            NVVM::Tcgen05CpMulticast::WARPX4, NVVM::Tcgen05CpSrcFormatAttr(),
            to, source.describe(e, {row, column}));
      }
    }
  });
  return {};
}

/// Calls `move` for each run of a thread's registers in `layout` that one
/// instruction covers, with its place in the buffer and its number of words.
static void forEachRun(Emitter &e, const LinearLayout &layout, BufferType type,
                       Value buffer, const Schedule &schedule,
                       function_ref<void(Value, uint32_t)> move) {
  // Short runs let `ptxas` work on one while the next is on its way.
  constexpr uint32_t mostWords = 32;

  auto getOffset = [&](uint32_t element) {
    return getAddressOffset(type, layout.getCoordinates(element));
  };
  Value address =
      e.add(buffer, e.applyLinear(schedule.getWarpId(e),
                                  llvm::map_to_vector(
                                      layout.getBases(Dim::Warp), getOffset)));
  uint32_t perWord = 32 / type.getElementBits();
  uint32_t run =
      std::min(layout.getContiguity(Dim::Register, 1), mostWords * perWord);
  for (uint32_t first = 0; first < layout.getSize(Dim::Register); first += run)
    move(toTensorPointer(
             e, e.add(address, getOffset(layout.apply(Dim::Register, first)))),
         run / perWord);
}

static SmallVector<Value> loadSums(Emitter &e, Type type, Value pointer,
                                   uint32_t count) {
  Value words = NVVM::Tcgen05LdOp::create(
      e, VectorType::get(count, e.getI32Type()), /*pack=*/false,
      NVVM::Tcgen05LdStShape::SHAPE_32X32B, pointer, Value());
  return llvm::map_to_vector(llvm::seq(count), [&](uint32_t index) {
    return e.bitcast(LLVM::ExtractElementOp::create(e, words, e.i32(index)),
                     type);
  });
}

static void storeWords(Emitter &e, Value pointer, ValueRange words) {
  NVVM::Tcgen05StOp::create(e, /*unpack=*/false,
                            NVVM::Tcgen05LdStShape::SHAPE_32X32B, pointer,
                            e.vector(words), Value());
}

static Lowered lowerLoadTensor(Emitter &e, LoadTensorOp op,
                               Operands<LoadTensorOp> operands,
                               const Schedule &schedule) {
  if (!e.role || e.role.getWarps() < warpgroupWarps ||
      *getLayout(op.getType()) != op.getResultLayout())
    return op.emitOpError(
        "needs whole warpgroups, and a result with one row in each thread");
  SmallVector<Value> registers;
  auto load = [&](Value pointer, uint32_t count) {
    llvm::append_range(
        registers, loadSums(e, op.getType().getElementType(), pointer, count));
  };
  forEachRun(e, *getLayout(op.getType()), op.getBuffer().getType(),
             operands.getBuffer().front(), schedule, load);
  NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::LOAD);
  return registers;
}

/// `op` writes tensor memory, and has a tile as its first operand.
static LogicalResult checkWriters(Emitter &e, LayoutAnchorOpInterface op) {
  const LinearLayout &layout = *getLayout(op->getOperand(0).getType());
  if (!e.role || e.role.getWarps() < warpgroupWarps ||
      layout != op.getOperandLayout(0))
    return op.emitOpError(
        "needs whole warpgroups, and a value with one row in each thread");
  // One warp could overwrite what another with the same part has yet to read.
  if (layout.getCopyMask(Dim::Warp))
    return op.emitOpError()
           << "has too few columns for " << e.role.getWarps() << " warps";
  return success();
}

static Lowered lowerStoreTensor(Emitter &e, StoreTensorOp op,
                                Operands<StoreTensorOp> operands,
                                const Schedule &schedule) {
  if (failed(checkWriters(e, op)))
    return failure();
  Type type = op.getValue().getType();
  SmallVector<Value> words = Fragment(type, operands.getValue()).getWords(e);
  // LLVM would join packed words in pairs, only to take them apart again.
  if (op.getBuffer().getType().getElementBits() < 32)
    for (Value &word : words)
      word = e.ptx("mov.b32 $0, $1;", e.getI32Type(), word,
                   /*hasEffects=*/false)[0];
  ArrayRef<Value> left = words;
  auto store = [&](Value pointer, uint32_t count) {
    storeWords(e, pointer, left.take_front(count));
    left = left.drop_front(count);
  };
  forEachRun(e, *getLayout(type), op.getBuffer().getType(),
             operands.getBuffer().front(), schedule, store);
  NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::STORE);
  return {};
}

static Lowered lowerRescaleTensor(Emitter &e, RescaleTensorOp op,
                                  Operands<RescaleTensorOp> operands,
                                  const Schedule &schedule) {
  if (failed(checkWriters(e, op)))
    return failure();
  ValueRange left = operands.getFactors();
  auto rescale = [&](Value pointer, uint32_t count) {
    SmallVector<Value> sums = loadSums(e, e.getF32Type(), pointer, count);
    NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::LOAD);
    for (auto [sum, factor] : llvm::zip(sums, left))
      sum = e.bitcast(LLVM::FMulOp::create(e, sum, factor), e.getI32Type());
    storeWords(e, pointer, sums);
    left = left.drop_front(count);
  };
  e.when(needsRescaling(e, left), [&] {
    forEachRun(e, *getLayout(op.getFactors().getType()),
               op.getBuffer().getType(), operands.getBuffer().front(), schedule,
               rescale);
    NVVM::Tcgen05WaitOp::create(e, NVVM::Tcgen05WaitKind::STORE);
  });
  return {};
}

void lowering::populateTcgen05Patterns(Patterns &patterns,
                                       const Schedule &schedule) {
  addScheduled(patterns, schedule, lowerMma);
  addScheduled(patterns, schedule, lowerCopyScales);
  addScheduled(patterns, schedule, lowerLoadTensor);
  addScheduled(patterns, schedule, lowerStoreTensor);
  addScheduled(patterns, schedule, lowerRescaleTensor);
}
