//===- TmaOps.td - The copy engine -------------------------*- tablegen -*-===//

#ifndef QUARTILE_DIALECT_TILEGPU_IR_TMAOPS_TD
#define QUARTILE_DIALECT_TILEGPU_IR_TMAOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "quartile/Dialect/TileGPU/IR/TileGPUBase.td"

def TileGPU_TensorMapOp : TileGPU_Op<"tensor_map", [
    Pure, AttrSizedOperandSegments]> {
  let summary = "Describe an array for TMA";
  let description = [{
    The host encodes the map, so the operands must be arithmetic over the
    kernel's arguments. Axes are listed outermost first. The last axis is
    contiguous and has no stride; the other strides count bytes.

    With `padded`, the last axis counts values of FP4, and each takes a byte of
    the box. Its extent, its box and its coordinates are multiples of 128.

    ```mlir
    %map = tilegpu.tensor_map %base[%rows, %columns] strides [%pitch]
        box [128, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
    ```
  }];
  let arguments = (ins AnyType:$base, Variadic<I32>:$extents,
                       Variadic<I64>:$strides, DenseI32ArrayAttr:$box,
                       I32Attr:$elementBytes, I32Attr:$swizzle,
                       UnitAttr:$padded);
  let results = (outs TileGPU_TensorMapType:$result);
  let assemblyFormat = [{
    $base `[` $extents `]` `strides` ` ` `[` $strides `]` `box` $box
    `bytes` $elementBytes `swizzle` $swizzle (`padded` $padded^)? attr-dict `:`
    type($base)
  }];
  let hasVerifier = 1;
}

def TileGPU_TmaLoadOp : TileGPU_Op<"tma_load", [AttrSizedOperandSegments]> {
  let summary = "Start copying one box of an array into a slot";
  let description = [{
    What lies outside the array arrives as zero bytes. With `multicast`, the box
    goes to the same place in all parts of the program; with `by_half` too, only
    in those that are the same half of their pairs. `policy` is an encoded
    eviction policy for the L2 cache. With `bytes`, the box fills only that much
    of the buffer, from its start.

    ```mlir
    tilegpu.tma_load %map[%row, %column] into %a of %slot
        : !tilegpu.buffer<128x64xf16, #shared>
    ```
  }];
  let arguments = (ins TileGPU_TensorMapType:$map, Variadic<I32>:$coordinates,
                       Arg<TileGPU_SharedBuffer, "", [MemWrite]>:$buffer,
                       TileGPU_SlotType:$slot, Optional<I64>:$policy,
                       UnitAttr:$multicast, OptionalAttr<I32Attr>:$bytes,
                       UnitAttr:$by_half);
  let assemblyFormat = [{
    $map `[` $coordinates `]` `into` $buffer `of` $slot (`multicast` $multicast^)?
    (`by_half` $by_half^)? (`bytes` $bytes^)? (`policy` $policy^)? attr-dict `:`
    qualified(type($buffer))
  }];
  let extraClassDeclaration = [{
    /// How many CTAs get the box.
    unsigned countReceivers();
    /// What arrives in each CTA if all of them run the op.
    uint32_t getReceivedBytes();
  }];
  let hasVerifier = 1;
}

def TileGPU_GlobalMemory : Resource<"::quartile::tile::GlobalMemory">;

def TileGPU_TmaStoreOp : TileGPU_Op<"tma_store"> {
  let summary = "Start copying one box from a slot to an array";
  let description = [{
    A box that starts at a negative coordinate is dropped whole. Of any other,
    what lies outside the array is dropped, but a row ends only at a multiple of
    16 bytes.

    The slot's release waits until the box has been read, and the end of the
    role until it has been written. Boxes arrive in any order, except that one
    with `ordered` starts after all earlier ones of its role have arrived.

    ```mlir
    tilegpu.tma_store %map[%row, %column] from %c of %slot
        : !tilegpu.buffer<128x64xf16, #shared>
    ```
  }];
  let arguments = (ins
      Arg<TileGPU_TensorMapType, "", [MemWrite<TileGPU_GlobalMemory>]>:$map,
      Variadic<I32>:$coordinates,
      Arg<TileGPU_SharedBuffer, "", [MemRead]>:$buffer,
      TileGPU_SlotType:$slot, UnitAttr:$ordered);
  let assemblyFormat = [{
    $map `[` $coordinates `]` `from` $buffer `of` $slot (`ordered` $ordered^)?
    attr-dict `:` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

#endif // QUARTILE_DIALECT_TILEGPU_IR_TMAOPS_TD
