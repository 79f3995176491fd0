//===- Polynomial.h - Integer polynomials over numbered symbols -*- C++ -*-===//

#ifndef QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_POLYNOMIAL_H
#define QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_POLYNOMIAL_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <map>
#include <optional>

namespace quartile::tile {

using SymbolId = unsigned;

/// A product of symbols, in ascending order. The empty product is one.
using Monomial = llvm::SmallVector<SymbolId, 2>;

/// A sum of monomials with coefficients, or else "unknown", which absorbs all
/// arithmetic. A result that is too large to be an address becomes unknown.
class Polynomial {
public:
  Polynomial(int64_t constant = 0) : Polynomial({}, constant) {}
  Polynomial(const Monomial &monomial, int64_t coefficient) {
    add(monomial, coefficient);
  }
  static Polynomial getUnknown();

  bool isKnown() const { return known; }
  std::optional<int64_t> getConstant() const;
  const std::map<Monomial, int64_t> &getTerms() const { return terms; }

  /// The terms that have a symbol for which `test` holds.
  Polynomial getTermsWith(llvm::function_ref<bool(SymbolId)> test) const;

  /// The terms that have `symbol`, each divided by it.
  Polynomial getCoefficientOf(SymbolId symbol) const;

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const {
    return *this + other * -1;
  }
  Polynomial operator*(const Polynomial &other) const;
  bool operator==(const Polynomial &other) const = default;

private:
  void add(const Monomial &monomial, int64_t coefficient);

  std::map<Monomial, int64_t> terms;
  bool known = true;
};

} // namespace quartile::tile

#endif // QUARTILE_LIB_DIALECT_TILE_TRANSFORMS_POLYNOMIAL_H
