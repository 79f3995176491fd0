//===- BufferOps.td - Buffers and registers ----------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_BUFFEROPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_BUFFEROPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_ConvertLayoutOp : TileGPU_Op<"convert_layout", [Pure]> {
  let summary = "Move a tile to another layout in registers";
  let description = [{
    All warps of the role must reach the op, which may use the role's scratch
    memory.

    ```mlir
    %b = tilegpu.convert_layout %a : tensor<64xf32, #a> -> tensor<64xf32, #b>
    ```
  }];
  let arguments = (ins AnyStaticShapeTensor:$src);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
  let hasVerifier = 1;
}

def TileGPU_AllocOp : TileGPU_Op<"alloc"> {
  let summary = "Reserve a buffer for the whole kernel";
  let description = [{
    `offset` counts bytes of shared memory or columns of tensor memory. The
    contents start undefined.

    ```mlir
    %scales = tilegpu.alloc "scales of a" at 256
        : !tilegpu.buffer<128x16xf8E4M3FN, #tmem>
    ```
  }];
  let arguments = (ins StrAttr:$label, OptionalAttr<I32Attr>:$offset);
  let results = (outs Res<TileGPU_BufferType, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    $label (`at` $offset^)? attr-dict `:` qualified(type($result))
  }];
}

def TileGPU_BufferSliceOp : TileGPU_Op<"buffer.slice", [Pure]> {
  let summary = "Name a part of a buffer";
  let description = [{
    Each offset must be a multiple of the result's extent along its axis.

    ```mlir
    %right = tilegpu.buffer.slice %tile[%c0, %c64]
        : !tilegpu.buffer<128x128xf16, #shared> -> !tilegpu.buffer<128x64xf16, #shared>
    ```
  }];
  let arguments = (ins TileGPU_BufferType:$src, Variadic<I32>:$offsets);
  let results = (outs TileGPU_BufferType:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$src, "::mlir::ValueRange":$offsets,
                   "::llvm::ArrayRef<int64_t>":$shape)>
  ];
  let assemblyFormat = [{
    $src `[` $offsets `]` attr-dict `:` qualified(type($src)) `->`
    qualified(type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def TileGPU_BufferAdvanceOp : TileGPU_Op<"buffer.advance", [
    Pure, AllTypesMatch<["src", "result"]>]> {
  let summary = "Name atoms of scales from a later row on";
  let description = [{
    `rows` is 0 or 64, and as many rows at the end become undefined. Only an MMA
    can read the result, and only in tensor memory.

    ```mlir
    %rest = tilegpu.buffer.advance %scales by %rows
        : !tilegpu.buffer<256x16xf8E4M3FN, #tmem>
    ```
  }];
  let arguments = (ins TileGPU_BufferType:$src, I32:$rows);
  let results = (outs TileGPU_BufferType:$result);
  let assemblyFormat = "$src `by` $rows attr-dict `:` qualified(type($src))";
}

def TileGPU_BufferTransOp : TileGPU_Op<"buffer.trans", [Pure]> {
  let summary = "Name a matrix in a buffer with its axes swapped";
  let description = [{
    No data moves: the result's layout is the source's, transposed.

    ```mlir
    %t = tilegpu.buffer.trans %b
        : !tilegpu.buffer<128x64xf16, #a> -> !tilegpu.buffer<64x128xf16, #b>
    ```
  }];
  let arguments = (ins TileGPU_BufferType:$src);
  let results = (outs TileGPU_BufferType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$src)>];
  let assemblyFormat = [{
    $src attr-dict `:` qualified(type($src)) `->` qualified(type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def TileGPU_LoadSharedOp : TileGPU_Op<"load_shared"> {
  let summary = "Read a tile from shared memory, in any layout";
  let description = [{
    ```mlir
    %x = tilegpu.load_shared %b
        : !tilegpu.buffer<128x64xf16, #shared> -> tensor<128x64xf16>
    ```
  }];
  let arguments = (ins Arg<TileGPU_SharedBuffer, "", [MemRead]>:$buffer);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $buffer attr-dict `:` qualified(type($buffer)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileGPU_StoreSharedOp : TileGPU_Op<"store_shared"> {
  let summary = "Write a tile to shared memory, from any layout";
  let description = [{
    ```mlir
    tilegpu.store_shared %x, %b
        : tensor<128x64xf16>, !tilegpu.buffer<128x64xf16, #shared>
    ```
  }];
  let arguments = (ins AnyStaticShapeTensor:$value,
                       Arg<TileGPU_SharedBuffer, "", [MemWrite]>:$buffer);
  let assemblyFormat = [{
    $value `,` $buffer attr-dict `:` type($value) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def TileGPU_CopyAsyncOp : TileGPU_Op<"copy_async", [AttrSizedOperandSegments]> {
  let summary = "Start copying a tile from global to shared memory";
  let description = [{
    Each instruction moves `width` neighbours along `axis`, which must be in
    one thread, contiguous, aligned and masked alike. Masked elements become
    zero bits. Only a commit `by copy` shows that the op has finished. FP4 is
    copied through pointers to bytes, which pair its elements along `axis`.
    Pointers with a third axis lead to the bytes of whole atoms, in the order of
    the buffer's memory.

    `strides` are the bytes between neighbouring pointers along each axis, if
    those are even. A thread then keeps only its first pointer in registers.

    ```mlir
    tilegpu.copy_async %p if %mask : tensor<64x64xi1, #r> into %b axis 1 width 8
        : tensor<64x64x!tile.ptr<f16>, #r>, !tilegpu.buffer<64x64xf16, #shared>
    ```
  }];
  let arguments = (ins Arg<AnyStaticShapeTensor, "", [MemRead]>:$ptr,
                       Optional<StaticShapeTensorOf<[I1]>>:$mask,
                       Arg<TileGPU_SharedBuffer, "", [MemWrite]>:$buffer,
                       I32Attr:$axis, I32Attr:$width, Variadic<I64>:$strides);
  let assemblyFormat = [{
    $ptr (`if` $mask^ `:` type($mask))? `into` $buffer `axis` $axis `width` $width
    (`strides` `[` $strides^ `]`)? attr-dict `:` type($ptr) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def TileGPU_LoadTensorOp : TileGPU_Op<"load_tensor", [
    DeclareOpInterfaceMethods<TileGPU_LayoutAnchor>]> {
  let summary = "Read an accumulator from tensor memory";
  let description = [{
    ```mlir
    %x = tilegpu.load_tensor %acc
        : !tilegpu.buffer<128x64xf32, #tmem> -> tensor<128x64xf32>
    ```
  }];
  let arguments = (ins Arg<TileGPU_TensorBuffer, "", [MemRead]>:$buffer);
  let results = (outs 2DTensorOf<[F32, I32]>:$result);
  let assemblyFormat = [{
    $buffer attr-dict `:` qualified(type($buffer)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileGPU_StoreTensorOp : TileGPU_Op<"store_tensor", [
    DeclareOpInterfaceMethods<TileGPU_LayoutAnchor, ["getOperandLayout"]>]> {
  let summary = "Write an accumulator or a left factor to tensor memory";
  let description = [{
    Each row goes to a lane, with narrow elements packed into its columns. The
    op waits until the thread's part is written. Threads may write a slot that
    they have acquired, or one of an `in_place` ring that they have waited for.

    ```mlir
    tilegpu.store_tensor %p, %b
        : tensor<128x64xf16>, !tilegpu.buffer<128x64xf16, #tmem>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F32, F16, BF16, F8E4M3FN, F8E5M2, I32, I8]>:$value,
                       Arg<TileGPU_TensorBuffer, "", [MemWrite]>:$buffer);
  let assemblyFormat = [{
    $value `,` $buffer attr-dict `:` type($value) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def TileGPU_RescaleTensorOp : TileGPU_Op<"rescale_tensor", [
    DeclareOpInterfaceMethods<TileGPU_LayoutAnchor, ["getOperandLayout"]>]> {
  let summary = "Multiply sums in tensor memory by factors that are mostly 1";
  let description = [{
    It does what `load_tensor`, `rescale` and `store_tensor` would, a few columns
    at a time. A warp whose factors are all 1 does not touch the buffer.

    ```mlir
    tilegpu.rescale_tensor %factors, %b
        : tensor<128x64xf32>, !tilegpu.buffer<128x64xf32, #tmem>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F32]>:$factors,
                       Arg<TileGPU_TensorBuffer, "", [MemRead, MemWrite]>:$buffer);
  let assemblyFormat = [{
    $factors `,` $buffer attr-dict `:` type($factors) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_BUFFEROPS_TD
