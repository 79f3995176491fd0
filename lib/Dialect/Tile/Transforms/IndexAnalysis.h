//===- IndexAnalysis.h - Addresses and masks as polynomials -----*- C++ -*-===//
//
// Writes an element of a tile of integers or pointers as a polynomial. The
// element's position is given bit by bit, so that reshaping a tile changes
// nothing, transposing it permutes symbols and broadcasting drops some.
//
// Arithmetic is taken to be exact: as in C, an address whose signed arithmetic
// overflows is undefined.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_INDEXANALYSIS_H
#define QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_INDEXANALYSIS_H

#include "LaunchValues.h"
#include "Polynomial.h"
#include "quartile/Dialect/Tile/IR/Tile.h"

namespace quartile::tile {

/// The largest view that rewrites make. A tile at its edge still has 32-bit
/// positions.
constexpr size_t kMaxViewRank = 5;
constexpr int64_t kMaxExtent = (int64_t(1) << 31) - kMaxTileElements;

/// The integer `value`, or else the nearer of `least` and `most`.
mlir::Value clamp(mlir::ImplicitLocOpBuilder &b, mlir::Value value,
                  int64_t least, int64_t most);

/// The bits of an element's row-major position, the least significant first.
using Position = llvm::SmallVector<SymbolId>;

class IndexAnalysis {
public:
  enum class Kind : uint8_t {
    Bit,     ///< A bit of the position.
    Base,    ///< A pointer argument.
    Launch,  ///< A launch value.
    Trip,    ///< How many trips a loop has finished.
    Varying, ///< Any other scalar.
    Carried, ///< What a loop carries, while its recurrence is being solved.
  };

  explicit IndexAnalysis(LaunchValues &launch) : launch(launch) {}

  /// Fresh symbols for the position in a tile of `elements` elements.
  Position createPosition(int64_t elements);

  /// The element of `value` at `position`, which is empty for a scalar.
  Polynomial evaluate(mlir::Value value, const Position &position);

  /// Adds polynomials that are all non-negative exactly where `mask` is true.
  mlir::LogicalResult evaluateMask(mlir::Value mask, const Position &position,
                                   llvm::SmallVectorImpl<Polynomial> &slacks);

  /// `x % m` and `where(x < m, x, y)` evaluate to `x`. That is right if these
  /// are non-negative.
  llvm::ArrayRef<Polynomial> getAssumptions() const { return assumptions; }

  /// Masks compare wrapped integers, and slacks are exact. This requires the
  /// two to agree, where the launcher can tell.
  bool requireExactComparisons();

  /// The op at which evaluation first gave up.
  mlir::Operation *getObstacle() const { return obstacle; }

  bool is(SymbolId symbol, llvm::ArrayRef<Kind> kinds) const {
    return llvm::is_contained(kinds, symbols[symbol].kind);
  }
  Polynomial getTermsWith(const Polynomial &p,
                          llvm::ArrayRef<Kind> kinds) const {
    return p.getTermsWith([&](SymbolId symbol) { return is(symbol, kinds); });
  }
  mlir::Value getValue(SymbolId symbol) const { return symbols[symbol].value; }

  /// Whether 64-bit arithmetic has been evaluated.
  bool hasSeenWideIntegers() const { return sawWideIntegers; }

  /// Writes `p` as a sum of products: of a counter, which varies by program or
  /// trip, and a stride made of launch values.
  llvm::SmallVector<std::pair<Polynomial, Polynomial>>
  groupByCounter(const Polynomial &p) const;

  Bounds getBounds(const Polynomial &p);

  /// Computes `p`, which has neither bits nor pointers, as an integer of
  /// `type`.
  mlir::Value emit(mlir::ImplicitLocOpBuilder &b, const Polynomial &p,
                   mlir::Type type);

  /// Computes `p`, a pointer argument plus launch values, before all else.
  mlir::Value emitPointer(const Polynomial &p);

private:
  struct Symbol {
    Kind kind;
    mlir::Value value;
    Position position;
    bool operator==(const Symbol &) const = default;
  };

  Polynomial getSymbol(const Symbol &symbol);
  Polynomial evaluateOp(mlir::Operation *op, const Position &position);
  Polynomial evaluateClamp(mlir::Operation *op, const Position &position);
  Polynomial evaluateArgument(mlir::BlockArgument argument,
                              const Position &position);
  Polynomial evaluateLoopResult(mlir::OpResult result,
                                const Position &position);
  Polynomial findStep(mlir::scf::ForOp loop, mlir::BlockArgument carried,
                      const Position &position);
  Bounds getBounds(SymbolId symbol);

  LaunchValues &launch;
  llvm::SmallVector<Symbol> symbols;
  llvm::SmallVector<Polynomial> assumptions;
  bool isInComparison = false;
  /// Each side of each comparison, and each number widened for it, with its
  /// width.
  llvm::SmallVector<std::pair<Polynomial, unsigned>> compared;
  llvm::SmallVector<mlir::Value> solving;
  llvm::DenseMap<mlir::Operation *, mlir::Value> tripCounts;
  mlir::Operation *obstacle = nullptr;
  unsigned steps = 0;
  bool sawWideIntegers = false;
};

} // namespace quartile::tile

#endif // QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_INDEXANALYSIS_H
