//===- Buffers.cpp - Addresses within buffers -----------------------------===//

#include "Buffers.h"

#include "Schedule.h"

#include "quartile/Layout/NamedLayouts.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

uint32_t lowering::getAddressOffset(BufferType type,
                                    ArrayRef<int64_t> coordinates) {
  const LinearLayout &map = type.getMap();
  if (type.isShared())
    return map.locate(Dim::Offset, coordinates) * type.getElementBits() / 8;
  return encodeTensorAddress(map.locate(Dim::Lane, coordinates),
                             map.locate(Dim::Column, coordinates) *
                                 type.getElementBits() / 32);
}

Value lowering::toTensorPointer(Emitter &e, Value address) {
  constexpr unsigned tensorSpace = 6;
  return LLVM::IntToPtrOp::create(
      e, e.getType<LLVM::LLVMPointerType>(tensorSpace), address);
}

FailureOr<SharedMatrix> SharedMatrix::getFactor(Emitter &e, Operation *op,
                                                BufferType type, Value address,
                                                unsigned kAxis,
                                                int64_t extent) {
  unsigned bits = type.getElementBits();
  std::optional<MatrixDescriptor> descriptor =
      MatrixDescriptor::match(type.getMap(), kAxis, extent, bits);
  if (!descriptor ||
      (descriptor->transposed && !e.target.mma.canTranspose(bits)))
    return op->emitOpError() << "cannot read a factor of type " << type
                             << " on " << e.target.name;
  return SharedMatrix(e, type, address, *descriptor);
}

/// `address` in a descriptor's units of 16 bytes, without the CTA's rank. Sums
/// are converted term by term, so that a loop is left with one multiply-add.
static Value toAddressField(Emitter &e, Value address) {
  constexpr int64_t unit = 16;
  APInt factor;
  if (auto sum = address.getDefiningOp<LLVM::AddOp>())
    return e.add(toAddressField(e, sum.getLhs()),
                 toAddressField(e, sum.getRhs()));
  if (auto product = address.getDefiningOp<LLVM::MulOp>();
      product && matchPattern(product.getRhs(), m_ConstantInt(&factor)) &&
      factor.getSExtValue() % unit == 0)
    return e.mul(product.getLhs(), factor.getSExtValue() / unit);
  return e.lshr(e.bitAnd(address, 0x3FFFF), llvm::Log2_64(unit));
}

SharedMatrix::SharedMatrix(Emitter &e, BufferType type, Value address,
                           MatrixDescriptor descriptor)
    : type(type), descriptor(descriptor),
      addressField(toAddressField(e, address)) {}

Value SharedMatrix::describe(Emitter &e, ArrayRef<int64_t> coordinates,
                             bool isDeep) const {
  uint32_t offset = getAddressOffset(type, coordinates);
  MatrixDescriptor fields = descriptor;
  Value addresses = addressField;
  if (isDeep) {
    fields.isAbsolute = true;
    fields.leadingBytes = llvm::alignDown(offset, descriptor.swizzle);
    addresses = e.mul(addressField, 0x10001);
  }
  // Only the low word varies, and an address never carries out of its field.
  uint64_t bits = fields.encode(e.target.mma.family);
  uint32_t low = llvm::Lo_32(bits) + offset / 16;
  Value high = e.i32(llvm::Hi_32(bits));
  // One sum of 64 bits takes fewer instructions than setting two registers.
  // LLVM would split it up again, or print it inside the MMA's operand.
  Value first = e.ptx("mov.b64 $0, {$1, $2};", e.getI64Type(),
                      {addresses, high}, /*hasEffects=*/false)[0];
  return e.ptx("add.s64 $0, $1, " + Twine(low) + ";", e.getI64Type(), first,
               /*hasEffects=*/false)[0];
}

static Lowered lowerAlloc(Emitter &e, AllocOp op, Operands<AllocOp>,
                          const Schedule &schedule) {
  std::optional<uint32_t> offset = op.getOffset();
  if (!offset)
    return op.emitOpError("has not been allocated");
  return op.getType().isShared()
             ? e.getSharedAddress(*offset)
             : e.add(schedule.getTensorMemoryBase(), *offset);
}

static Lowered lowerSlice(Emitter &e, BufferSliceOp op,
                          Operands<BufferSliceOp> operands) {
  BufferType whole = cast<BufferType>(op.getSrc().getType());
  Value offset = e.i32(0);
  for (auto [axis, start] : llvm::enumerate(operands.getOffsets())) {
    SmallVector<uint32_t> bases;
    SmallVector<int64_t> coordinates(whole.getShape().size());
    for (int64_t &step = coordinates[axis] = 1; step < whole.getShape()[axis];
         step *= 2)
      bases.push_back(step < op.getType().getShape()[axis]
                          ? 0
                          : getAddressOffset(whole, coordinates));
    offset = e.bitXor(offset, e.applyLinear(start.front(), bases));
  }
  // Within a slice, the swizzled bits of the address may already be set.
  Value address = operands.getSrc().front();
  bool isNested =
      whole.isShared() && whole.getShape() != whole.getMap().getShape();
  constexpr uint32_t swizzleBits = 0x70;
  // In a whole buffer they are clear. LLVM cannot see that if a loop carries
  // it, and threads would then swizzle anew on every trip.
  if (!isNested && whole.isShared() && e.target.mma.needsFactorsInRegisters)
    LLVM::AssumeOp::create(e, e.eq(e.bitAnd(address, swizzleBits), 0));
  uint32_t swizzled = isNested ? swizzleBits : 0;
  return e.add(e.bitXor(address, e.bitAnd(offset, swizzled)),
               e.bitAnd(offset, ~int64_t{swizzled}));
}

static Lowered lowerAdvance(Emitter &e, BufferAdvanceOp op,
                            Operands<BufferAdvanceOp> operands) {
  constexpr int64_t step = scaleAtomRows / 2;
  BufferType type = op.getType();
  if (type.getShape().size() != 2 || type.getShape()[0] < scaleAtomRows ||
      type.getMap() != makeTensorScaleLayout(type.getShape()))
    return op.emitOpError("can advance only in scales in tensor memory");
  Value steps = e.lshr(operands.getRows().front(), llvm::Log2_64(step));
  return e.add(operands.getSrc().front(),
               e.mul(steps, getAddressOffset(type, {step, 0})));
}

static Lowered lowerTrans(Emitter &, BufferTransOp,
                          Operands<BufferTransOp> operands) {
  return operands.getSrc().front();
}

void lowering::populateBufferPatterns(Patterns &patterns,
                                      const Schedule &schedule) {
  patterns.add(lowerSlice, lowerAdvance, lowerTrans);
  addScheduled(patterns, schedule, lowerAlloc);
}
