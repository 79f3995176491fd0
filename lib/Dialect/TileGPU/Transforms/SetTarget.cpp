//===- SetTarget.cpp - Name the GPU to compile for ------------------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"

using namespace mlir;

namespace quartile::tilegpu {
#define GEN_PASS_DEF_SETTARGETPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"

namespace {
struct SetTargetPass : impl::SetTargetPassBase<SetTargetPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    module->setAttr(targetAttrName, StringAttr::get(&getContext(), target));
    // No other instruction multiplies f64.
    module.walk([&](tile::DotOp dot) {
      if (dot.getType().getElementType().isF64())
        addFallback(module, Fallback::MmaSync);
    });
    if (!getTarget(module))
      signalPassFailure();
  }
};
} // namespace
} // namespace quartile::tilegpu
