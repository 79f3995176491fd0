//===- IndexOps.td - Tiles whose elements are indices ------*- tablegen -*-===//

def Tile_GatherOp : Tile_InferredOp<"gather", [Pure]> {
  let summary = "Pick elements of a tile along an axis";
  let description = [{
    For axis 1, `result[i, j] = src[i, indices[i, j]]`. The two operands agree in
    all other extents. An index outside the axis gives an unspecified value.

        %y = tile.gather %x[%i] axis 1
           : tensor<8x64xf32>, tensor<8x4xi32> -> tensor<8x4xf32>
  }];
  let arguments = (ins Tile_Tile:$src, Tile_TileOf<[I32], "a tile of i32">:$indices,
                       I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $src `[` $indices `]` `axis` $axis attr-dict
    `:` type($src) `,` type($indices) `->` type($result)
  }];
}

def Tile_HistogramOp : Tile_Op<"histogram", [Pure]> {
  let summary = "Count how often each index occurs";
  let description = [{
    `result[i]` is the number of elements that equal `i`. Others are not counted.

        %counts = tile.histogram %x : tensor<1024xi32> -> tensor<64xi32>
  }];
  let arguments = (ins Tile_TileOf<[I32], "a tile of i32">:$src);
  let results = (outs Tile_TileOf<[I32], "a tile of i32">:$result);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($result)";
  let hasVerifier = 1;
}
