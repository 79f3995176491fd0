//===- ViewCopy.h - A view load as cp.async copies --------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_VIEWCOPY_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_VIEWCOPY_H

#include "BufferedView.h"

namespace quartile::tilegpu {

/// How `cp.async` brings the matrix of a view load into shared memory.
class ViewCopy : public BufferedView {
public:
  /// Fails with the reason why `cp.async` cannot serve `load`.
  static llvm::Expected<ViewCopy> plan(tile::ViewLoadOp load,
                                       AxisAnalysis &axes);

  void fill(mlir::OpBuilder &builder, mlir::Value buffer,
            mlir::Value slot) override;

private:
  ViewCopy(tile::ViewLoadOp load, unsigned innerAxis)
      : BufferedView(load, Agent::Copy, innerAxis) {}

  /// The view with an axis for the bytes of each atom, and two for the atoms.
  tile::MakeViewOp viewAtoms(mlir::ImplicitLocOpBuilder &b);
  int64_t getAtomBytes();
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_VIEWCOPY_H
