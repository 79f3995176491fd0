// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-prefetch-loads | FileCheck %s

!view = !tile.view<2 x f16>
!factor = tensor<64x64xf16>
!sum = tensor<64x64xf32>

// CHECK-LABEL: @neighbours_share_a_ring
// CHECK:       %[[RING:.*]] = tilegpu.ring ["a", "b"]
// CHECK:       tilegpu.tensor_map %arg0{{.*}} box [64, 64] bytes 2 swizzle 128
// CHECK:       %[[EMPTY:.*]], %[[TO:.*]]:2 = tilegpu.ring.acquire %[[RING]] by tma
// CHECK:       tilegpu.tma_load {{.*}} into %[[TO]]#0 of %[[EMPTY]]
// CHECK:       tilegpu.tma_load {{.*}} into %[[TO]]#1 of %[[EMPTY]]
// CHECK:       tilegpu.ring.commit %[[RING]][%[[EMPTY]]] by tma
// CHECK:       %[[FULL:.*]], %[[FROM:.*]]:2 = tilegpu.ring.wait %[[RING]] by threads
// CHECK-DAG:   %[[A:.*]] = tilegpu.load_shared %[[FROM]]#0
// CHECK-DAG:   %[[B:.*]] = tilegpu.load_shared %[[FROM]]#1
// CHECK:       tile.dot %[[A]], %[[B]]
// CHECK:       tilegpu.ring.release %[[RING]][%[[FULL]]] by threads
func.func @neighbours_share_a_ring(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  %a = tile.view_load %view[%i, %i] : !view -> !factor loc("a")
  %b = tile.view_load %view[%i, %i] : !view -> !factor loc("b")
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @a_use_between_loads_parts_them
// CHECK:       tilegpu.ring ["a"]
// CHECK:       tilegpu.ring ["b"]
func.func @a_use_between_loads_parts_them(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  %a = tile.view_load %view[%i, %i] : !view -> !factor loc("a")
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  %b = tile.view_load %view[%i, %i] : !view -> !factor loc("b")
  %1 = tile.dot %b, %b, %0 : !factor, !factor -> !sum
  return %1 : !sum
}

// CHECK-LABEL:   @a_box_is_one_swizzle_wide
// CHECK:         box [128, 64]
// CHECK-COUNT-2: tilegpu.tma_load {{.*}} : !tilegpu.buffer<128x64xf16
// CHECK-NEXT:    tilegpu.ring.commit
func.func @a_box_is_one_swizzle_wide(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32},
    %c: tensor<128x128xf32>) -> tensor<128x128xf32> {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  %a = tile.view_load %view[%i, %i] : !view -> tensor<128x128xf16>
  %0 = tile.dot %a, %a, %c : tensor<128x128xf16>, tensor<128x128xf16> -> tensor<128x128xf32>
  return %0 : tensor<128x128xf32>
}

// CHECK-LABEL:   @another_fill_is_masked_in
// CHECK:         tilegpu.load_shared
// CHECK-COUNT-2: arith.select
// CHECK:         tile.dot
func.func @another_fill_is_masked_in(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  %a = tile.view_load %view[%i, %i] fill (1.0 : f16) : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// An atom travels as 128 words. Only its padding along K is in doubt here.
// CHECK-LABEL: @blocked_scales
// CHECK:       box [1, 1, 128] bytes 4 swizzle 0
// CHECK:       tilegpu.load_shared
// CHECK:       arith.select
// CHECK-NOT:   arith.select
!blocked = !tile.view<2 x f8E4M3FN, blocked>
func.func @blocked_scales(%base: !tile.ptr<f8E4M3FN> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 128 : i32}, %blocks: i32, %pitch: i64 {tile.divisibility = 512 : i32},
    %v: tensor<128x64xf4E2M1FN>, %b: !factor, %c: tensor<128x64xf32>) -> tensor<128x64xf32> {
  %view = tile.make_view %base shape [%i, %blocks] strides [%pitch, %pitch] : !blocked
  %s = tile.view_load %view[%i, %i] : !blocked -> tensor<128x4xf8E4M3FN>
  %a = tile.apply_scale %v, %s : tensor<128x64xf4E2M1FN>, tensor<128x4xf8E4M3FN> -> tensor<128x64xf16>
  %0 = tile.dot %a, %b, %c : tensor<128x64xf16>, !factor -> tensor<128x64xf32>
  return %0 : tensor<128x64xf32>
}

// CHECK-LABEL: @an_accumulator_is_no_factor
// CHECK-NOT:   tilegpu.ring
// CHECK:       tile.view_load
func.func @an_accumulator_is_no_factor(%base: !tile.ptr<f32> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %a: !factor) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !tile.view<2 x f32>
  %c = tile.view_load %view[%i, %i] : !tile.view<2 x f32> -> !sum
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return %0 : !sum
}
