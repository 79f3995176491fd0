//===- CopyAsync.cpp - cp.async -------------------------------------------===//

#include "Buffers.h"
#include "Support/Patterns.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static Lowered lowerCopyAsync(Emitter &e, tilegpu::CopyAsyncOp op,
                              Operands<tilegpu::CopyAsyncOp> operands) {
  const LinearLayout &layout = *tilegpu::getLayout(op.getPtr().getType());
  tilegpu::BufferType type = op.getBuffer().getType();
  // A pointer to a byte stands for two elements of FP4.
  unsigned packing = type.getMap().getNumElements() / layout.getNumElements();
  unsigned bytes = op.getWidth() * packing * type.getElementBits() / 8;
  uint32_t withinCopy = layout.getElement(op.getAxis(), op.getWidth() - 1);
  auto getOffset = [&](uint32_t element) {
    // The bytes of atoms have the order of the buffer already.
    if (layout.getRank() > type.getShape().size())
      return element;
    SmallVector<int64_t> coordinates = layout.getCoordinates(element);
    coordinates[op.getAxis()] *= packing;
    return getAddressOffset(type, coordinates);
  };

  uint32_t threadBits = 0;
  Value threadOffset = e.applyToThread(layout, [&](uint32_t element) {
    threadBits |= getOffset(element);
    return getOffset(element);
  });

  auto getSource = [&](unsigned index) -> Value {
    if (op.getStrides().empty())
      return operands.getPtr()[index];
    Value distance = e.i64(0), first = operands.getPtr().front();
    for (auto [steps, stride] : llvm::zip_equal(
             layout.getCoordinates(layout.apply(Dim::Register, index)),
             operands.getStrides()))
      distance = e.add(distance, e.mul(stride.front(), steps));
    return LLVM::GEPOp::create(e, first.getType(), e.getI8Type(), first,
                               distance);
  };

  e.when(e.isFirstHolder(layout), [&] {
    for (unsigned index : llvm::seq(layout.getSize(Dim::Register))) {
      uint32_t element = layout.apply(Dim::Register, index);
      if (element & withinCopy)
        continue;
      // What is added rather than XORed ends up in the instruction.
      uint32_t offset = getOffset(element);
      Value address = e.add(operands.getBuffer().front(),
                            e.bitXor(threadOffset, offset & threadBits));
      SmallVector<Value> inputs = {e.add(address, offset & ~threadBits),
                                   getSource(index)};
      // NVVM's op takes a size, which costs more to compute than a predicate.
      if (op.getMask())
        inputs.push_back(e.bitXor(operands.getMask()[index], e.i1(true)));
      e.ptx(llvm::formatv("cp.async.{0}.shared.global [$0], [$1], {1}{2};",
                          bytes == 16 ? "cg" : "ca", bytes,
                          op.getMask() ? ", $2" : "")
                .str(),
            {}, inputs, /*hasEffects=*/true);
    }
  });
  return {};
}

void lowering::populateCopyAsyncPatterns(Patterns &patterns) {
  patterns.add(lowerCopyAsync);
}
