//===- Registers.h - Each role's share of the registers ---------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_REGISTERS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_REGISTERS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// Beside accumulators, addresses and operands need at least this many.
inline constexpr int64_t leastWorkingRegisters = 24;

/// Registers for each thread.
struct RegisterShares {
  /// Takes from the other roles for the one with the accumulators, if an even
  /// share would be tight or the SM has several `residents`.
  RegisterShares(RolesOp roles, unsigned residents, const Target &target);

  /// Writes the shares down, unless they are even.
  void apply(RolesOp roles) const;

  unsigned compute = 0;
  /// Of other roles with whole warpgroups, and of those with less.
  unsigned helper = 0;
  unsigned issuer = 0;
  bool isEven = true;
};

/// What `compute` could hold beside its accumulators and its work on them.
int64_t countSpareRegisters(RoleOp compute, const Target &target);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_REGISTERS_H
