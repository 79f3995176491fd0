//===- DotOps.td - Block scales and matrix products --------*- tablegen -*-===//

defvar Tile_NarrowFloats = [F4E2M1FN, F8E4M3FN, F8E5M2];
defvar Tile_ScaleFloats = [F8E4M3FN, F8E8M0FNU];

def Tile_Factor : Tile_MatrixOf<[F8E4M3FN, F8E5M2, F16, BF16, F32, F64, I8],
                                "floats of at least 8 bits, or i8">;
def Tile_NarrowFactor : Tile_MatrixOf<Tile_NarrowFloats, "FP4 or FP8">;
def Tile_MixedFactor : Tile_MatrixOf<[AnyFloat], "floats">;
def Tile_FactorScales : Tile_MatrixOf<Tile_ScaleFloats, "e4m3 or e8m0 scales">;
def Tile_MixedScales : Tile_MatrixOf<!listconcat(Tile_ScaleFloats, [I8]),
                                     "e4m3, e8m0 or coded scales">;
def Tile_Accumulator : Tile_MatrixOf<[F32], "f32">;
def Tile_Sums : Tile_MatrixOf<[F32, F64, I32], "f32, f64 or i32">;
defvar Tile_Precision = DefaultValuedAttr<Tile_DotPrecisionAttr, "DotPrecision::TF32">;
defvar Tile_Count = DefaultValuedOptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative]>, "0">;

def Tile_ApplyScaleOp : Tile_Op<"apply_scale", [Pure]> {
  let summary = "Multiply each block of values by its scale";
  let description = [{
    The product, times `2^gain`, is taken in f32 and rounded once to the result's
    type.

    Scales of FP4 may be *coded* as i8, for which decoding is cheapest. Code
    `8 e + m` means `2^(e - 29) * (1 + m / 8)` for an `e` from 9 to 30; code 0
    means zero and 255 NaN. Other codes below 248 may only scale zeros.

    Only coded scales give e4m3, with a `gain` of 5. That is exact, as a block
    that is not all zeros must then have a power of two of at least `2^-10`.

        %x = tile.apply_scale %v, %s
           : tensor<128x64xf4E2M1FN>, tensor<128x4xf8E4M3FN> -> tensor<128x64xf16>
  }];
  let arguments = (ins
      Tile_TileOf<Tile_NarrowFloats, "a tile of FP4 or FP8">:$values,
      Tile_TileOf<!listconcat(Tile_ScaleFloats, [I8]),
                  "a tile of e4m3, e8m0 or coded scales">:$scales,
      DefaultValuedOptionalAttr<SI32Attr, "0">:$gain);
  let results = (outs
      Tile_TileOf<[F8E4M3FN, F16, BF16, F32],
                  "a tile of e4m3, f16, bf16 or f32">:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$values, "::mlir::Value":$scales,
                   "::mlir::Type":$elementType, CArg<"int32_t", "0">:$gain), [{
      build($_builder, $_state, withElementType(values.getType(), elementType),
            values, scales, gain);
    }]>
  ];
  let assemblyFormat = [{
    $values `,` $scales (`gain` $gain^)? attr-dict
    `:` type($values) `,` type($scales) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The axis that the blocks lie along, and how many values share a scale.
    unsigned getBlockAxis();
    int64_t getBlockSize();
    bool hasCodedScales();
  }];
  let hasVerifier = 1;
}

class Tile_ProductOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic,
              !listconcat(traits, [Pure, AllTypesMatch<["acc", "result"]>])> {
  let results = (outs Tile_Accumulator:$result);
  let hasVerifier = 1;
}

