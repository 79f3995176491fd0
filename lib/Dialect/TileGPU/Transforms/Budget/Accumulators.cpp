//===- Accumulators.cpp - The sums that threads hold ----------------------===//

#include "Accumulators.h"

#include "Support/LiveRange.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

int64_t
tilegpu::getAccumulatorRegisters(ArrayRef<RankedTensorType> accumulators,
                                 unsigned numWarps) {
  int64_t words = 0;
  for (RankedTensorType type : accumulators) {
    // Warps that divide the columns hold their padding too.
    constexpr int64_t warpRows = 16;
    bool skipsPadding = type.getDimSize(0) >= warpRows * numWarps;
    int64_t used = type.getNumElements();
    words += (skipsPadding ? used : llvm::PowerOf2Ceil(used)) *
             type.getElementTypeBitWidth() / 32;
  }
  return words / (int64_t{numWarps} * warpSize);
}

/// The values that can take over the registers of the sum in `use`.
static SmallVector<Value> getHeirs(OpOperand &use) {
  Operation *op = use.getOwner();
  auto product = dyn_cast<RegisterProductOpInterface>(op);
  if (isa<ProductWaitOpInterface, ConvertLayoutOp>(op) ||
      (product && &use == &product.getAccMutable()) ||
      (op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1 &&
       op->getResult(0).getType() == use.get().getType()))
    return {op->getResult(0)};
  return getOutgoingValues(use);
}

/// The range of `sum` and of its heirs, other than those that are `claimed`.
static LiveRange claim(Value sum, DenseSet<Value> &claimed,
                       const Positions &positions) {
  LiveRange range;
  SmallVector<Value> worklist = {sum};
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (!claimed.insert(value).second)
      continue;
    range.include(positions.getRange(value));
    for (OpOperand &use : value.getUses())
      llvm::append_range(worklist, getHeirs(use));
  }
  return range;
}

SmallVector<RankedTensorType> tilegpu::getLiveAccumulators(Operation *root) {
  Positions positions(root);
  DenseSet<Value> claimed;
  SmallVector<std::pair<RankedTensorType, LiveRange>> sums;
  root->walk([&](Operation *op) {
    if (!isa<RegisterProductOpInterface, LoadTensorOp>(op) ||
        claimed.contains(op->getResult(0)))
      return;
    Value sum = op->getResult(0);
    auto type = cast<RankedTensorType>(sum.getType());
    if (auto product = dyn_cast<RegisterProductOpInterface>(op))
      if (std::optional<uint32_t> columns = product.getColumns())
        type = RankedTensorType::get({type.getDimSize(0), *columns},
                                     type.getElementType());
    sums.emplace_back(type, claim(sum, claimed, positions));
  });

  SmallVector<RankedTensorType> most;
  for (LiveRange starting : llvm::make_second_range(sums)) {
    SmallVector<RankedTensorType> live;
    for (auto [type, range] : sums)
      if (range.contains(starting.first))
        live.push_back(type);
    if (getAccumulatorRegisters(live, 1) > getAccumulatorRegisters(most, 1))
      most = live;
  }
  return most;
}

SmallVector<RoleOp> tilegpu::findComputeRoles(RolesOp roles) {
  return llvm::filter_to_vector(roles.getOps<RoleOp>(), [&](RoleOp role) {
    return !role->getPrevNode() ||
           contains<RegisterProductOpInterface, LoadTensorOp>(role);
  });
}

/// Whether threads compute with `sum`, on this trip or the next.
static bool isWorkedOn(Value sum, bool isNextTrip = false) {
  return llvm::any_of(sum.getUses(), [&](OpOperand &use) {
    if (!use.getOwner()->hasTrait<OpTrait::IsTerminator>())
      return !isa<RegisterProductOpInterface>(use.getOwner());
    return !isNextTrip && llvm::any_of(getOutgoingValues(use), [](Value next) {
      return isa<BlockArgument>(next) && isWorkedOn(next, true);
    });
  });
}

SmallVector<RegisterProductOpInterface> tilegpu::findOwnProducts(Block *block) {
  return llvm::filter_to_vector(
      block->getOps<RegisterProductOpInterface>(),
      [](RegisterProductOpInterface product) { return !product.needsWait(); });
}

bool tilegpu::waitsForProducts(Block *block) {
  return llvm::any_of(block->getOps<ProductWaitOpInterface>(),
                      [](ProductWaitOpInterface wait) {
                        return isWorkedOn(wait->getResult(0));
                      });
}
