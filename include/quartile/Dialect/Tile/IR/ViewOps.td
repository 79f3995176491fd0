//===- ViewOps.td - Memory access through strided views ----*- tablegen -*-===//

def Tile_MakeViewOp : Tile_Op<"make_view", [Pure, SameVariadicOperandSize,
    TypesMatchWith<"the base points to elements of the view", "result", "base",
                   "getBasePointerType($_self)">]> {
  let summary = "Describe an array in global memory";
  let description = [{
    Strides count elements. An extent below one makes the view empty. All of a
    view must be readable, unless its loads are `confined`.

        %a = tile.make_view %base shape [%m, %k] strides [%lda, %one]
           : !tile.view<2 x f16>
  }];
  let arguments = (ins Tile_PointerType:$base, Variadic<I32>:$shape,
                       Variadic<I64>:$strides);
  let results = (outs Tile_ViewType:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$base, "::mlir::ValueRange":$shape,
                   "::mlir::ValueRange":$strides,
                   CArg<"ViewLayout", "ViewLayout::Strided">:$layout)>
  ];
  let assemblyFormat = [{
    $base `shape` `[` $shape `]` `strides` `[` $strides `]` attr-dict
    `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

defvar Tile_ReadsGlobal = [MemRead<Tile_GlobalMemory>];

def Tile_ViewLoadOp : Tile_Op<"view_load"> {
  let summary = "Read a tile of a view";
  let description = [{
    There is an offset for every axis of the view. The tile covers the last
    axes, and leading offsets pick one batch. Elements outside the extents, at
    negative positions too, are not read: they are `fill`, or all zero bits.

    The view of a `confined` load may reach past its array. Such a load must not
    run where the program would not run it, nor read outside its `used`.

    `used` is the shape of the corner that matters; the rest of the tile may be
    anything. With `unfilled_rows`, so may rows outside the view. `evict` says
    how long caches should keep the tile.

        %x = tile.view_load %a[%m, %k] : !tile.view<2 x f16> -> tensor<128x64xf16>
        %s = tile.view_load %scales[%m, %j] fill (1.0 : f8E4M3FN)
           : !tile.view<2 x f8E4M3FN, blocked> -> tensor<128x4xf8E4M3FN>
  }];
  let arguments = (ins Arg<Tile_ViewType, "", Tile_ReadsGlobal>:$view,
                       Variadic<I32>:$offsets,
                       OptionalAttr<TypedAttrInterface>:$fill,
                       UnitAttr:$confined, UnitAttr:$unfilled_rows,
                       OptionalAttr<DenseI64ArrayAttr>:$used,
                       OptionalAttr<Tile_EvictionPolicyAttr>:$evict);
  let results = (outs Tile_Tile:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$view, "::mlir::ValueRange":$offsets,
                   "::llvm::ArrayRef<int64_t>":$shape,
                   CArg<"::mlir::TypedAttr", "{}">:$fill,
                   CArg<"bool", "false">:$confined)>
  ];
  let assemblyFormat = [{
    $view `[` $offsets `]` (`fill` ` ` `(` $fill^ `)`)?
    (`confined` $confined^)? (`unfilled_rows` $unfilled_rows^)?
    (`used` $used^)? (`evict` `` $evict^)?
    attr-dict `:` qualified(type($view)) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The bits of an element that lies outside the view.
    ::llvm::APInt getFillBits();
  }];
  let hasVerifier = 1;
}

def Tile_ViewStoreOp : Tile_Op<"view_store"> {
  let summary = "Write a tile of a view";
  let description = [{
    Offsets are as for `tile.view_load`. Elements outside the extents are dropped.

        tile.view_store %c[%m, %n], %x : !tile.view<2 x f16>, tensor<128x64xf16>
  }];
  let arguments = (ins Arg<Tile_ViewType, "", [MemWrite<Tile_GlobalMemory>]>:$view,
                       Variadic<I32>:$offsets, Tile_Tile:$value);
  let assemblyFormat = [{
    $view `[` $offsets `]` `,` $value attr-dict
    `:` qualified(type($view)) `,` type($value)
  }];
  let hasVerifier = 1;
}

def Tile_LoadScaledOp : Tile_Op<"load_scaled"> {
  let summary = "Read a tile of a block-scaled tensor";
  let description = [{
    Blocks lie along the last axis. Offsets count values, and the last one must
    be a multiple of the block. Outside the extents values are 0 and scales 1,
    or 0 if they are coded as `tile.apply_scale` describes.
    `used` and `evict` are as for `tile.view_load`.

        %v, %s = tile.load_scaled %values, %scales[%m, %k]
               : !tile.view<2 x f4E2M1FN>, !tile.view<2 x f8E4M3FN, blocked>
              -> tensor<128x64xf4E2M1FN>, tensor<128x4xf8E4M3FN>
  }];
  let arguments = (ins Arg<Tile_ViewType, "", Tile_ReadsGlobal>:$values,
                       Arg<Tile_ViewType, "", Tile_ReadsGlobal>:$scales,
                       Variadic<I32>:$offsets,
                       OptionalAttr<DenseI64ArrayAttr>:$used,
                       OptionalAttr<Tile_EvictionPolicyAttr>:$evict);
  let results = (outs Tile_Tile:$value_tile, Tile_Tile:$scale_tile);
  let assemblyFormat = [{
    $values `,` $scales `[` $offsets `]` (`used` $used^)? (`evict` `` $evict^)? attr-dict
    `:` qualified(type($values)) `,` qualified(type($scales))
    `->` type($value_tile) `,` type($scale_tile)
  }];
  let hasVerifier = 1;
}
