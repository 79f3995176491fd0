//===- Buffers.cpp - Addresses within buffers -----------------------------===//

#include "Buffers.h"

#include "Schedule.h"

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
  if (!descriptor || (descriptor->transposed && !e.target.canTranspose(bits)))
    return op->emitOpError() << "cannot read a factor of type " << type
                             << " on " << e.target.name;
  return SharedMatrix(e, type, address, *descriptor);
}

SharedMatrix::SharedMatrix(Emitter &e, BufferType type, Value address,
                           MatrixDescriptor descriptor)
    : type(type), descriptor(descriptor),
      addressField(e.lshr(e.bitAnd(address, 0x3FFFF), 4)) {}

Value SharedMatrix::describe(Emitter &e, ArrayRef<int64_t> coordinates) const {
  // Only the low word varies, and the address never carries out of its field.
  uint64_t bits = descriptor.encode(e.target.mma) +
                  getAddressOffset(type, coordinates) / 16;
  auto words = VectorType::get(2, e.getI32Type());
  Value pair = LLVM::PoisonOp::create(e, words);
  pair = LLVM::InsertElementOp::create(
      e, pair, e.add(addressField, llvm::Lo_32(bits)), e.i32(0));
  pair = LLVM::InsertElementOp::create(e, pair, e.i32(llvm::Hi_32(bits)),
                                       e.i32(1));
  return e.bitcast(pair, e.getI64Type());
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
  uint32_t swizzled = isNested ? 0x70 : 0;
  return e.add(e.bitXor(address, e.bitAnd(offset, swizzled)),
               e.bitAnd(offset, ~int64_t{swizzled}));
}

static Lowered lowerTrans(Emitter &, BufferTransOp,
                          Operands<BufferTransOp> operands) {
  return operands.getSrc().front();
}

void lowering::populateBufferPatterns(Patterns &patterns,
                                      const Schedule &schedule) {
  patterns.add(lowerSlice, lowerTrans);
  addScheduled(patterns, schedule, lowerAlloc);
}
