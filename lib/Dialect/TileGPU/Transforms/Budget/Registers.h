//===- Registers.h - Each role's share of the registers ---------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_REGISTERS_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_REGISTERS_H

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

namespace quartile::tilegpu {

/// A role with accumulators gets no more warps than this.
inline constexpr unsigned mostComputeWarps = 16;

/// The fewest warps that can run the dots of the kernel around `op`.
unsigned getLeastComputeWarps(mlir::Operation *op);

/// Beside accumulators, addresses and operands need at least this many.
inline constexpr int64_t leastWorkingRegisters = 24;

/// The registers of each thread that the result of an op takes.
int64_t countRegisters(mlir::Value result);

/// Whether an SM's registers hold that many sums, and a product of that size.
bool fitsBesideAProduct(int64_t sums, const Target &target);

/// The warps of the main role of a sequential `kernel`: those that it asks for,
/// or more if its accumulators need their registers.
unsigned chooseComputeWarps(mlir::func::FuncOp kernel);

/// The registers that each thread of a compute role needs.
struct RegisterNeeds {
  explicit RegisterNeeds(RoleOp compute);

  /// More would not help.
  int64_t ample = 0;
  /// With these, its loops that alternate between the tensor core and other
  /// work do not spill. Zero if it has no such loop.
  int64_t alternating = 0;
};

/// Registers for each thread.
struct RegisterShares {
  /// Takes from the other roles for the compute roles, if an even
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

/// What `compute` could hold beyond one of its needs, with an SM to itself.
int64_t
countSpareRegisters(RoleOp compute, const Target &target,
                    int64_t RegisterNeeds::*need = &RegisterNeeds::ample);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_BUDGET_REGISTERS_H
