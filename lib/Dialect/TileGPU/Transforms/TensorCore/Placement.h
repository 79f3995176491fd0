//===- Placement.h - What lies in tensor memory -----------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_PLACEMENT_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_PLACEMENT_H

#include "quartile/Dialect/TileGPU/Analysis/AccumulatorChain.h"
#include "quartile/Dialect/TileGPU/Analysis/Replication.h"
#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace quartile::tilegpu {

/// The way of a sum through one trip of a loop. Between the chains, threads may
/// read it, and change it element by element.
struct Trip {
  mlir::scf::ForOp loop;
  mlir::BlockArgument carried;
  llvm::SmallVector<AccumulatorChain *> chains;
};

/// A sum that loops in one block carry, each passing it straight to the next.
using CarriedSum = llvm::SmallVector<Trip, 1>;

/// What tensor memory holds beside scales and the products of single chains.
struct Placement {
  llvm::SmallVector<CarriedSum, 1> sumsInPlace;
  llvm::DenseSet<mlir::Operation *> dotsWithTensorLhs;
};

/// `chains` are all those of `kernel`, and the result points into them.
Placement choosePlacement(mlir::func::FuncOp kernel,
                          llvm::MutableArrayRef<AccumulatorChain> chains,
                          const Target &target,
                          const ReplicationAnalysis &replication);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_TENSORCORE_PLACEMENT_H
