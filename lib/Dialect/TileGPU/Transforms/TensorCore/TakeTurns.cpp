//===- TakeTurns.cpp - Keep warpgroups out of step ------------------------===//
//
// Warpgroups that start their products together also work on them together, and
// the tensor core then idles. If they take turns, it always has one's products.
//
// Expects: the kernel has its residents.
//
//===----------------------------------------------------------------------===//

#include "Budget/Accumulators.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Dialect/TileGPU/Transforms/Passes.h"
#include "quartile/Layout/NamedLayouts.h"

namespace quartile::tilegpu {
#define GEN_PASS_DEF_TAKETURNSPASS
#include "quartile/Dialect/TileGPU/Transforms/Passes.h.inc"
} // namespace quartile::tilegpu

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Warpgroups that hand each other anything would only wait for longer.
static bool joinsWarpgroups(Operation *op) {
  return getScratchBytes(op) || isa<RingAcquireOp>(op);
}

static bool profits(RoleOp role) {
  bool alternates = false;
  WalkResult walk = role.walk([&](scf::ForOp loop) {
    if (loop.getOps<WgmmaOp>().empty())
      return WalkResult::advance();
    alternates = true;
    return WalkResult(
        success(waitsForProducts(loop.getBody()) &&
                llvm::none_of(llvm::make_pointer_range(*loop.getBody()),
                              joinsWarpgroups) &&
                !loop.getOps<StageOp>().empty()));
  });
  return alternates && !walk.wasInterrupted();
}

namespace {
struct TakeTurnsPass : tilegpu::impl::TakeTurnsPassBase<TakeTurnsPass> {
  void runOnOperation() override {
    RolesOp roles = getRoles(getOperation());
    if (!roles)
      return signalPassFailure();
    auto role = cast<RoleOp>(roles.getBody()->front());
    if (roles.getResidents() == 1 && role.getWarps() > warpgroupWarps &&
        !llvm::hasSingleElement(*roles.getBody()) && profits(role))
      role.setInTurns(true);
  }
};
} // namespace
