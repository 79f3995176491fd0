//===- ReduceOps.td - Reductions and scans -----------------*- tablegen -*-===//

class Tile_CombiningOp<string mnemonic>
    : Tile_InferredOp<mnemonic, [RecursivelySpeculatable, RecursiveMemoryEffects,
                                 SingleBlock]> {
  let regions = (region SizedRegion<1>:$combiner);
  let hasRegionVerifier = 1;
}

def Tile_ReduceOp : Tile_CombiningOp<"reduce"> {
  let summary = "Combine the elements along an axis";
  let description = [{
    Reduces several tiles of one shape together. The combiner takes a scalar of
    each for its left side, then a scalar of each for its right side. It must be
    associative and commutative. The axis is dropped, so rank one gives scalars.

        %sum = tile.reduce %x axis 1 : (tensor<64x32xf32>) -> tensor<64xf32> {
        ^bb0(%a: f32, %b: f32):
          %c = arith.addf %a, %b : f32
          tile.yield %c : f32
        }
  }];
  let arguments = (ins Variadic<Tile_Tile>:$srcs, I32Attr:$axis);
  let results = (outs Variadic<Tile_Value>:$results);
  let assemblyFormat = [{
    $srcs `axis` $axis attr-dict `:` functional-type($srcs, $results) $combiner
  }];
}

def Tile_ScanOp : Tile_CombiningOp<"scan"> {
  let summary = "Combine each element with all before it along an axis";
  let description = [{
    The combiner is as for `tile.reduce`, but need not be commutative: its left
    side is what the scan met first. `reverse` starts from the last element.

        %sums = tile.scan %x axis 0 : (tensor<64xi32>) -> tensor<64xi32> {
        ^bb0(%a: i32, %b: i32):
          %c = arith.addi %a, %b : i32
          tile.yield %c : i32
        }
  }];
  let arguments = (ins Variadic<Tile_Tile>:$srcs, I32Attr:$axis, UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Tile>:$results);
  let assemblyFormat = [{
    $srcs `axis` $axis (`reverse` $reverse^)? attr-dict
    `:` functional-type($srcs, $results) $combiner
  }];
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, ReturnLike,
                                     ParentOneOf<["ReduceOp", "ScanOp"]>]> {
  let summary = "Give the results of a combiner";
  let description = [{
        tile.yield %value, %index : f32, i32
  }];
  let arguments = (ins Variadic<Tile_Element>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}
