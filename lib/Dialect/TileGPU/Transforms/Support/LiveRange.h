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

/// Goes through `items`, which have a `range` and are in its order. Each is
/// merged into the first earlier one that has ended and that it `matches`.
template <typename Item>
void mergeInTurns(llvm::MutableArrayRef<Item> items,
                  llvm::function_ref<bool(Item &, Item &)> matches,
                  llvm::function_ref<void(Item &kept, Item &merged)> merge) {
  llvm::SmallVector<Item *> kept;
  for (Item &next : items) {
    auto *earlier = llvm::find_if(kept, [&](Item *each) {
      return each->range.endsBefore(next.range) && matches(*each, next);
    });
    if (earlier == kept.end()) {
      kept.push_back(&next);
      continue;
    }
    (*earlier)->range.include(next.range);
    merge(**earlier, next);
  }
}

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_SUPPORT_LIVERANGE_H