def Tile_DotOp : Tile_ProductOp<"dot"> {
  let summary = "Add the product of two matrices to an accumulator";
  let description = [{
    `result[m, n]` is `acc[m, n]` plus the sum of `lhs[m, k] * rhs[k, n]`, added
    in no particular order. The factors have one type, except that the two FP8
    types mix. Sums of i8 are i32 and wrap, those of f64 are f64, and all others
    are f32.

    Factors of f32 keep ten bits of mantissa unless `precision` asks for more.
    The tile pipeline decomposes such dots, so later stages see only tf32.

    Some tensor cores sum products of FP8 in fewer bits than f32 has. Unless
    `max_imprecise` is 0, no more than that many products are summed so, and
    `acc` is added in f32.

    Unless `used_columns` is 0, the columns beyond it may be anything.

        %d = tile.dot %a, %b, %c
           : tensor<64x32xf16>, tensor<32x128xf16> -> tensor<64x128xf32>
  }];
  let arguments = (ins Arg<Tile_Factor, "M x K">:$lhs,
                       Arg<Tile_Factor, "K x N">:$rhs,
                       Arg<Tile_Sums, "M x N">:$acc,
                       Tile_Precision:$precision,
                       Tile_Count:$max_imprecise, Tile_Count:$used_columns);
  let results = (outs Tile_Sums:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $acc (`precision` `` $precision^)?
    (`max_imprecise` $max_imprecise^)? (`used_columns` $used_columns^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

def Tile_DotScaledOp : Tile_ProductOp<"dot_scaled"> {
  let summary = "A dot of two block-scaled matrices";
  let description = [{
    As `tile.dot`, with each value multiplied exactly by the scale of its block.
    Blocks lie along K. Both factors are NVFP4 (FP4, an e4m3 scale per 16), or
    both are MX (FP4 or FP8, an e8m0 scale per 32).

        %d = tile.dot_scaled %a scale %sa, %b scale %sb, %c
           : tensor<128x64xf4E2M1FN> scale tensor<128x4xf8E4M3FN>,
             tensor<64x128xf4E2M1FN> scale tensor<4x128xf8E4M3FN>
          -> tensor<128x128xf32>
  }];
  let arguments = (ins Arg<Tile_NarrowFactor, "M x K">:$lhs,
                       Arg<Tile_FactorScales, "M x K/block">:$lhs_scales,
                       Arg<Tile_NarrowFactor, "K x N">:$rhs,
                       Arg<Tile_FactorScales, "K/block x N">:$rhs_scales,
                       Arg<Tile_Accumulator, "M x N">:$acc,
                       Tile_Count:$used_columns);
  let assemblyFormat = [{
    $lhs `scale` $lhs_scales `,` $rhs `scale` $rhs_scales `,` $acc
    (`used_columns` $used_columns^)? attr-dict
    `:` type($lhs) `scale` type($lhs_scales) `,` type($rhs) `scale` type($rhs_scales)
    `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// How many values along K share a scale.
    int64_t getBlockSize();
  }];
}

def Tile_DotMixedOp : Tile_ProductOp<"dot_mixed", [AttrSizedOperandSegments]> {
  let summary = "A dot of a plain matrix and a block-scaled one";
  let description = [{
    Exactly one factor has scales, and its blocks lie along K. No tensor core
    does this, so the tile pipeline rewrites it into `tile.dot`. The scales may
    be coded, as `tile.apply_scale` describes.

        %d = tile.dot_mixed %a, %b scale %sb, %c
           : tensor<16x64xbf16>,
             tensor<64x128xf4E2M1FN> scale tensor<2x128xf8E8M0FNU>
          -> tensor<16x128xf32>
  }];
  let arguments = (ins Tile_Accumulator:$acc,
                       Tile_MixedFactor:$lhs, Optional<Tile_MixedScales>:$lhs_scales,
                       Tile_MixedFactor:$rhs, Optional<Tile_MixedScales>:$rhs_scales,
                       Tile_Precision:$precision);
  let assemblyFormat = [{
    $lhs (`scale` $lhs_scales^)? `,` $rhs (`scale` $rhs_scales^)? `,` $acc
    (`precision` `` $precision^)? attr-dict
    `:` type($lhs) (`scale` type($lhs_scales)^)? `,`
    type($rhs) (`scale` type($rhs_scales)^)? `->` type($result)
  }];
}
