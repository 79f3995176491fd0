//===- BitSpan.h - Subspaces over GF(2) -------------------------*- C++ -*-===//

#ifndef QUARTILE_LAYOUT_BITSPAN_H
#define QUARTILE_LAYOUT_BITSPAN_H

#include "llvm/ADT/SmallVector.h"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace quartile {

/// The span of up to 64 bit vectors, kept in echelon form.
class BitSpan {
public:
  /// Adds a vector. Returns whether it made the span larger.
  bool insert(uint32_t vector) {
    Row row = reduce({vector, uint64_t{1} << numInserted++});
    if (row.vector)
      rows.push_back(row);
    return row.vector != 0;
  }

  /// The inserted vectors that sum to `vector`, as a bit for each in order.
  std::optional<uint64_t> solve(uint32_t vector) const {
    Row row = reduce({vector, 0});
    return row.vector ? std::nullopt : std::optional(row.terms);
  }

  bool contains(uint32_t vector) const { return solve(vector).has_value(); }
  unsigned getRank() const { return rows.size(); }

private:
  struct Row {
    uint32_t vector;
    uint64_t terms;
  };

  Row reduce(Row row) const {
    for (const Row &pivot : rows)
      if ((row.vector ^ pivot.vector) < row.vector)
        row = {row.vector ^ pivot.vector, row.terms ^ pivot.terms};
    return row;
  }

  llvm::SmallVector<Row, 24> rows;
  unsigned numInserted = 0;
};

} // namespace quartile

#endif // QUARTILE_LAYOUT_BITSPAN_H
