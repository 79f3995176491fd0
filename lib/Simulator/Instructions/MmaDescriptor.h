//===- MmaDescriptor.h - The idesc operand of tcgen05.mma -------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_INSTRUCTIONS_MMADESCRIPTOR_H
#define QUARTILE_SIMULATOR_INSTRUCTIONS_MMADESCRIPTOR_H

#include "Instructions/MatrixOperand.h"

namespace quartile::sim {

enum class MmaKind : uint8_t {
  F16,
  TF32,
  F8F6F4,
  I8,
  MXF8F6F4,
  MXF4,
  MXF4NVF4
};

/// What the opcode says of an MMA.
struct MmaForm {
  MmaKind kind = MmaKind::F16;
  unsigned ctaGroup = 1;
  /// The values of a row that share a scale; 0 without block scaling.
  unsigned blockSize = 0;
  /// Whether the descriptor may ask for K = 96.
  bool mayBeLong = false;
};

struct MmaDescriptor {
  /// Checks `bits`, which ptxas does not.
  MmaDescriptor(uint32_t bits, MmaForm form);

  struct Side {
    ElementFormat format;
    bool negates;
    bool isMNMajor;
    /// The byte of a cell at which the scales start.
    unsigned scaleByte;
  };

  /// Of the whole instruction, over both CTAs of a pair.
  unsigned m;
  unsigned n;
  Side a;
  Side b;
  /// For each row.
  unsigned scaleCount = 0;
  bool hasHalfResult;
  bool saturates;
  bool hasUE8M0Scales;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_INSTRUCTIONS_MMADESCRIPTOR_H
