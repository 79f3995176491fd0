//===- LiveRange.h - When a resource is in use ------------------*- C++ -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_LIVERANGE_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_LIVERANGE_H

#include "mlir/IR/Operation.h"

#include <limits>

namespace quartile::tilegpu {

/// A stretch of a sequential program, as positions in its text.
struct LiveRange {
  unsigned first = std::numeric_limits<unsigned>::max();
  unsigned last = 0;

  bool contains(unsigned position) const {
    return first <= position && position <= last;
  }
  bool endsBefore(LiveRange other) const { return last < other.first; }
  void include(LiveRange other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
};

/// Numbers the ops under `root`. An op's range covers those nested in it.
class Positions {
public:
  explicit Positions(mlir::Operation *root);

  LiveRange getRange(mlir::Operation *op) const { return ranges.lookup(op); }

  /// From the definition of `value` to its last use. A use within a loop lasts
  /// until the loop ends, as later trips need the value too.
  LiveRange getRange(mlir::Value value) const;

private:
  llvm::DenseMap<mlir::Operation *, LiveRange> ranges;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_LIVERANGE_H
