//===- PointerCopy.h - A pointer load as cp.async copies --------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_POINTERCOPY_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_POINTERCOPY_H

#include "RingLoad.h"

#include "quartile/Dialect/TileGPU/Analysis/AxisAnalysis.h"

namespace quartile::tilegpu {

/// Whether what `load` masks off is what `cp.async` would leave there.
bool fillsWithZeroBits(tile::LoadOp load);

/// Whether a role of its own should copy what `op` loads: a matrix, in a loop,
/// through pointers that come from memory themselves.
bool isGather(mlir::Operation *op);

/// How `cp.async` brings a matrix into shared memory through its pointers.
class PointerCopy : public RingLoad {
public:
  /// Nothing unless `op` loads a matrix, in runs that are long enough.
  static std::optional<PointerCopy> plan(mlir::Operation *op,
                                         const AxisAnalysis &axes);

  void fill(mlir::OpBuilder &builder, mlir::Value buffer,
            mlir::Value slot) override;

private:
  PointerCopy(tile::LoadOp load, unsigned axis, unsigned width)
      : RingLoad(getLoadedMatrix(load, axis), Agent::Copy), load(load),
        axis(axis), width(width) {}

  tile::LoadOp load;
  unsigned axis;
  unsigned width;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_POINTERCOPY_H
