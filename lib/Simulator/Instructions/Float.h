//===- Float.h - Helpers for floating-point instructions --------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_INSTRUCTIONS_FLOAT_H
#define QUARTILE_SIMULATOR_INSTRUCTIONS_FLOAT_H

#include "Instructions/Lanewise.h"
#include "Numerics/Formats.h"

#include <cmath>

namespace quartile::sim {

/// The format of the elements of a floating-point type other than `ue8m0x2`.
FloatFormat getFormat(Type type);

/// Takes `.rn`, `.rz`, `.rm` or `.rp`.
std::optional<Rounding> acceptRounding(Decoder &decoder);

/// Makes a magnitude below `least` a zero of the same sign.
template <typename T>
T flushBelow(T value, T least) {
  return std::abs(value) < least ? std::copysign(T(0), value) : value;
}

/// As `min` and `max` do it: a NaN loses, and -0 is less than +0.
template <typename T>
T pickFloat(T a, T b, bool isMax) {
  bool aIsGreater = a == b ? std::signbit(b) : a > b;
  T ordered = aIsGreater == isMax ? a : b;
  T number = a != a ? b : ordered;
  return b != b ? a : number;
}

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_INSTRUCTIONS_FLOAT_H
