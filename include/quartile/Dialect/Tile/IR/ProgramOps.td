//===- ProgramOps.td - The grid, hints and debugging -------*- tablegen -*-===//

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins I32Attr:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
  let hasVerifier = 1;
}

def Tile_ProgramIdOp : Tile_GridOp<"program_id"> {
  let summary = "The position of this program along an axis of the grid";
  let description = [{
    The grid is the one the user launched, however programs map to CTAs.

        %m = tile.program_id 0
  }];
}

def Tile_NumProgramsOp : Tile_GridOp<"num_programs"> {
  let summary = "The extent of the grid along an axis";
  let description = [{
        %count = tile.num_programs 1
  }];
}

def Tile_BarrierOp : Tile_Op<"barrier", [
    MemoryEffects<[MemRead<Tile_GlobalMemory>, MemWrite<Tile_GlobalMemory>]>]> {
  let summary = "Order this program's earlier accesses before its later ones";
  let description = [{
    A program's accesses take effect in program order, though different threads
    perform them. The compiler inserts this op where that order needs it, so
    kernels seldom have to.

        tile.barrier
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_HintOp : Tile_Op<"hint", [Pure, AllTypesMatch<["src", "result"]>]> {
  let summary = "Promise something about integers or pointers";
  let description = [{
    Returns `src`. Each attribute has an entry per axis, or one for a scalar.
    Along an axis, aligned runs of `contiguity` elements count up by one, aligned
    runs of `constancy` elements are equal, and each contiguous run starts at a
    multiple of `divisibility` (bytes, for pointers).

        %i = tile.hint %x {contiguity = array<i32: 64>} : tensor<64xi32>
  }];
  let arguments = (ins Tile_Value:$src,
                       OptionalAttr<DenseI32ArrayAttr>:$divisibility,
                       OptionalAttr<DenseI32ArrayAttr>:$contiguity,
                       OptionalAttr<DenseI32ArrayAttr>:$constancy);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$src attr-dict `:` type($src)";
  let hasVerifier = 1;
}

def Tile_InlineAsmOp : Tile_Op<"inline_asm", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Apply a piece of PTX to each element";
  let description = [{
    All operands and results have one shape. Each instance of the assembly takes
    `pack` elements of every operand, and gives as many of every result.
    Elements narrower than 32 bits share registers. `constraints` lists the
    registers as LLVM does, results first.

        %y = tile.inline_asm "tanh.approx.f32 $0, $1;", "=f,f" pack 1 pure (%x)
           : (tensor<64xf32>) -> tensor<64xf32>
  }];
  let arguments = (ins Variadic<Tile_Value>:$args, StrAttr:$assembly,
                       StrAttr:$constraints,
                       ConfinedAttr<I32Attr, [IntPositive]>:$pack,
                       UnitAttr:$pure);
  let results = (outs Variadic<Tile_Value>:$results);
  let assemblyFormat = [{
    $assembly `,` $constraints `pack` $pack (`pure` $pure^)? ` ` `(` $args `)`
    attr-dict `:` functional-type($args, $results)
  }];
  let hasVerifier = 1;
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite<Tile_Host>]>]> {
  let summary = "Stop the kernel unless a condition holds everywhere";
  let description = [{
        tile.assert %ok, "index out of range" : tensor<64xi1>
  }];
  let arguments = (ins Tile_Mask:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
  let hasCanonicalizeMethod = 1;
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite<Tile_Host>]>]> {
  let summary = "Print a line for each element of each operand";
  let description = [{
    `is_signed` says of each operand whether its integers are signed.

        tile.print "offset" signed [true] (%i : tensor<64xi32>)
  }];
  let arguments = (ins Variadic<Tile_Value>:$args, StrAttr:$prefix,
                       DenseBoolArrayAttr:$is_signed, UnitAttr:$hex);
  let assemblyFormat = [{
    $prefix (`hex` $hex^)? `signed` $is_signed attr-dict
    (` ` `(` $args^ `:` type($args) `)`)?
  }];
  let hasVerifier = 1;
}

def Tile_RequireNonNegativeOp : Tile_Op<"require_non_negative", [
    MemoryEffects<[MemWrite<Tile_Host>]>]> {
  let summary = "State a condition that the launcher must check";
  let description = [{
    The function is only valid for launches in which `value` is not negative.
    `value` is arithmetic over arguments, `tile.num_programs` and constants, so
    the host can evaluate it. A launch that fails the check gets a variant
    compiled with `tile.no_tma`, which has fewer such conditions. If it fails
    again it gets one with `tile.unguarded` too, which has none.

        tile.require_non_negative %slack
  }];
  let arguments = (ins I64:$value);
  let assemblyFormat = "$value attr-dict";
  let hasCanonicalizeMethod = 1;
}
