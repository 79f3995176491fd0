// RUN: quartile-opt %s --tile-flush-weights | FileCheck %s

!scores = tensor<16x16xf32>

// CHECK-LABEL: @weights
// CHECK:       math.exp2 %{{.*}} fastmath<afn>
// CHECK-NOT:   afn
func.func @weights(%s: !scores, %other: !scores, %c: !scores) -> (!scores, !scores) {
  %peak = tile.reduce %s axis 1 : (!scores) -> tensor<16xf32> {
  ^bb0(%a: f32, %b: f32):
    %larger = arith.maxnumf %a, %b : f32
    tile.yield %larger : f32
  }
  %column = tile.reshape %peak : tensor<16xf32> -> tensor<16x1xf32>
  %peaks = tile.broadcast %column : tensor<16x1xf32> -> !scores
  %below = arith.subf %s, %peaks : !scores
  %summed = math.exp2 %below : !scores
  %0 = tile.dot %summed, %c, %c : !scores, !scores -> !scores

  // The peak is not that of these scores.
  %unrelated = arith.subf %other, %peaks : !scores
  %tiny = math.exp2 %unrelated : !scores
  %1 = tile.dot %tiny, %c, %0 : !scores, !scores -> !scores

  // The caller sees each of these.
  %seen = math.exp %below : !scores
  %2 = tile.dot %seen, %c, %1 : !scores, !scores -> !scores
  return %2, %seen : !scores, !scores
}

!halves = tensor<16x16xbf16>

// CHECK-LABEL: @recomputed
// CHECK:       %[[ROOT:.*]] = math.exp2 %{{.*}} fastmath<afn>
// CHECK-NEXT:  arith.mulf %[[ROOT]], %[[ROOT]]
// CHECK-NOT:   afn
func.func @recomputed(%s: !scores, %lse: tensor<16x1xf32>, %v: !halves) -> (!scores, !scores) {
  %totals = tile.broadcast %lse : tensor<16x1xf32> -> !scores
  %below = arith.subf %s, %totals : !scores
  %weights = math.exp2 %below : !scores
  %rounded = arith.truncf %weights : !scores to !halves
  %0 = tile.dot %rounded, %v, %s : !halves, !halves -> !scores

  // The caller sees all the bits of these.
  %seen = math.exp2 %below : !scores
  return %0, %seen : !scores, !scores
}
