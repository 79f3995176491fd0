//===- ClusterOps.td - Programs on clusters ----------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_CLUSTEROPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_CLUSTEROPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_CtaIdOp : TileGPU_Op<"cta_id", [Pure]> {
  let summary = "Which part or split of its program this CTA computes";
  let description = [{
    A part's number is twice that of its `pair`, plus its `half`.

    ```mlir
    %half = tilegpu.cta_id part
    ```
  }];
  let arguments = (ins EnumProp<TileGPU_ClusterAxis>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def TileGPU_JoinPairOp : TileGPU_Op<"join_pair", [
    Pure, SameOperandsAndResultElementType]> {
  let summary = "A right factor whose columns the CTAs of a pair hold half each";
  let description = [{
    Only a dot can use the result.

    ```mlir
    %b = tilegpu.join_pair %half : tensor<64x128xf16> -> tensor<64x256xf16>
    ```
  }];
  let arguments = (ins 2DTensorOf<[AnyFloat, I8]>:$src);
  let results = (outs 2DTensorOf<[AnyFloat, I8]>:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
  let hasVerifier = 1;
}

def TileGPU_SumSplitsOp : TileGPU_Op<"sum_splits"> {
  let summary = "Add up the tiles of all splits, and keep a share of each sum";
  let description = [{
    Split `s` gets the `s`th share along `axis`. The shares are the largest
    power of two that the splits allow, and any further splits get zeros. Tiles
    are added in a fixed order, so the result is the same in every run.

    ```mlir
    %rows = tilegpu.sum_splits %acc axis 0 : tensor<128x64xf32> -> tensor<32x64xf32>
    ```
  }];
  let arguments = (ins Variadic<2DTensorOf<[F32]>>:$tiles,
                       ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<1>]>:$axis);
  let results = (outs Variadic<2DTensorOf<[F32]>>:$shares);
  let assemblyFormat = [{
    $tiles `axis` $axis attr-dict `:` type($tiles) `->` type($shares)
  }];
  let hasVerifier = 1;
}

def TileGPU_LoadRemoteOp : TileGPU_Op<"load_remote"> {
  let summary = "Read a tile from the shared memory of another split";
  let description = [{
    `buffer` names the same place in this CTA's memory. The other split's number
    is `flip`, exclusive-or the low bits of this one's: those below the largest
    power of two that divides the number of splits.

    ```mlir
    %x = tilegpu.load_remote %b flip 2
        : !tilegpu.buffer<32x64xf32, #shared> -> tensor<32x64xf32>
    ```
  }];
  let arguments = (ins Arg<TileGPU_SharedBuffer, "", [MemRead]>:$buffer,
                       I32Attr:$flip);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $buffer `flip` $flip attr-dict `:` qualified(type($buffer)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileGPU_AdviseSplitsOp : TileGPU_Op<"advise_splits"> {
  let summary = "Tell the launcher into how many splits K is worth dividing";
  let description = [{
    `count` is arithmetic over the kernel's arguments. If the grid would leave
    SMs idle, the launcher asks for a variant with up to that `tile.split_k`.

    ```mlir
    tilegpu.advise_splits %count
    ```
  }];
  let arguments = (ins I32:$count);
  let assemblyFormat = "$count attr-dict";
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_CLUSTEROPS_TD
