//===- Residents.h - How many CTAs are to share an SM -----------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESIDENTS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESIDENTS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// What the kernel asks for, as far as that fits. Otherwise one, unless a loop
/// alternates between the tensor core and other work. Then more warps are worth
/// more than deep rings, as long as each CTA keeps `sharedBytes` and does not
/// spill.
unsigned chooseResidents(RolesOp roles, uint64_t sharedBytes,
                         const Target &target);

/// The most residents that a launch may ask of `roles`, which decode small
/// tiles, in order to fill the SMs evenly. For any other kernel, one.
unsigned adviseResidents(RolesOp roles, const Target &target);

/// Whether two CTAs of a sequential `kernel` fill an SM with compute warps, but
/// only if no other role takes registers. That beats any overlap within one CTA
/// where the work on a product takes as long as the products do.
bool fitsTwiceWithoutRoles(mlir::func::FuncOp kernel, const Target &target);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_RESIDENTS_H
