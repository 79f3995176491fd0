//===- PlanOps.td - Who runs an op, and when ---------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_PLANOPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_PLANOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_StageOp : TileGPU_Op<"stage", [HasParent<"::mlir::scf::ForOp">]> {
  let summary = "Run some ops of a loop here, for a later trip";
  let description = [{
    The ops of the loop's body whose `tilegpu.stage` is `name` run at this
    place, for the trip that is `ahead` trips later. So do copies of the ops
    without effects that they need. The result is that of the loop as written.

    ```mlir
    scf.for %k = %c0 to %end step %c64 : i32 {
      tilegpu.stage "loads" ahead 1
      %x = tile.load %p {tilegpu.stage = "loads"} : tensor<64x!tile.ptr<f32>, #r>
    }
    ```
  }];
  let arguments = (ins StrAttr:$name,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<32>]>:$ahead);
  let assemblyFormat = "$name `ahead` $ahead attr-dict";
  let hasVerifier = 1;
}

def TileGPU_SpanOp : TileGPU_Op<"span", [Pure, SameOperandsAndResultType]> {
  let summary = "A factor that one slot is to hold whole";
  let description = [{
    The result is the operand. Dots that multiply slices of it read those from
    that one slot.

    ```mlir
    %whole = tilegpu.span %decoded : tensor<128x256xf16>
    ```
  }];
  let arguments = (ins 2DTensorOf<[AnyFloat]>:$src);
  let results = (outs 2DTensorOf<[AnyFloat]>:$result);
  let assemblyFormat = "$src attr-dict `:` type($src)";
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_PLANOPS_TD
