//===- StreamDeal.h - Who runs what under stream-K --------------*- C++ -*-===//
//
// The programs that make no full wave, and one more wave, are laid end to end.
// Each cluster gets an equal stretch of them, and then whole programs in turn.
// Five programs on three clusters:
//
//   programs   |  0  |  1  |  2  |  3  |  4  |
//   clusters   |    0    |    1    |    2    |
//
// A cluster goes through its stretch backwards. So what it leaves for the next
// cluster is ready early, and it waits only for clusters that started before
// it.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRID_STREAMDEAL_H
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRID_STREAMDEAL_H

#include "mlir/IR/Builders.h"

namespace quartile::tilegpu {

/// Writes the arithmetic of the deal. All values are i32.
class StreamDeal {
public:
  StreamDeal(mlir::ImplicitLocOpBuilder &b, mlir::Value programs);

  /// A program, and what `tilegpu.own_depth` gives for it.
  struct Turn {
    mlir::Value program;
    std::array<mlir::Value, 4> depth;
  };

  mlir::Value countTurns();
  Turn getTurn(mlir::Value index);

private:
  mlir::ImplicitLocOpBuilder &b;
  mlir::Value programs, cluster, clusters;
  /// How many programs are laid end to end.
  mlir::Value shared;
  /// This cluster's stretch, in 256ths of a program.
  mlir::Value begin, end;
  /// It touches that many programs, up to `endProgram`.
  mlir::Value touched, endProgram;
  /// How many clusters before this one share the first of those.
  mlir::Value earlier;
};

} // namespace quartile::tilegpu

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_GRID_STREAMDEAL_H
