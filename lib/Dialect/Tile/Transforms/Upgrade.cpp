//===- Upgrade.cpp - Spellings of earlier releases ------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/Tile/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace quartile::tile {
#define GEN_PASS_DEF_UPGRADEPASS
#include "quartile/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace quartile::tile

using namespace mlir;
using namespace quartile;
using namespace quartile::tile;

static void upgrade(Operation *op) {
  // Passes ask only whether a flag is there.
  for (StringRef flag :
       {kNoWarpSpecializeAttr, kNoTMAAttr, kUnguardedAttr, kMayAliasAttr})
    if (getSwitch(op, flag) == false)
      op->removeDiscardableAttr(flag);
  TypeSwitch<Operation *>(op).Case<ViewLoadOp, LoadScaledOp>([](auto load) {
    if (Attribute policy = load->removeDiscardableAttr(kOldEvictAttr))
      load.setEvictAttr(cast<EvictionPolicyAttr>(policy));
    if (Attribute shape = load->removeDiscardableAttr(kOldUsedAttr))
      load.setUsedAttr(cast<DenseI64ArrayAttr>(shape));
  });
  if (auto load = dyn_cast<ViewLoadOp>(op);
      load && load->removeDiscardableAttr(kOldConfinedAttr))
    load.setConfined(true);
}

namespace {
struct Upgrade : tile::impl::UpgradePassBase<Upgrade> {
  void runOnOperation() override { getOperation()->walk(upgrade); }
};
} // namespace
