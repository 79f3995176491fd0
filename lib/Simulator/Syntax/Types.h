//===- Types.h - The types and state spaces of PTX --------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_SYNTAX_TYPES_H
#define QUARTILE_SIMULATOR_SYNTAX_TYPES_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>

namespace quartile::sim {

struct Type {
  enum Kind : uint8_t {
    Pred,
    Bits,
    Unsigned,
    Signed,
    Float,
    BFloat,
    TF32,
    E4M3,
    E5M2,
    E2M1,
    UE8M0,
  };

  Kind kind = Bits;
  /// The width of the whole type.
  uint8_t bits = 32;
  /// The number of elements packed in it, as in `f16x2`.
  uint8_t count = 1;

  /// Takes a name without its dot.
  static std::optional<Type> parse(llvm::StringRef name);

  bool isInteger() const { return kind >= Bits && kind <= Signed; }
  bool isSigned() const { return kind == Signed; }
  bool isFloat() const { return kind >= Float; }
  unsigned getElementBits() const { return bits / count; }
  unsigned getBytes() const { return (bits + 7) / 8; }
  bool operator==(const Type &) const = default;
};

constexpr Type predType{Type::Pred, 1};
constexpr Type b16Type{Type::Bits, 16};
constexpr Type b32Type{Type::Bits, 32};
constexpr Type b64Type{Type::Bits, 64};
constexpr Type f32Type{Type::Float, 32};
constexpr Type f64Type{Type::Float, 64};

enum class Space : uint8_t {
  Generic,
  Register,
  Global,
  Const,
  Param,
  Local,
  /// The shared memory of the executing CTA.
  Shared,
  /// The shared memory of any CTA in the cluster.
  SharedCluster,
};

/// Takes a name without its dot.
std::optional<Space> parseSpace(llvm::StringRef name);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_SYNTAX_TYPES_H
