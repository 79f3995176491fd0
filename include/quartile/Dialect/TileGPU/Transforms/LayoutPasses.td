//===- LayoutPasses.td - What each thread does -------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTPASSES_TD
#define QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTPASSES_TD

include "mlir/Pass/PassBase.td"

def ExpandViewsPass : Pass<"tilegpu-expand-views", "::mlir::func::FuncOp"> {
  let summary = "Turn accesses to views into masked accesses through pointers";
  let description = [{
    Offsets are computed in 64 bits, one axis at a time, and in a form from
    which alignment can still be proved. FP4 moves as bytes.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTPASSES_TD
