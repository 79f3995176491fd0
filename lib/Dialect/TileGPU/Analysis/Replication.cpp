//===- Replication.cpp - What any role can compute ------------------------===//

#include "quartile/Dialect/TileGPU/Analysis/Replication.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Whether the kernel may learn through `op` that another program has written.
static bool synchronizes(Operation *op) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return load.getIsVolatile();
  return writesGlobalMemory(op) && !op->use_empty();
}

ReplicationAnalysis::ReplicationAnalysis(Operation *kernel) {
  SmallVector<Operation *> loads, writes, synchronizations;
  kernel->walk([&](Operation *op) {
    if (synchronizes(op))
      synchronizations.push_back(op);
    if (writesGlobalMemory(op) && !isa<tile::BarrierOp>(op))
      writes.push_back(op);
    else if (getAddress(op))
      loads.push_back(op);
    if (isa<tile::DotOp, tile::DotScaledOp, RegisterProductOpInterface,
            LoadTensorOp, LoadRemoteOp>(op))
      bind(op);
  });

  for (Operation *load : loads) {
    auto changes = [&](Operation *write) { return mayAlias(write, load); };
    auto orders = [&](Operation *op) { return mayPrecede(op, load); };
    if (llvm::any_of(writes, changes) || llvm::any_of(synchronizations, orders))
      ordered.insert(load);
  }
  ordered.insert_range(synchronizations);
  for (Operation *op : ordered)
    bind(op);

  while (!worklist.empty()) {
    for (OpOperand &use : worklist.pop_back_val().getUses()) {
      SmallVector<Value> outgoing = getOutgoingValues(use);
      for (Value value : outgoing)
        bind(value);
      Operation *user = use.getOwner();
      if (outgoing.empty() && user->getParentOp() != kernel &&
          user->hasTrait<OpTrait::IsTerminator>())
        bind(user->getParentOp());
      else if (outgoing.empty())
        bind(user);
    }
  }
}

void ReplicationAnalysis::bind(Operation *op) {
  if (ops.contains(op))
    return;
  op->walk([&](Operation *nested) {
    ops.insert(nested);
    for (Value result : nested->getResults())
      bind(result);
  });
}

void ReplicationAnalysis::bind(Value value) {
  if (values.insert(value).second)
    worklist.push_back(value);
}
