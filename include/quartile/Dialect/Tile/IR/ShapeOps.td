//===- ShapeOps.td - Making and rearranging tiles ----------*- tablegen -*-===//

defvar Tile_UnaryFormat = "$src attr-dict `:` type($src) `->` type($result)";

def Tile_ArangeOp : Tile_Op<"arange", [Pure]> {
  let summary = "Consecutive integers";
  let description = [{
    Element `i` is `start + i`.

        %i = tile.arange 0 : tensor<128xi32>
  }];
  let arguments = (ins I32Attr:$start);
  let results = (outs Tile_TileOf<[I32], "a tile of i32">:$result);
  let builders = [OpBuilder<(ins "int32_t":$start, "int64_t":$size)>];
  let assemblyFormat = "$start attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_SplatOp : Tile_Op<"splat", [Pure,
    TypesMatchWith<"the operand is an element of the result", "result", "src",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A tile with one scalar everywhere";
  let description = [{
        %t = tile.splat %x : tensor<64x32xf32>
  }];
  let arguments = (ins Tile_Element:$src);
  let results = (outs Tile_Tile:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$src, "::llvm::ArrayRef<int64_t>":$shape)>
  ];
  let assemblyFormat = "$src attr-dict `:` type($result)";
  let hasFolder = 1;
}

// An op that takes a tile to another of a given shape.
class Tile_ToShapeOp<string mnemonic>
    : Tile_Op<mnemonic, [Pure, SameOperandsAndResultElementType]> {
  let arguments = (ins Tile_Tile:$src);
  let results = (outs Tile_Tile:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$src, "::llvm::ArrayRef<int64_t>":$shape), [{
      build($_builder, $_state, withShape(src.getType(), shape), src);
    }]>
  ];
  let assemblyFormat = Tile_UnaryFormat;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_BroadcastOp : Tile_ToShapeOp<"broadcast"> {
  let summary = "Repeat a tile along its axes of extent one";
  let description = [{
    The rank stays the same.

        %b = tile.broadcast %x : tensor<64x1xi32> -> tensor<64x32xi32>
  }];
}

def Tile_ReshapeOp : Tile_ToShapeOp<"reshape"> {
  let summary = "Give the same elements, in row-major order, another shape";
  let description = [{
        %column = tile.reshape %x : tensor<64xi32> -> tensor<64x1xi32>
  }];
}

def Tile_TransOp : Tile_InferredOp<"trans", [Pure]> {
  let summary = "Permute the axes of a tile";
  let description = [{
    Axis `i` of the result is axis `order[i]` of `src`.

        %t = tile.trans %x [1, 0] : tensor<64x32xf16> -> tensor<32x64xf16>
  }];
  let arguments = (ins Tile_Tile:$src, DenseI32ArrayAttr:$order);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$src $order attr-dict `:` type($src) `->` type($result)";
  let hasFolder = 1;
}

def Tile_JoinOp : Tile_InferredOp<"join", [Pure, AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Stack two tiles along a new last axis";
  let description = [{
        %j = tile.join %a, %b : tensor<64xf32> -> tensor<64x2xf32>
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)";
}

def Tile_SplitOp : Tile_InferredOp<"split", [Pure, AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Take apart a tile whose last axis has extent two";
  let description = [{
    The inverse of `tile.join`.

        %a, %b = tile.split %j : tensor<64x2xf32> -> tensor<64xf32>
  }];
  let arguments = (ins Tile_Tile:$src);
  let results = (outs Tile_Tile:$lhs, Tile_Tile:$rhs);
  let assemblyFormat = "$src attr-dict `:` type($src) `->` type($lhs)";
  let hasFolder = 1;
}

def Tile_SliceOp : Tile_Op<"slice", [Pure, SameOperandsAndResultElementType]> {
  let summary = "An aligned part of a tile";
  let description = [{
    Each offset is a multiple of the result's extent on that axis.

        %half = tile.slice %x [0, 64] : tensor<16x128xf16> -> tensor<16x64xf16>
  }];
  let arguments = (ins Tile_Tile:$src, DenseI64ArrayAttr:$offsets);
  let results = (outs Tile_Tile:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$src, "::llvm::ArrayRef<int64_t>":$offsets,
                   "::llvm::ArrayRef<int64_t>":$shape), [{
      build($_builder, $_state, withShape(src.getType(), shape), src, offsets);
    }]>
  ];
  let assemblyFormat = "$src $offsets attr-dict `:` type($src) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_UnpackOp : Tile_InferredOp<"unpack", [Pure]> {
  let summary = "Read each byte as two FP4 values";
  let description = [{
    The last axis doubles. The low nibble comes first.

        %v = tile.unpack %bytes : tensor<16x32xi8> -> tensor<16x64xf4E2M1FN>
  }];
  let arguments = (ins Tile_TileOf<[I8], "a tile of bytes">:$src);
  let results = (outs Tile_TileOf<[F4E2M1FN], "a tile of FP4">:$result);
  let assemblyFormat = Tile_UnaryFormat;
  let hasFolder = 1;
}

def Tile_PackOp : Tile_InferredOp<"pack", [Pure]> {
  let summary = "Put pairs of FP4 values into bytes";
  let description = [{
    The inverse of `tile.unpack`.

        %bytes = tile.pack %v : tensor<16x64xf4E2M1FN> -> tensor<16x32xi8>
  }];
  let arguments = (ins Tile_TileOf<[F4E2M1FN], "a tile of FP4">:$src);
  let results = (outs Tile_TileOf<[I8], "a tile of bytes">:$result);
  let assemblyFormat = Tile_UnaryFormat;
  let hasFolder = 1;
}
