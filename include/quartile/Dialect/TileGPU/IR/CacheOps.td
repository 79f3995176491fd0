//===- CacheOps.td - Hints to the L2 cache -----------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_CACHEOPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_CACHEOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_InFirstWaveOp : TileGPU_Op<"in_first_wave", [Pure]> {
  let summary = "Whether this CTA is likely to be among the first that start";
  let description = [{
    ```mlir
    %early = tilegpu.in_first_wave
    ```
  }];
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def TileGPU_PrefetchOp : TileGPU_Op<"prefetch"> {
  let summary = "Start bringing a tile into L2";
  let description = [{
    Neighbours along `axis` are taken to be neighbours in memory. The op changes
    no value that any load sees.

    ```mlir
    tilegpu.prefetch %p if %mask : tensor<4x512xi1, #r> axis 1
        : tensor<4x512x!tile.ptr<i8>, #r>
    ```
  }];
  let arguments = (ins AnyStaticShapeTensor:$ptr,
                       Optional<StaticShapeTensorOf<[I1]>>:$mask,
                       I32Attr:$axis);
  let assemblyFormat = [{
    $ptr (`if` $mask^ `:` type($mask))? `axis` $axis attr-dict `:` type($ptr)
  }];
  let hasVerifier = 1;
}

def TileGPU_TmaPrefetchOp : TileGPU_Op<"tma_prefetch", [
    AttrSizedOperandSegments]> {
  let summary = "Start bringing one box of an array into L2";
  let description = [{
    The operands are those of `tma_load`.

    ```mlir
    tilegpu.tma_prefetch %map[%row, %column]
    ```
  }];
  let arguments = (ins TileGPU_TensorMapType:$map, Variadic<I32>:$coordinates,
                       Optional<I64>:$policy);
  let assemblyFormat = "$map `[` $coordinates `]` (`policy` $policy^)? attr-dict";
  let hasVerifier = 1;
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_CACHEOPS_TD
