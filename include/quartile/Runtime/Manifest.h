//===- Manifest.h - How to launch a compiled kernel -------------*- C++ -*-===//
//
// The compiler describes each kernel by a manifest; the launcher reads it. A
// kernel's PTX parameters are its `arguments`, in order, then one 128-byte
// tensor map for each recipe, then, if it is persistent, the three 32-bit
// extents of the grid, then, under stream-K, the address of scratch memory.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_RUNTIME_MANIFEST_H
#define QUARTILE_RUNTIME_MANIFEST_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace quartile {

/// The number of programs along each axis.
using GridSize = std::array<int64_t, 3>;

/// An integer that the host computes from a launch's arguments, in 64 bits.
struct HostExpr {
  enum class Kind : uint8_t {
    Constant,
    /// Argument number `value`: an address, or a sign-extended integer.
    Argument,
    /// The number of programs along axis `value`.
    Grid,
    Add,
    Sub,
    Mul,
    /// Division and remainder truncate, and give 0 for a divisor of 0.
    Div,
    Rem,
    Min,
    Max,
  };

  Kind kind = Kind::Constant;
  int64_t value = 0;
  std::vector<HostExpr> operands;

  /// Wraps where a step does not fit.
  int64_t evaluate(llvm::ArrayRef<int64_t> arguments,
                   const GridSize &grid) const;
  /// Also sets `overflowed` if one does not, and else leaves it as it is.
  int64_t evaluate(llvm::ArrayRef<int64_t> arguments, const GridSize &grid,
                   bool &overflowed) const;
  bool operator==(const HostExpr &) const = default;
};

/// How to encode a tiled tensor map. Axes are listed innermost first.
struct TensorMapRecipe {
  unsigned elementBytes = 1;
  HostExpr address;
  std::vector<HostExpr> extents;
  /// In bytes, for every axis but the innermost.
  std::vector<HostExpr> strides;
  std::vector<unsigned> box;
  /// The swizzle width in bytes, or 0.
  unsigned swizzle = 0;
  /// Whether elements are FP4, padded to `elementBytes` in shared memory.
  bool isPadded = false;

  bool operator==(const TensorMapRecipe &) const = default;
};

enum class ArgumentType : uint8_t { Pointer, I8, I16, I32, I64, F32, F64 };

struct Manifest {
  /// Version 1 lacks persistence, dependent launch and advice. Version 2 lacks
  /// launch control and stream-K, and is written for kernels that use neither.
  static constexpr unsigned currentVersion = 3;

  std::string entry;
  std::string target;
  unsigned threads = 0;
  /// The CTAs of one program.
  std::array<unsigned, 3> cluster = {1, 1, 1};
  /// Whether a row of any number of clusters runs all the programs.
  bool isPersistent = false;
  /// Whether that row must instead have a cluster for each program.
  bool usesLaunchControl = false;
  /// The scratch memory of each CTA, which may hold anything at the start. With
  /// it, the row may have up to `mostSharers` clusters for each program.
  unsigned streamKBytes = 0;
  static constexpr unsigned mostSharers = 2;
  /// Whether the kernel itself waits for the one before it in its stream.
  bool isDependentLaunch = false;
  /// Dynamic shared memory per CTA.
  unsigned sharedBytes = 0;
  std::vector<ArgumentType> arguments;
  /// What each argument is assumed to be a multiple of. A launcher that chose
  /// the kernel by specialising on its arguments need not check.
  std::vector<unsigned> divisibility;

  /// If a recipe yields a map that the driver would refuse, one of
  /// `nonNegative` is negative, or an expression of either overflows, the
  /// launch needs the `no_tma` variant.
  std::vector<TensorMapRecipe> tensorMaps;
  std::vector<HostExpr> nonNegative;

  /// Pairs of pointer arguments. If the arrays of a pair overlap, the launch
  /// needs the `may_alias` variant.
  std::vector<std::array<unsigned, 2>> disjoint;

  /// The pointer arguments that the kernel is known to write through.
  std::vector<unsigned> written;

  /// Advice, which a launcher may ignore: variants that would be faster on a
  /// grid of several waves, or on one that leaves SMs idle.
  bool advisesPersistence = false;
  HostExpr advisedSplits = {HostExpr::Kind::Constant, 1};
  /// The most CTAs that are worth putting on an SM, to fill all evenly.
  unsigned advisedResidents = 1;

  unsigned getClusterSize() const {
    return cluster[0] * cluster[1] * cluster[2];
  }

  std::string toJSON() const;
  static llvm::Expected<Manifest> fromJSON(llvm::StringRef text);
};

} // namespace quartile

#endif // QUARTILE_RUNTIME_MANIFEST_H
