//===- TmaCopy.h - A view load as TMA copies --------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_TMACOPY_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_TMACOPY_H

#include "BufferedView.h"
#include "Support/MappedView.h"

namespace quartile::tilegpu {

/// How TMA brings the matrix of a view load into shared memory.
class TmaCopy : public BufferedView {
public:
  /// Fails with the reason why TMA cannot serve `load`.
  static llvm::Expected<TmaCopy> plan(tile::ViewLoadOp load,
                                      AxisAnalysis &axes);

  void fill(mlir::OpBuilder &builder, mlir::Value buffer,
            mlir::Value slot) override;

private:
  TmaCopy(tile::ViewLoadOp load, MappedView view)
      : BufferedView(load, Agent::Tma, view.getInnerAxis()), view(view) {}

  /// Boxes start at multiples of this many rows of the buffer.
  int64_t getLeastRows();
  void planMulticast();
  /// The part of the buffer that this CTA's instructions fill, from its start.
  llvm::SmallVector<int64_t> getFilledShape();

  MappedView view;
  /// What tells apart the CTAs that need the same tile, unless none do.
  std::optional<ClusterAxis> sharers;
  /// Each of them loads one piece for all. This many lie along each axis.
  std::array<int64_t, 2> pieces = {1, 1};
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LOADS_TMACOPY_H
