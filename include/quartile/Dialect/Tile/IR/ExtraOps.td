//===- ExtraOps.td - Libraries, noise and other grids ------*- tablegen -*-===//
//
// Few passes know these ops by name, so they have a header of their own.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_DIALECT_TILE_IR_EXTRAOPS_TD
#define QUARTILE_DIALECT_TILE_IR_EXTRAOPS_TD

include "quartile/Dialect/Tile/IR/TileTypes.td"

class Tile_ExternOp<string mnemonic, list<Trait> traits>
    : Tile_Op<mnemonic, traits> {
  let arguments = (ins Variadic<Tile_Value>:$args, StrAttr:$symbol,
                       DefaultValuedAttr<StrArrayAttr, "{}">:$libraries,
                       OptionalAttr<StrAttr>:$digest, UnitAttr:$ftz,
                       UnitAttr:$contract);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $symbol `(` $args `)` attr-dict `:` functional-type($args, $result)
  }];
  let hasVerifier = 1;
}

def Tile_ExternElementwiseOp
    : Tile_ExternOp<"extern_elementwise", [Pure, Elementwise]> {
  let summary = "Apply a pure function of a library to each element";
  let description = [{
    `symbol` is an LLVM intrinsic, or a function of one of the bitcode files in
    `libraries`, or else of NVIDIA's libdevice. `digest` stands for the contents
    of those files in the cache's key. With `ftz` libdevice takes subnormal f32
    for zero, and with `contract` the function's products and sums may be fused.

        %y = tile.extern_elementwise "__nv_asinf"(%x) {ftz}
           : (tensor<64xf32>) -> tensor<64xf32>
  }];
}

def Tile_ExternCallOp : Tile_ExternOp<"extern_call", [
    MemoryEffects<[MemRead<Tile_GlobalMemory>, MemWrite<Tile_GlobalMemory>]>]> {
  let summary = "Call a function of a library that may have effects";
  let description = [{
    Like `tile.extern_elementwise`, but the function may access any global
    memory, and needs no arguments. Every thread calls it for each element that
    it holds, so several may do so for the same element.

        %rank = tile.extern_call "my_rank"() {libraries = ["ranks.bc"]} : () -> i32
  }];
}

def Tile_RoundRandomOp : Tile_Op<"round_random", [Pure, Elementwise]> {
  let summary = "Round to FP4 or FP8 stochastically";
  let description = [{
    A magnitude between two values of the result's type goes to the larger one if
    its share of the way there, plus `(noise + 0.5) / 256`, reaches 1. `noise` is
    unsigned. Signs, NaN and saturation are as for `arith.truncf`.

    With `hardware`, a GPU that has `cvt.rs` uses it. Which bits of the noise
    each element then gets is not specified.

        %y = tile.round_random %x by %noise
           : tensor<64xf32>, tensor<64xi8> -> tensor<64xf4E2M1FN>
  }];
  let arguments = (ins RankedTensorOf<[F32]>:$src, RankedTensorOf<[I8]>:$noise,
                       UnitAttr:$hardware);
  let results = (outs RankedTensorOf<[F4E2M1FN, F8E4M3FN]>:$result);
  let assemblyFormat = [{
    $src `by` $noise attr-dict `:` type($src) `,` type($noise) `->` type($result)
  }];
}

class Tile_GridOrderOp<string mnemonic>
    : Tile_Op<mnemonic, [MemoryEffects<[MemWrite<Tile_Host>]>]> {
  let assemblyFormat = "attr-dict";
}

def Tile_WaitForGridsOp : Tile_GridOrderOp<"wait_for_grids"> {
  let summary = "Wait until the kernels in front of this one have ended";
  let description = [{
    It need not order any access, since a dependent launch also waits by itself
    in front of the first one.

        tile.wait_for_grids
  }];
}

def Tile_LaunchDependentsOp : Tile_GridOrderOp<"launch_dependents"> {
  let summary = "Let the next kernel start, if it is a dependent launch";
  let description = [{
    A dependent launch does so by itself once it is set up, unless it has this op
    or `tile.wait_for_grids`. Neither does anything on a GPU without such launches.

        tile.launch_dependents
  }];
}

#endif // QUARTILE_DIALECT_TILE_IR_EXTRAOPS_TD
