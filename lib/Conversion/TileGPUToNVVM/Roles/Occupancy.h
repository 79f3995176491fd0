//===- Occupancy.h - How many CTAs share an SM ------------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_OCCUPANCY_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_OCCUPANCY_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::lowering {

/// For how many CTAs `ptxas` must leave registers on an SM. Zero lets it
/// choose.
unsigned countResidentCtas(tilegpu::RolesOp roles, const Target &target);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_OCCUPANCY_H
