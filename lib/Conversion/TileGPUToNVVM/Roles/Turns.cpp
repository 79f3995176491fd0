//===- Turns.cpp - Warpgroups that take turns at the tensor core ----------===//
//
// Each warpgroup has a hardware barrier, at which it waits for the one before
// it to have started a run of `wgmma` ops.
//
// A run holds nothing that another warp could be waiting for. So whatever one
// warpgroup needs during its turn, the others can do before theirs.
//
//===----------------------------------------------------------------------===//

#include "Schedule.h"

#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Layout/NamedLayouts.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

static constexpr unsigned lastBarrier = 15;
static constexpr unsigned meetingThreads = 2 * warpgroupWarps * warpSize;

static bool continuesRun(Operation *op) {
  if (auto wait = dyn_cast<WgmmaWaitOp>(op))
    return wait.getPending() > 0;
  // A wait for a grouped ring joins all warps.
  if (auto wait = dyn_cast<RingWaitOp>(op))
    if (auto ring = wait.getRing().getDefiningOp<RingOp>())
      return !ring.getGrouped();
  return isPure(op) && op->getNumRegions() == 0 && !getScratchBytes(op);
}

LogicalResult Schedule::writeTurns(RoleOp role) {
  unsigned groups = role.getWarps() / warpgroupWarps;
  unsigned numRoles = roles.getBody()->getOperations().size();
  if (role->getPrevNode() || numRoles + groups > lastBarrier)
    return role.emitOpError("can take turns only as the main role, and with a "
                            "free hardware barrier for each warpgroup");
  // Waits for this warpgroup's turn, or gives the next one its own.
  auto meet = [&](Emitter &e, bool isPassing) {
    Value group = e.lshr(getWarpId(e), llvm::Log2_32(warpgroupWarps));
    Value number = e.add(e.bitAnd(e.add(group, isPassing), groups - 1),
                         lastBarrier + 1 - groups);
    LLVM::CallIntrinsicOp::create(
        e,
        e.getStringAttr(isPassing ? "llvm.nvvm.barrier.cta.arrive.aligned.count"
                                  : "llvm.nvvm.barrier.cta.sync.aligned.count"),
        {number, e.i32(meetingThreads)});
  };

  SmallVector<std::pair<WgmmaOp, WgmmaOp>> runs;
  role.walk([&](Block *block) {
    bool isOpen = false;
    for (Operation &op : *block) {
      auto wgmma = dyn_cast<WgmmaOp>(op);
      if (wgmma && isOpen)
        runs.back().second = wgmma;
      else if (wgmma)
        runs.emplace_back(wgmma, wgmma);
      isOpen = wgmma || (isOpen && continuesRun(&op));
    }
  });
  if (runs.empty())
    return success();
  for (auto [first, last] : runs) {
    OpBuilder builder(first);
    Emitter e(builder, first, target);
    meet(e, /*isPassing=*/false);
    e.setInsertionPointAfter(last);
    meet(e, /*isPassing=*/true);
  }

  // The last warpgroup starts the first round, and the first ends the last.
  auto builder = OpBuilder::atBlockBegin(role.getBody());
  Emitter e(builder, &role.getBody()->front(), target);
  auto isGroup = [&](unsigned group) {
    return e.eq(e.lshr(getWarpId(e), llvm::Log2_32(warpgroupWarps)), group);
  };
  e.when(isGroup(groups - 1), [&] { meet(e, /*isPassing=*/true); });
  e.setInsertionPointToEnd(role.getBody());
  e.when(isGroup(0), [&] { meet(e, /*isPassing=*/false); });
  return success();
}
