//===- LaunchControl.cpp - Take over clusters that wait to start ----------===//

#include "Kernel/Cluster.h"
#include "Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

/// The first CTA asks for all.
static Lowered lowerTake(Emitter &e, TakeClusterOp,
                         Operands<TakeClusterOp> operands,
                         const Schedule &schedule) {
  bool isCluster = e.cluster.getSize() > 1;
  schedule.inIssuingThread(e, Agent::Tma, [&] {
    Value rank = getRank(e, getCtaId(e, ClusterAxis::Part),
                         getCtaId(e, ClusterAxis::Split));
    e.when(isCluster ? e.eq(rank, 0) : Value(), [&] {
      NVVM::ClusterLaunchControlTryCancelOp::create(
          e, /*multicast=*/isCluster,
          e.toSharedPointer(operands.getBuffer().front()),
          e.toSharedPointer(operands.getSlot().front()));
    });
  });
  return {};
}

static Lowered lowerTaken(Emitter &e, TakenClusterOp,
                          Operands<TakenClusterOp> operands) {
  using enum NVVM::ClusterLaunchControlQueryType;
  Value answer =
      LLVM::LoadOp::create(e, e.getIntegerType(8 * TakeClusterOp::answerBytes),
                           e.toSharedPointer(operands.getBuffer().front()),
                           TakeClusterOp::answerBytes);
  Value isTaken = NVVM::ClusterLaunchControlQueryCancelOp::create(
      e, e.getI1Type(), IS_CANCELED, answer);
  // An answer that names no cluster must not be asked for one.
  auto branch = scf::IfOp::create(e, e.getI32Type(), isTaken,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(branch.thenBlock());
  Value cta = NVVM::ClusterLaunchControlQueryCancelOp::create(
      e, e.getI32Type(), GET_FIRST_CTA_ID_X, answer);
  scf::YieldOp::create(
      e, Value(LLVM::UDivOp::create(e, cta, e.i32(e.cluster.getSize()))));
  e.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(e, e.i32(-1));
  return branch.getResult(0);
}

void lowering::populateLaunchControlPatterns(Patterns &patterns,
                                             const Schedule &schedule) {
  addScheduled(patterns, schedule, lowerTake);
  patterns.add(lowerTaken);
}
