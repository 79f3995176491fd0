//===- Wgmma.cpp - Dots into registers ------------------------------------===//

#include "Families.h"
#include "Support/Factors.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

static void replaceDot(tile::DotOp dot, Stager &stager, bool lhsIsBound) {
  // The left factor can stay in registers, unless another role could hide the
  // time that it takes to load. One from outside the loop would take up its
  // registers throughout, and `ptxas` can lose those: see AssemblerFaults.cpp.
  stager.turnTo(dot);
  Value lhs = dot.getLhs();
  auto loop = dot->getParentOfType<LoopLikeOpInterface>();
  if (stager.isInPlace(lhs, 1) || (loop && loop.isDefinedOutsideOfLoop(lhs)) ||
      (!lhsIsBound && !findMatrixLoads(lhs, dot->getBlock()).empty()))
    lhs = stager.getFactor(lhs, 1);
  Value rhs = stager.getFactor(dot.getRhs(), 0);
  OpBuilder builder(dot);
  Value sum = WgmmaOp::create(builder, dot.getLoc(), lhs, rhs, dot.getAcc(),
                              getUsedColumns(dot));
  dot.replaceAllUsesWith(
      WgmmaWaitOp::create(builder, dot.getLoc(), sum, 0).getResult());
  dot.erase();
}

void tilegpu::selectWgmma(func::FuncOp kernel, Stager &stager,
                          ReplicationAnalysis &replication) {
  SmallVector<std::pair<tile::DotOp, bool>> dots;
  kernel.walk([&](tile::DotOp dot) {
    dots.emplace_back(dot, replication.isBound(dot.getLhs()));
  });
  for (auto [dot, lhsIsBound] : dots)
    replaceDot(dot, stager, lhsIsBound);
}
