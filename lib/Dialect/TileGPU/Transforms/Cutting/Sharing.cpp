//===- Sharing.cpp - One program on several CTAs --------------------------===//

#include "Sharing.h"

#include "Support/Rewriting.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

SmallVector<Operation *> tilegpu::findAccesses(func::FuncOp kernel) {
  SmallVector<Operation *> accesses;
  kernel.walk([&](Operation *op) {
    if (getAddress(op) || writesGlobalMemory(op))
      accesses.push_back(op);
  });
  return accesses;
}

bool tilegpu::isAtomic(Operation *op) {
  return isa<tile::AtomicRMWOp, tile::AtomicCASOp>(op);
}

bool tilegpu::mustStayInOrder(Operation *first, Operation *second) {
  // An atomic may tell other programs that another write is done.
  unsigned writes = writesGlobalMemory(first) + writesGlobalMemory(second);
  return (writes == 2 && (isAtomic(first) || isAtomic(second))) ||
         (writes > 0 && mayAlias(first, second));
}

/// Whether an element that `store` writes on several trips of a loop is in the
/// same part each time.
static bool keepsItsParts(Operation *store, unsigned axis,
                          const AxisAnalysis &axes) {
  Operation *outermost = nullptr;
  for (Operation *op = store; op; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op))
      outermost = op;
  if (!outermost || isa<tile::AtomicRMWOp>(store))
    return true;
  auto tiled = dyn_cast<tile::ViewStoreOp>(store);
  auto view =
      tiled ? tiled.getView().getDefiningOp<tile::MakeViewOp>() : nullptr;
  if (!view ||
      outermost->isAncestor(view.getBase().getParentBlock()->getParentOp()))
    return false;
  ArrayRef<int64_t> shape = getCutShape(store);
  Value offset = tiled.getOffsets().take_back(shape.size())[axis];
  return axes.getDivisibility(offset) % shape[axis] == 0;
}

std::string tilegpu::findSharingObstacle(func::FuncOp kernel, TileCut &cut,
                                         const AxisAnalysis &axes) {
  SmallVector<Operation *> accesses = findAccesses(kernel);
  // Following a load may add writes, and with them more loads.
  for (size_t known = 0; known < cut.getWrites().size();) {
    SmallVector<Operation *> writes(cut.getWrites());
    known = writes.size();
    for (Operation *load : accesses)
      for (Operation *write : writes)
        if (!writesGlobalMemory(load) && cut.keepToOnePart(load, write))
          cut.cutAll(load->getResult(0), cut.getAxes(load).front());
  }
  if (!cut.getObstacle().empty())
    return cut.getObstacle();

  auto isLeftToFirst = [&](Operation *op) {
    return isa<tile::StoreOp, tile::ViewStoreOp>(op) && cut.getAxes(op).empty();
  };
  for (Operation *op : accesses) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load && load.getIsVolatile())
      return "it has a volatile load";
    if (!writesGlobalMemory(op))
      continue;
    SmallVector<unsigned, 1> own = cut.getAxes(op);
    if (own.empty() && !isLeftToFirst(op))
      return ("it has a '" + op->getName().getStringRef() +
              "' that must run once")
          .str();
    if (!own.empty() && !keepsItsParts(op, own.front(), axes))
      return "a loop may store tiles that overlap";
    for (Operation *other : accesses)
      if (other != op && mustStayInOrder(op, other) &&
          !cut.keepToOnePart(op, other) &&
          !(isLeftToFirst(op) && isLeftToFirst(other)))
        return "what one CTA writes, another might read or write too";
  }
  return {};
}

Value tilegpu::beginSharing(func::FuncOp kernel, TileCut &cut,
                            ClusterAxis axis) {
  OpBuilder builder(kernel.getBody());
  Value index = CtaIdOp::create(builder, kernel.getLoc(), axis);
  kernel.walk([&](Operation *op) {
    if (!(writesGlobalMemory(op) || isa<tile::PrintOp>(op)) ||
        !cut.getAxes(op).empty())
      return;
    Location loc = op->getLoc();
    builder.setInsertionPoint(op);
    Value isFirst =
        arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, index,
                              createI32(builder, loc, 0));
    op->moveBefore(scf::IfOp::create(builder, loc, isFirst).thenYield());
  });
  cut.begin(index);
  return index;
}
