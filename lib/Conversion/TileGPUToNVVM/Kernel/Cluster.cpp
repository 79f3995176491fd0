//===- Cluster.cpp - The other CTAs of a program --------------------------===//

#include "Cluster.h"

#include "Movement/SharedMemory.h"
#include "Support/Patterns.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;
using namespace quartile::tilegpu;

namespace {
/// The ranks along one axis of a cluster.
struct Ranks {
  Ranks(ClusterAttr cluster, ClusterAxis axis) {
    unsigned parts = cluster.getParts(), halves = std::min(parts, 2u);
    switch (axis) {
    case ClusterAxis::Part:
      count = parts;
      break;
    case ClusterAxis::Split:
      count = cluster.getSplits();
      step = parts;
      break;
    case ClusterAxis::Half:
      count = halves;
      break;
    case ClusterAxis::Pair:
      count = parts / halves;
      step = halves;
      break;
    }
  }
  unsigned count = 1;
  unsigned step = 1;
};
} // namespace

static Value getOwnRank(Emitter &e) {
  return NVVM::ClusterId::create(
      e, e.getI32Type(),
      LLVM::ConstantRangeAttr::get(e.getContext(), 32, 0, e.cluster.getSize()));
}

/// The first rank along an axis other than that of the splits.
static Value getFirst(Emitter &e, Ranks ranks) {
  if (ranks.count == e.cluster.getSize())
    return e.i32(0);
  return e.bitAnd(getOwnRank(e), ~(int64_t{ranks.count - 1} * ranks.step));
}

Value lowering::getCtaId(Emitter &e, ClusterAxis axis) {
  Ranks ranks(e.cluster, axis);
  if (ranks.count == 1)
    return e.i32(0);
  Value id = e.lshr(getOwnRank(e), llvm::Log2_32(ranks.step));
  return axis == ClusterAxis::Split ? id : e.bitAnd(id, ranks.count - 1);
}

Value lowering::getRank(Emitter &e, Value part, Value split) {
  return e.add(e.mul(split, e.cluster.getParts()), part);
}

Value lowering::getFirstRank(Emitter &e) {
  return getFirst(e, Ranks(e.cluster, ClusterAxis::Part));
}

Value lowering::getLeaderRank(Emitter &e) {
  return getFirst(e, Ranks(e.cluster, ClusterAxis::Half));
}

Value lowering::getMask(Emitter &e, ClusterAxis axis) {
  Ranks ranks(e.cluster, axis);
  unsigned bits = 0;
  for (unsigned index : llvm::seq(ranks.count))
    bits |= 1u << index * ranks.step;
  if (ranks.count == e.cluster.getSize())
    return e.constant(e.getI16Type(), bits);
  // LLVM would shift in 16 bits, for which `ptxas` clamps the count each time.
  return e.resize(e.ptx("shl.b32 $0, " + Twine(bits) + ", $1;", e.getI32Type(),
                        getFirst(e, ranks),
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
