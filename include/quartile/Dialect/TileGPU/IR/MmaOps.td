//===- MmaOps.td - The tensor cores ------------------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_MMAOPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_MMAOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_BlockDotOp : TileGPU_Op<"block_dot", [
    Pure, AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Multiply FP4 elementwise and sum each block of a row";
  let description = [{
    Threads compute this, exactly. The shapes give the block, 16 or 32. Work on
    `rhs` is shared where it repeats, so a broadcast should go there.

    ```mlir
    %sums = tilegpu.block_dot %a, %b : tensor<8x512xf4E2M1FN> -> tensor<8x32xf32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F4E2M1FN]>:$lhs, 2DTensorOf<[F4E2M1FN]>:$rhs);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getBlockSize() {
      return getLhs().getType().getDimSize(1) / getType().getDimSize(1);
    }
  }];
}

def TileGPU_CopyScalesOp : TileGPU_Op<"copy_scales", [TileGPU_Issued]> {
  let summary = "Start copying atoms of scales to tensor memory";
  let description = [{
    The tensor core runs copies and MMAs in order, so neither waits for the
    other.

    ```mlir
    tilegpu.copy_scales %s, %t
        : !tilegpu.buffer<128x16xf8E4M3FN, #atoms>, !tilegpu.buffer<128x16xf8E4M3FN, #tmem>
    ```
  }];
  let arguments = (ins Arg<TileGPU_SharedBuffer, "", [MemRead]>:$src,
                       Arg<TileGPU_TensorBuffer, "", [MemWrite]>:$dst);
  let assemblyFormat = [{
    $src `,` $dst attr-dict `:` qualified(type($src)) `,` qualified(type($dst))
  }];
  let hasVerifier = 1;
}

def TileGPU_MmaOp : TileGPU_Op<"mma", [
    SameVariadicOperandSize, TileGPU_Issued, TileGPU_Product]> {
  let summary = "Start multiplying two buffers into tensor memory";
  let description = [{
    Sets `acc` to `lhs` (M x K) times `rhs` (K x N), plus its old value if
    `accumulate` holds. Scales are M x blocks and N x blocks. Only a commit or
    release `by mma` shows that the op has finished. Without scales, `lhs` may
    lie in tensor memory, with a row in each lane. FP4 that meets FP8 is padded.

    With `pair`, each CTA has its own rows of `lhs` and `acc`, half the columns
    of `rhs`, and the scales of all columns. With `columns`, only that many are
    computed, and each CTA of a pair has half of those.

    K is taken in *steps*, an instruction each. With `deep`, 256 of FP4 take
    three steps in place of four. With `step`, the op does only that one. It may
    then leave its part of `lhs` in the tensor core's collector (`keeps`), from
    which the next MMA takes it (`reuses`).

    ```mlir
    tilegpu.mma %a, %b scales(%sa, %sb : !sa, !sb) into %acc accumulate %started
        : !a, !b, !acc
    ```
  }];
  let arguments = (ins
      Arg<TileGPU_BufferType, "", [MemRead]>:$lhs,
      Arg<TileGPU_SharedBuffer, "", [MemRead]>:$rhs,
      Arg<Optional<TileGPU_TensorBuffer>, "", [MemRead]>:$lhsScales,
      Arg<Optional<TileGPU_TensorBuffer>, "", [MemRead]>:$rhsScales,
      Arg<TileGPU_TensorBuffer, "", [MemRead, MemWrite]>:$acc,
      I1:$accumulate, UnitAttr:$pair, OptionalAttr<I32Attr>:$columns,
      UnitAttr:$deep, OptionalAttr<I32Attr>:$step, UnitAttr:$reuses,
      UnitAttr:$keeps);
  let assemblyFormat = [{
    (`pair` $pair^)? $lhs `,` $rhs
    (`scales` `(` $lhsScales^ `,` $rhsScales `:` qualified(type($lhsScales)) `,`
     qualified(type($rhsScales)) `)`)?
    `into` $acc (`columns` $columns^)? (`deep` $deep^)? (`step` $step^)?
    (`reuses` $reuses^)? (`keeps` $keeps^)? `accumulate` $accumulate attr-dict `:`
    qualified(type($lhs)) `,` qualified(type($rhs)) `,` qualified(type($acc))
  }];
  let extraClassDeclaration = [{
    /// The part of K that one instruction takes.
    struct Step {
      int64_t start;
      int64_t depth;
    };
    /// Those that the op does.
    ::llvm::SmallVector<Step> getSteps();
    /// Whether its shapes and layouts allow `deep`.
    bool canBeDeep();
  }];
  let hasVerifier = 1;
}

def TileGPU_WgmmaOp : TileGPU_Op<"wgmma", [
    AllTypesMatch<["acc", "result"]>, TileGPU_Product, TileGPU_RegisterProduct,
    DeclareOpInterfaceMethods<TileGPU_LayoutAnchor, ["getOperandLayout"]>]> {
  let summary = "Start multiplying two tiles into registers";
  let description = [{
    Adds `lhs` (M x K, a buffer or a tensor) times `rhs` (K x N) to `acc`. Until
    a `wgmma_wait` covers the op, its operands are busy and its result may go
    only to another `wgmma`.

    With `columns`, only that many matter. The others may be anything, and take
    no time or registers unless warpgroups divide the columns.

    ```mlir
    %d = tilegpu.wgmma %a, %b, %c : tensor<64x64xf16>, !b, tensor<64x128xf32>
    ```
  }];
  let arguments = (ins
      AnyTypeOf<[TileGPU_SharedBuffer, AnyStaticShapeTensor]>:$lhs,
      TileGPU_SharedBuffer:$rhs, 2DTensorOf<[F32, I32]>:$acc,
      OptionalAttr<I32Attr>:$columns);
  let results = (outs 2DTensorOf<[F32, I32]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $acc (`columns` $columns^)? attr-dict `:` type($lhs) `,`
    qualified(type($rhs)) `,` type($acc)
  }];
  let hasVerifier = 1;
}

def TileGPU_MmaSyncOp : TileGPU_Op<"mma_sync", [
    AllTypesMatch<["acc", "result"]>, SameVariadicOperandSize, TileGPU_Product,
    DeclareOpInterfaceMethods<TileGPU_RegisterProduct, ["needsWait"]>,
    DeclareOpInterfaceMethods<TileGPU_LayoutAnchor, ["getOperandLayout"]>]> {
  let summary = "Multiply two tiles in registers, each warp by itself";
  let description = [{
    Adds `lhs` (M x K) times `rhs` (K x N) to `acc`. Scales are M x blocks and
    blocks x N, and those from `first_block` on apply. With `columns`, only that
    many matter.

    `acc` may have several times M rows. K is then divided into as many
    *shares*, each with its own warps and its own M rows of `acc`. Further warps
    halve the tile along each axis of `cuts` in turn.

    With `row_atoms` or `column_atoms`, warps take the rows or columns in the
    order in which an atom of scales holds them.

    ```mlir
    %d = tilegpu.mma_sync %a, %b, %c cuts [0, 1]
        : tensor<128x16xf16>, tensor<16x128xf16>, tensor<128x128xf32>
    ```
  }];
  let arguments = (ins
      2DTensorOf<[AnyFloat, I8]>:$lhs, 2DTensorOf<[AnyFloat, I8]>:$rhs,
      2DTensorOf<[F32, F64, I32]>:$acc,
      Optional<2DTensorOf<[F8E4M3FN, F8E8M0FNU]>>:$lhsScales,
      Optional<2DTensorOf<[F8E4M3FN, F8E8M0FNU]>>:$rhsScales,
      DenseI32ArrayAttr:$cuts, OptionalAttr<I32Attr>:$columns,
      DefaultValuedOptionalAttr<I32Attr, "0">:$first_block,
      UnitAttr:$row_atoms, UnitAttr:$column_atoms);
  let results = (outs 2DTensorOf<[F32, F64, I32]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $acc
    (`scales` `(` $lhsScales^ `,` $rhsScales `:` type($lhsScales) `,`
     type($rhsScales) `)`)? (`first_block` $first_block^)?
    `cuts` $cuts (`row_atoms` $row_atoms^)? (`column_atoms` $column_atoms^)?
    (`columns` $columns^)? attr-dict `:` type($lhs) `,` type($rhs) `,` type($acc)
  }];
  let extraClassDeclaration = [{
    int64_t getShares() {
      return getType().getDimSize(0) / getLhs().getType().getDimSize(0);
    }
    /// How much of K one instruction takes.
    int64_t getStep();
    /// How many values along K share a scale.
    int64_t getBlockSize();
  }];
  let hasVerifier = 1;
}

def TileGPU_WgmmaWaitOp : TileGPU_Op<"wgmma_wait", [
    AllTypesMatch<["acc", "result"]>, TileGPU_ProductWait,
    DeclareOpInterfaceMethods<TileGPU_LayoutAnchor, ["getOperandLayout"]>]> {
  let summary = "Wait for all but the last `pending` wgmma ops";
  let description = [{
    The accumulator passes through, so that its uses stay behind the wait.

    ```mlir
    %ready = tilegpu.wgmma_wait %d pending 0 : tensor<64x128xf32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F32, I32]>:$acc,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let results = (outs 2DTensorOf<[F32, I32]>:$result);
  let assemblyFormat = "$acc `pending` $pending attr-dict `:` type($acc)";
  let hasVerifier = 1;
}

def TileGPU_RescaleOp : TileGPU_Op<"rescale", [
    Pure, Elementwise, SameOperandsAndResultType]> {
  let summary = "Multiply sums by factors that are mostly 1";
  let description = [{
    A warp whose factors are all 1 skips the multiplication.

    ```mlir
    %scaled = tilegpu.rescale %sums, %factors : tensor<128x64xf32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F32]>:$sums, 2DTensorOf<[F32]>:$factors);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let assemblyFormat = "$sums `,` $factors attr-dict `:` type($result)";
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_MMAOPS_TD
