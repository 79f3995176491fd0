//===- Cluster.h - The other CTAs of a program ------------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_KERNEL_CLUSTER_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_KERNEL_CLUSTER_H

#include "Support/Emitter.h"

namespace quartile::lowering {

/// This CTA's position along `axis` of its cluster.
mlir::Value getCtaId(Emitter &e, tilegpu::ClusterAxis axis);

/// The rank in the cluster of the CTA at a position.
mlir::Value getRank(Emitter &e, mlir::Value part, mlir::Value split);

/// The rank of the first part of this CTA's split.
mlir::Value getFirstRank(Emitter &e);

/// The rank of the CTA that leads this one's pair.
mlir::Value getLeaderRank(Emitter &e);

/// An i16 with a bit for each CTA that differs from this one only along `axis`.
mlir::Value getMask(Emitter &e, tilegpu::ClusterAxis axis);

/// The address of the same place in the shared memory of the CTA `rank`.
mlir::Value getRemoteAddress(Emitter &e, mlir::Value address, mlir::Value rank);

/// What every tcgen05 instruction of the kernel must name.
inline mlir::NVVM::CTAGroupKind getCtaGroup(Emitter &e) {
  return e.cluster.getPair() ? mlir::NVVM::CTAGroupKind::CTA_2
                             : mlir::NVVM::CTAGroupKind::CTA_1;
}

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_KERNEL_CLUSTER_H
