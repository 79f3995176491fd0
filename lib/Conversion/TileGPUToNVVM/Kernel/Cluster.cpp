//===- Cluster.cpp - The other CTAs of a program --------------------------===//

#include "Cluster.h"

#include "Movement/SharedMemory.h"
#include "Support/Patterns.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

Value lowering::getCtaId(Emitter &e, ClusterAxis axis) {
  unsigned parts = e.cluster.getParts(), size = e.cluster.getSize();
  if ((axis == ClusterAxis::Part ? parts : e.cluster.getSplits()) == 1)
    return e.i32(0);
  Value rank = NVVM::ClusterId::create(
      e, e.getI32Type(),
      LLVM::ConstantRangeAttr::get(e.getContext(), 32, 0, size));
  return axis == ClusterAxis::Part ? e.bitAnd(rank, parts - 1)
                                   : e.lshr(rank, llvm::Log2_32(parts));
}

Value lowering::getRank(Emitter &e, Value part, Value split) {
  return e.add(e.mul(split, e.cluster.getParts()), part);
}

Value lowering::getLeaderRank(Emitter &e) {
  return getRank(e, e.i32(0), getCtaId(e, ClusterAxis::Split));
}

Value lowering::getPartsMask(Emitter &e) {
  if (e.cluster.getSplits() == 1)
    return e.constant(e.getI16Type(), 0b11);
  // LLVM would shift in 16 bits, for which `ptxas` clamps the count each time.
  return e.resize(e.ptx("shl.b32 $0, 3, $1;", e.getI32Type(), getLeaderRank(e),
                        /*hasEffects=*/false)[0],
                  16);
}

Value lowering::getRemoteAddress(Emitter &e, Value address, Value rank) {
  Value pointer =
      NVVM::MapaOp::create(e, e.getType<LLVM::LLVMPointerType>(clusterSpace),
                           e.toSharedPointer(address), rank);
  return LLVM::PtrToIntOp::create(e, e.getI32Type(), pointer);
}

static Lowered lowerCtaId(Emitter &e, CtaIdOp op, Operands<CtaIdOp>) {
  return getCtaId(e, op.getAxis());
}

static Lowered lowerLoadRemote(Emitter &e, LoadRemoteOp op,
                               Operands<LoadRemoteOp> operands) {
  unsigned splits = e.cluster.getSplits();
  Value own = getCtaId(e, ClusterAxis::Split);
  if (!llvm::isPowerOf2_32(splits))
    own = e.bitAnd(own, (splits & -splits) - 1);
  Value rank =
      getRank(e, getCtaId(e, ClusterAxis::Part), e.bitXor(own, op.getFlip()));
  Value origin = getRemoteAddress(e, operands.getBuffer().front(), rank);
  return loadRemote(e, origin, op.getBuffer().getType().getMap(),
                    *getLayout(op.getType()), op.getType())
      .lower(e, op.getType());
}

void lowering::populateClusterPatterns(Patterns &patterns) {
  patterns.add(lowerCtaId, lowerLoadRemote);
}
