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

def AssignLayoutsPass : Pass<"tilegpu-assign-layouts", "::mlir::func::FuncOp"> {
  let summary = "Decide which thread holds each element of each tile";
  let description = [{
    Layouts spread from the ops that care about them: tensor core ops first,
    then global accesses, then stores to shared memory. A `convert_layout` goes
    where two meet. Index arithmetic is repeated in each layout that needs it.
  }];
  let dependentDialects = ["::quartile::tilegpu::TileGPUDialect"];
}

def InsertBarriersPass
    : Pass<"tilegpu-insert-barriers", "::mlir::func::FuncOp"> {
  let summary = "Keep a role's accesses to memory in program order";
  let description = [{
    Puts a `tile.barrier` between two accesses if one writes, they may touch the
    same bytes, and different threads may perform them. Rings order the accesses
    to their own buffers, but a `transient` one needs a barrier before each fill.
  }];
  let dependentDialects = ["::quartile::tile::TileDialect"];
}

#endif // QUARTILE_DIALECT_TILEGPU_TRANSFORMS_LAYOUTPASSES_TD
