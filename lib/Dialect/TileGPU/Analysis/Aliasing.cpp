//===- Aliasing.cpp - Which accesses may meet -----------------------------===//

#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/ControlFlow.h"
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
          tile::ViewLoadOp, tile::ViewStoreOp, TmaLoadOp, CopyAsyncOp>(op))
    return op->getOperand(0);
  return {};
}

bool tilegpu::writesGlobalMemory(Operation *op) {
  auto effects = dyn_cast<MemoryEffectOpInterface>(op);
  if (!effects || !isa<tile::TileDialect>(op->getDialect()))
    return false;
  SmallVector<MemoryEffects::EffectInstance> instances;
  effects.getEffects(instances);
  return llvm::any_of(instances, [](const MemoryEffects::EffectInstance &each) {
    return isa<MemoryEffects::Write>(each.getEffect()) &&
           !isa<tile::Host>(each.getResource());
  });
}

bool tilegpu::accessesGlobalMemory(Operation *root) {
  WalkResult walk = root->walk([](Operation *op) {
    return WalkResult(failure(getAddress(op) || writesGlobalMemory(op) ||
                              isa<tile::InlineAsmOp>(op)));
  });
  return walk.wasInterrupted();
}

std::optional<llvm::SmallSetVector<unsigned, 2>>
tilegpu::getRoots(Value address) {
  llvm::SmallSetVector<unsigned, 2> roots;
  SetVector<Value> sources;
  sources.insert(address);
  for (unsigned i = 0; i < sources.size(); ++i) {
    Value value = sources[i];
    Operation *op = value.getDefiningOp();
    if (getDefiningBranch(value)) {
      for (OpOperand *incoming : getIncomingOperands(value))
        sources.insert(incoming->get());
    } else if (!op &&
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

bool tilegpu::mayAlias(Operation *lhs, Operation *rhs) {
  if (!getAddress(lhs) || !getAddress(rhs) ||
      lhs->getParentOfType<func::FuncOp>()->hasAttr(tile::kMayAliasAttr))
    return true;
  auto lhsRoots = getRoots(getAddress(lhs));
  auto rhsRoots = getRoots(getAddress(rhs));
  return !lhsRoots || !rhsRoots || llvm::any_of(*lhsRoots, [&](unsigned root) {
    return rhsRoots->contains(root);
  });
}

bool tilegpu::mayPrecede(Operation *first, Operation *second) {
  Operation *common = first->getParentOp();
  while (!common->isAncestor(second))
    common = common->getParentOp();
  if (isa<LoopLikeOpInterface>(common) ||
      common->getParentOfType<LoopLikeOpInterface>())
    return true;
  for (Operation *op = first; op != common; op = op->getParentOp())
    if (Operation *other = op->getBlock()->findAncestorOpInBlock(*second))
      return op != other && op->isBeforeInBlock(other);
  return false;
}
