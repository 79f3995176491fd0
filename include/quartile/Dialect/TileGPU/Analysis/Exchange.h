//===- Exchange.h - Moving elements between threads -------------*- C++ -*-===//
//
// Plans the movement behind layout conversions, reductions, scans and results
// that one thread fetches for several. Memory allocation and the lowering read
// the same plans, so they agree on the scratch memory.
//
// A register layout gives each bit of an element's index to one register, lane
// or warp bit. The layouts here may also leave bits out, as happens midway
// through a reduction.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_ANALYSIS_EXCHANGE_H
#define QUARTILE_DIALECT_TILEGPU_ANALYSIS_EXCHANGE_H

#include "quartile/Layout/LinearLayout.h"
#include "quartile/Target/Target.h"

#include "mlir/IR/Operation.h"

namespace quartile::tilegpu {

/// The bytes of its role's scratch memory that `op` needs, given its layouts.
uint32_t getScratchBytes(mlir::Operation *op);

/// The bits of an element's index that `dim` of `layout` moves.
uint32_t getElementBits(const LinearLayout &layout, Dim dim);

/// The layout of a tensor type. Each thread around `op` has a copy of a scalar.
LinearLayout getThreadLayout(mlir::Type type, mlir::Operation *op);

/// The bits that an element of `type` takes in scratch memory.
unsigned getScratchElementBits(mlir::Type type);

/// Whether warps get from one layout to the other by a few shuffles, or none.
bool staysWithinWarps(const LinearLayout &from, const LinearLayout &to);

/// How elements pass through shared memory without bank conflicts.
struct ScratchPlan {
  ScratchPlan(const LinearLayout &from, const LinearLayout &to,
              unsigned elementBits);

  /// Bits of an element's index that are fixed in each round, and that the
  /// reader keeps in registers.
  uint32_t roundBits = 0;
  /// Where the elements of a round lie.
  LinearLayout layout;
  uint32_t bytes = 0;
};

/// The two sides of a movement.
struct Exchange {
  LinearLayout from;
  LinearLayout to;
};

/// `layout` once the `bits` that it holds in registers and lanes are combined.
LinearLayout dropWithinWarps(const LinearLayout &layout, uint32_t bits);

/// Brings the warps' partial results of a reduction along `axis` together.
Exchange getReduceExchange(const LinearLayout &layout, unsigned axis);

/// For each bit of `axis`, from the lowest: brings the totals of two
/// neighbouring groups into the registers of every thread that has part of one.
std::vector<Exchange> getScanExchanges(const LinearLayout &layout,
                                       unsigned axis);

/// Where threads put a tile so that they can gather from it along an axis.
struct GatherPlan {
  GatherPlan(const LinearLayout &source, unsigned axis, unsigned elementBits);

  /// Bits of an element's index, all in registers, that are fixed in a round.
  uint32_t roundBits = 0;
  /// Where the elements of a round lie.
  LinearLayout layout;
  /// Zero if the tile stays in its registers, for shuffles to fetch from.
  uint32_t bytes = 0;
};

/// Whether only the first holder of each element performs `op`, so that the
/// holders of copies must be sent the result.
bool sharesResult(mlir::Operation *op);

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_ANALYSIS_EXCHANGE_H
