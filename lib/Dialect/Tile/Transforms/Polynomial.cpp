//===- Polynomial.cpp - Integer polynomials over numbered symbols ---------===//

#include "Polynomial.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace quartile::tile;

constexpr size_t kMaxTerms = 96;
constexpr size_t kMaxDegree = 8;
constexpr unsigned kCoefficientBits = 48;

Polynomial Polynomial::getUnknown() {
  Polynomial result;
  result.known = false;
  return result;
}

void Polynomial::add(const Monomial &monomial, int64_t coefficient) {
  if (!known || !llvm::isInt<kCoefficientBits>(coefficient) ||
      monomial.size() > kMaxDegree || terms.size() >= kMaxTerms) {
    *this = getUnknown();
    return;
  }
  terms[monomial] += coefficient;
  if (terms[monomial] == 0)
    terms.erase(monomial);
}

std::optional<int64_t> Polynomial::getConstant() const {
  if (!known || (!terms.empty() && !terms.rbegin()->first.empty()))
    return std::nullopt;
  return terms.empty() ? 0 : terms.begin()->second;
}

Polynomial
Polynomial::getTermsWith(llvm::function_ref<bool(SymbolId)> test) const {
  Polynomial result = *this;
  std::erase_if(result.terms, [&](const auto &term) {
    return llvm::none_of(term.first, test);
  });
  return result;
}

Polynomial Polynomial::getCoefficientOf(SymbolId symbol) const {
  Polynomial result = known ? 0 : getUnknown();
  for (const auto &[monomial, coefficient] : terms) {
    Monomial rest = monomial;
    if (auto *found = llvm::find(rest, symbol); found != rest.end()) {
      rest.erase(found);
      result.add(rest, coefficient);
    }
  }
  return result;
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = other.known ? *this : other;
  for (const auto &[monomial, coefficient] : other.terms)
    sum.add(monomial, coefficient);
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product = known && other.known ? 0 : getUnknown();
  for (const auto &[left, a] : terms) {
    for (const auto &[right, b] : other.terms) {
      int64_t coefficient = 0;
      if (llvm::MulOverflow(a, b, coefficient))
        return getUnknown();
      Monomial monomial = left;
      monomial.append(right);
      llvm::sort(monomial);
      product.add(monomial, coefficient);
    }
  }
  return product;
}
