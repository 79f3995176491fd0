//===- Occupancy.cpp - How many CTAs share an SM --------------------------===//
//
// Left to guess, `ptxas` saves registers so that more CTAs fit. It spills for
// CTAs that would have no room for their rings, and it delays each streaming
// load until the one before has been used. Told to fit one CTA, it takes so
// many registers that few warps have loads in flight.
//
//===----------------------------------------------------------------------===//

#include "Occupancy.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// What a thread of a light kernel needs, at most.
static constexpr unsigned lightRegisters = 64;

/// Whether a thread has few loads, floats and dots, and so will not spill.
static bool isLight(RolesOp roles) {
  constexpr unsigned mostLoads = 14, mostFloats = 16;
  AxisAnalysis axes(roles->getParentOp());
  unsigned loads = 0, floats = 0, dots = 0;
  roles.walk([&](Operation *op) {
    if (auto load = dyn_cast<tile::LoadOp>(op)) {
      LinearLayout layout = getThreadLayout(load.getType(), op);
      GlobalAccess access(load.getPtr(), load.getMask(), axes);
      loads += layout.getSize(Dim::Register) / access.getWidth(layout);
    }
    dots += isa<BlockDotOp>(op);
    for (Type type : op->getResultTypes())
      if (getLayout(type) && getElementTypeOrSelf(type).isF32())
        floats = std::max(floats, getLayout(type)->getSize(Dim::Register));
  });
  return loads <= mostLoads && floats <= mostFloats && dots <= 1;
}

unsigned lowering::countResidentCtas(RolesOp roles, const Target &target) {
  if (hasFallback(roles, Fallback::Light) && roles.getResidents() == 1)
    return 0;
  if (!roles->getBlock()->getOps<RingOp>().empty())
    return roles.getResidents();
  bool streams = false;
  roles.walk([&](tile::LoadOp load) {
    streams |= load.getEvict() == tile::EvictionPolicy::Stream;
  });
  if (!streams)
    return 0;
  if (!isLight(roles))
    return 1;
  return std::min(target.ctasPerSm,
                  target.registersPerCta /
                      (roles.getNumThreads() * lightRegisters));
}
