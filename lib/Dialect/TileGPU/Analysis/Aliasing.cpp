//===- Aliasing.cpp - Which accesses may meet -----------------------------===//

#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static bool isAddress(Value value) {
  return isa<tile::PointerType, tile::ViewType, TensorMapType>(
      getElementTypeOrSelf(value));
}

Value tilegpu::getAddress(Operation *op) {
  if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicRMWOp, tile::AtomicCASOp,
          tile::ViewLoadOp, tile::ViewStoreOp, TmaLoadOp, TmaStoreOp,
          CopyAsyncOp>(op))
    return op->getOperand(0);
  return {};
}

bool tilegpu::writesGlobalMemory(Operation *op) {
  auto effects = dyn_cast<MemoryEffectOpInterface>(op);
  if (!effects)
    return false;
  SmallVector<MemoryEffects::EffectInstance> instances;
  effects.getEffects(instances);
  return llvm::any_of(instances, [](const MemoryEffects::EffectInstance &each) {
    return isa<MemoryEffects::Write>(each.getEffect()) &&
           isa<tile::GlobalMemory>(each.getResource());
  });
}

bool tilegpu::accessesGlobalMemory(Operation *root) {
  WalkResult walk = root->walk([](Operation *op) {
    return WalkResult(failure(getAddress(op) || writesGlobalMemory(op) ||
                              isa<tile::InlineAsmOp, RelaySumOp>(op)));
  });
  return walk.wasInterrupted();
}

using Roots = llvm::SmallSetVector<unsigned, 2>;

/// `sources` holds an address, and receives what that is stepped or picked
/// from.
static std::optional<Roots> traceRoots(SetVector<Value> &sources) {
  Roots roots;
  for (unsigned i = 0; i < sources.size(); ++i) {
    Value value = sources[i];
    Operation *op = value.getDefiningOp();
    if (getDefiningBranch(value)) {
      SmallVector<OpOperand *> incoming = getIncomingOperands(value);
      // A loop's counter has none.
      if (incoming.empty())
        return std::nullopt;
      for (OpOperand *operand : incoming)
        sources.insert(operand->get());
    } else if (!op && isAddress(value) &&
               isa<func::FuncOp>(value.getParentBlock()->getParentOp())) {
      roots.insert(cast<BlockArgument>(value).getArgNumber());
    } else if (isa_and_present<tile::IntToPtrOp>(op)) {
      sources.insert(op->getOperand(0));
    } else if (op && isPure(op) && llvm::any_of(op->getOperands(), isAddress)) {
      sources.insert_range(
          llvm::make_filter_range(op->getOperands(), isAddress));
    } else {
      return std::nullopt;
    }
  }
  return roots;
}

std::optional<Roots> tilegpu::getRoots(Value address) {
  SetVector<Value> sources;
  sources.insert(address);
  return traceRoots(sources);
}

/// Whether `op` makes an address a number, other than to change its type.
static bool exposesAddress(Operation *op) {
  return isa_and_present<tile::PtrToIntOp>(op) &&
         !llvm::all_of(op->getUsers(), llvm::IsaPred<tile::IntToPtrOp>);
}

/// The roots of `address`, unless it may have left them, as `p + (q - p)` has.
static std::optional<Roots> getBindingRoots(Value address) {
  SetVector<Value> sources;
  sources.insert(address);
  std::optional<Roots> roots = traceRoots(sources);
  auto isExposed = [](Value value) {
    return llvm::any_of(value.getUsers(), exposesAddress);
  };
  auto isAddressAsNumber = [](Value value) {
    return exposesAddress(value.getDefiningOp());
  };
  // The second search is the slower, and few kernels get to it.
  if (roots && llvm::any_of(sources, isExposed) &&
      llvm::any_of(findSources(address), isAddressAsNumber))
    return std::nullopt;
  return roots;
}

bool tilegpu::mayAlias(Operation *lhs, Operation *rhs) {
  if (!getAddress(lhs) || !getAddress(rhs) ||
      lhs->getParentOfType<func::FuncOp>()->hasAttr(tile::kMayAliasAttr))
    return true;
  Attribute lhsZone = lhs->getAttr(tile::kZoneAttr);
  Attribute rhsZone = rhs->getAttr(tile::kZoneAttr);
  if (lhsZone && rhsZone && lhsZone != rhsZone)
    return false;
  auto lhsRoots = getBindingRoots(getAddress(lhs));
  auto rhsRoots = getBindingRoots(getAddress(rhs));
  return !lhsRoots || !rhsRoots || llvm::any_of(*lhsRoots, [&](unsigned root) {
    return rhsRoots->contains(root);
  });
}

bool tilegpu::mayPrecede(Operation *first, Operation *second) {
  Operation *common = first->getParentOp();
  while (!common->isAncestor(second))
    common = common->getParentOp();
  // The programs of a persistent kernel have no order among themselves.
  for (Operation *op = common; op; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op) && getTrips(op) != Trips::Programs)
      return true;
  for (Operation *op = first; op != common; op = op->getParentOp())
    if (Operation *other = op->getBlock()->findAncestorOpInBlock(*second))
      return op != other && op->isBeforeInBlock(other);
  return false;
}
