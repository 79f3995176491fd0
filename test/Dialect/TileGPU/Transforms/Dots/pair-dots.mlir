// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-pair-dots --verify-diagnostics | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-pair-dots --tilegpu-select-mma | FileCheck %s --check-prefix=MMA

#pair = #tilegpu.cluster<parts = 2, pair = true>
!in = !tile.view<2 x f16>
!a = tensor<128x64xf16>
!b = tensor<64x64xf16>
!sum = tensor<128x64xf32>

// CHECK-LABEL: @each_loads_half
// CHECK:       %[[PART:.*]] = tilegpu.cta_id half
// CHECK:       %[[START:.*]] = arith.muli %[[PART]], %c32
// CHECK:       %[[COLUMN:.*]] = arith.addi %arg3, %[[START]]
// CHECK:       %[[HALF:.*]] = tile.view_load %arg2[%arg3, %[[COLUMN]]] {{.*}} -> tensor<64x32xf16>
// CHECK-NEXT:  %[[B:.*]] = tilegpu.join_pair %[[HALF]] : tensor<64x32xf16> -> tensor<64x64xf16>
// CHECK-NEXT:  tile.dot %arg0, %[[B]]
// MMA-LABEL:   @each_loads_half
// MMA:         tilegpu.mma pair {{.*}}buffer<64x32xf16{{.*}}buffer<128x64xf32
func.func @each_loads_half(%a: !a, %c: !sum, %in: !in, %i: i32) -> !sum attributes {tilegpu.cluster = #pair} {
  %b = tile.view_load %in[%i, %i] : !in -> !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @needed_whole
// CHECK-SAME:  #tilegpu.cluster<parts = 2>
// CHECK-NOT:   tilegpu.join_pair
// expected-remark @below {{each CTA multiplies on its own, as the right factor is needed whole}}
func.func @needed_whole(%a: !a, %b: !b, %c: !sum) -> !sum attributes {tilegpu.cluster = #pair} {
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// The pointers would be cut along the rows that the first factor needs whole.
// CHECK-LABEL: @needed_along_both_axes
// CHECK-NOT:   tilegpu.join_pair
// expected-remark @below {{each CTA multiplies on its own}}
func.func @needed_along_both_axes(%a: !a, %c: !sum, %p: !tile.ptr<f16>, %i: i32) -> !sum attributes {tilegpu.cluster = #pair} {
  %first = tile.splat %p : tensor<64x1x!tile.ptr<f16>>
  %0:2 = scf.for %k = %i to %i step %i iter_args(%acc = %c, %at = %first) -> (!sum, tensor<64x1x!tile.ptr<f16>>) : i32 {
    %column = tile.load %at : tensor<64x1x!tile.ptr<f16>>
    %b = tile.broadcast %column : tensor<64x1xf16> -> !b
    %turned = tile.trans %b [1, 0] : !b -> !b
    %other = tile.broadcast %column : tensor<64x1xf16> -> !b
    %1 = tile.dot %a, %other, %acc : !a, !b -> !sum
    %2 = tile.dot %a, %turned, %1 : !a, !b -> !sum
    scf.yield %2, %at : !sum, tensor<64x1x!tile.ptr<f16>>
  }
  return %0#0 : !sum
}

// CHECK-LABEL: @no_pair
// CHECK-NOT:   tilegpu.join_pair
func.func @no_pair(%a: !a, %c: !sum, %in: !in, %i: i32) -> !sum {
  %b = tile.view_load %in[%i, %i] : !in -> !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @halves_of_the_used_columns
// CHECK:       %[[HALF:.*]] = tilegpu.cta_id half
// CHECK:       arith.muli %[[HALF]], %c96
// CHECK:       tile.view_load {{.*}} used [64, 96] {{.*}} -> tensor<64x128xf16>
// MMA-LABEL:   @halves_of_the_used_columns
// MMA:         tilegpu.mma pair {{.*}} columns 192
func.func @halves_of_the_used_columns(%a: !a, %c: tensor<128x256xf32>, %in: !in, %i: i32)
    -> tensor<128x256xf32> attributes {tilegpu.cluster = #pair} {
  %b = tile.view_load %in[%i, %i] used [64, 192] : !in -> tensor<64x256xf16>
  %0 = tile.dot %a, %b, %c : !a, tensor<64x256xf16> -> tensor<128x256xf32>
  return %0 : tensor<128x256xf32>
}
