// RUN: quartile-opt %s --tilegpu-pair-dots --verify-diagnostics | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-pair-dots --tilegpu-select-mma | FileCheck %s --check-prefix=MMA

#pair = #tilegpu.cluster<parts = 2, pair = true>
!in = !tile.view<2 x f16>
!a = tensor<128x64xf16>
!b = tensor<64x64xf16>
!sum = tensor<128x64xf32>

// CHECK-LABEL: @each_loads_half
// CHECK:       %[[PART:.*]] = tilegpu.cta_id part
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

// CHECK-LABEL: @no_pair
// CHECK-NOT:   tilegpu.join_pair
func.func @no_pair(%a: !a, %c: !sum, %in: !in, %i: i32) -> !sum {
  %b = tile.view_load %in[%i, %i] : !in -> !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}
