//===- GlobalAccess.cpp - How wide an access can be -----------------------===//

#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

GlobalAccess::GlobalAccess(Value pointers, Value mask, const AxisAnalysis &axes,
                           int64_t mostBytes) {
  AxisInfo info = axes.lookup(pointers);
  elementBytes = info.unit;
  for (auto [index, known] : llvm::enumerate(info.axes)) {
    int64_t width = std::min({known.contiguity, known.divisibility / info.unit,
                              mostBytes / info.unit});
    if (mask)
      width = std::min(width, axes.lookup(mask).axes[index].constancy);
    if (known.contiguity >= contiguity) {
      axis = index;
      contiguity = known.contiguity;
      maxWidth = std::max<int64_t>(width, 1);
    }
  }
}

int64_t GlobalAccess::getMostBytes(Operation *op) {
  auto load = dyn_cast<tile::LoadOp>(op);
  // A stream goes straight to registers, so nothing else limits its width.
  const Target *target = load && load.getEvict() == tile::EvictionPolicy::Stream
                             ? getTarget(op)
                             : nullptr;
  return target ? target->loadBytes : vectorBytes;
}

std::optional<GlobalAccess> GlobalAccess::get(Operation *op,
                                              const AxisAnalysis &axes) {
  return llvm::TypeSwitch<Operation *, std::optional<GlobalAccess>>(op)
      .Case<tile::LoadOp, tile::StoreOp>([&](auto access) {
        return GlobalAccess(access.getPtr(), access.getMask(), axes,
                            getMostBytes(op));
      })
      .Case([&](tile::AtomicRMWOp atomic) {
        GlobalAccess access(atomic.getPtr(), atomic.getMask(), axes);
        // Only sums of floats of up to 32 bits have vector instructions.
        if (atomic.getKind() != tile::AtomicKind::FAdd ||
            access.elementBytes > 4)
          access.maxWidth = 1;
        return access;
      })
      .Case([&](tile::AtomicCASOp atomic) {
        GlobalAccess access(atomic.getPtr(), Value(), axes);
        access.maxWidth = 1;
        return access;
      })
      .Default(std::nullopt);
}

unsigned GlobalAccess::getWidth(const LinearLayout &layout) const {
  unsigned width = 1;
  while (width < maxWidth && llvm::is_contained(layout.getBases(Dim::Register),
                                                layout.getElement(axis, width)))
    width *= 2;
  return width;
}
