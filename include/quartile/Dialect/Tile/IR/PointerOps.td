//===- PointerOps.td - Memory access through tiles of pointers ------------===//
//
// These ops work element by element, on scalars as on tiles. Their operands and
// results therefore share one shape and, later, one layout.
//
//===----------------------------------------------------------------------===//

class Tile_IsPointee<string name>
    : OptionalTypesMatchWith<name # " has the type that is pointed to", "ptr",
                             name, "getPointeeTileType($_self)">;
def Tile_ResultIsPointee
    : TypesMatchWith<"the result has the type that is pointed to", "ptr",
                     "result", "getPointeeTileType($_self)">;
def Tile_MaskFitsPointers
    : OptionalTypesMatchWith<"the mask has the shape of the pointers", "ptr",
                             "mask", "getMaskType($_self)">;

defvar Tile_CacheHints = (ins
  DefaultValuedAttr<Tile_CacheModifierAttr, "CacheModifier::None">:$cache,
  DefaultValuedAttr<Tile_EvictionPolicyAttr, "EvictionPolicy::Normal">:$evict);

def Tile_AddPtrOp : Tile_Op<"addptr", [Pure, Elementwise,
                                       AllTypesMatch<["ptr", "result"]>]> {
  let summary = "Advance pointers by a signed number of elements";
  let description = [{
        %q = tile.addptr %p, %i : tensor<64x!tile.ptr<f16>>, tensor<64xi32>
  }];
  let arguments = (ins Tile_Pointers:$ptr, Tile_Offsets:$offset);
  let results = (outs Tile_Pointers:$result);
  let assemblyFormat = "$ptr `,` $offset attr-dict `:` type($ptr) `,` type($offset)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_PtrToIntOp : Tile_Op<"ptr_to_int", [Pure, Elementwise]> {
  let summary = "The addresses that pointers hold";
  let description = [{
        %address = tile.ptr_to_int %p : !tile.ptr<f16> -> i64
  }];
  let arguments = (ins Tile_Pointers:$src);
  let results = (outs Tile_Addresses:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
  let hasFolder = 1;
}

def Tile_IntToPtrOp : Tile_Op<"int_to_ptr", [Pure, Elementwise]> {
  let summary = "Pointers to given addresses";
  let description = [{
        %p = tile.int_to_ptr %address : i64 -> !tile.ptr<f16>
  }];
  let arguments = (ins Tile_Addresses:$src);
  let results = (outs Tile_Pointers:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
  let hasFolder = 1;
}

def Tile_LoadOp : Tile_Op<"load", [
    AttrSizedOperandSegments, Tile_ResultIsPointee, Tile_MaskFitsPointers,
    Tile_IsPointee<"other">,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Read through pointers";
  let description = [{
    Where `mask` is false nothing is read, and the result is `other`, or all zero
    bits without one. A volatile load is never moved, merged or removed.

        %x = tile.load %p if %mask else %other : tensor<64x!tile.ptr<f16>>
  }];
  let arguments = !con((ins Tile_Pointers:$ptr, Optional<Tile_Mask>:$mask,
                            Optional<Tile_Value>:$other),
                       Tile_CacheHints, (ins UnitAttr:$is_volatile));
  let results = (outs Tile_Value:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$ptr, CArg<"::mlir::Value", "{}">:$mask), [{
      build($_builder, $_state, ptr, mask, ::mlir::Value(), CacheModifier::None);
    }]>
  ];
  let assemblyFormat = [{
    $ptr (`if` $mask^)? (`else` $other^)?
    oilist(`cache` `` $cache | `evict` `` $evict | `volatile` $is_volatile)
    attr-dict `:` type($ptr)
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store", [Tile_IsPointee<"value">,
                                     Tile_MaskFitsPointers]> {
  let summary = "Write through pointers";
  let description = [{
    Where `mask` is false nothing is written.

        tile.store %p, %x if %mask : tensor<64x!tile.ptr<f16>>
  }];
  let arguments = !con((ins
      Arg<Tile_Pointers, "", [MemWrite<Tile_GlobalMemory>]>:$ptr,
      Tile_Value:$value, Optional<Tile_Mask>:$mask), Tile_CacheHints);
  let assemblyFormat = [{
    $ptr `,` $value (`if` $mask^)? oilist(`cache` `` $cache | `evict` `` $evict)
    attr-dict `:` type($ptr)
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

// An atomic may order accesses to any address, so its effects name no operand.
class Tile_AtomicOp<string mnemonic, list<Trait> traits>
    : Tile_Op<mnemonic, !listconcat(traits, [
        Tile_ResultIsPointee, Tile_IsPointee<"value">,
        MemoryEffects<[MemRead<Tile_GlobalMemory>, MemWrite<Tile_GlobalMemory>]>])> {
  let results = (outs Tile_Value:$result);
  let hasVerifier = 1;
}

def Tile_AtomicRMWOp : Tile_AtomicOp<"atomic_rmw", [Tile_MaskFitsPointers]> {
  let summary = "Update memory atomically and return what it held";
  let description = [{
    Each element is updated once, unless `mask` is false there. `fadd` takes
    f16, bf16, f32 or f64, `xchg` any 32 or 64 bits, and the others i32 or i64.
    `load` and `store` take any bytes, and only read or only write: `load` ignores
    `value`, and `store` returns it.

        %old = tile.atomic_rmw <fadd> <relaxed> <gpu> %p, %x if %mask
             : tensor<64x!tile.ptr<f32>>
  }];
  let arguments = (ins Tile_AtomicKindAttr:$kind, Tile_Pointers:$ptr,
                       Tile_Value:$value, Optional<Tile_Mask>:$mask,
                       Tile_MemoryOrderAttr:$order, Tile_MemoryScopeAttr:$scope);
  let assemblyFormat = [{
    $kind $order $scope $ptr `,` $value (`if` $mask^)? attr-dict `:` type($ptr)
  }];
}

def Tile_AtomicCASOp : Tile_AtomicOp<"atomic_cas", [Tile_IsPointee<"expected">]> {
  let summary = "Compare and swap, and return what memory held";
  let description = [{
    Writes `value` where memory has the bits of `expected`. Elements are 16, 32
    or 64 bits wide.

        %old = tile.atomic_cas <acquire> <gpu> %lock, %zero, %one : !tile.ptr<i32>
  }];
  let arguments = (ins Tile_Pointers:$ptr, Tile_Value:$expected, Tile_Value:$value,
                       Tile_MemoryOrderAttr:$order, Tile_MemoryScopeAttr:$scope);
  let assemblyFormat = [{
    $order $scope $ptr `,` $expected `,` $value attr-dict `:` type($ptr)
  }];
}
