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

// CHECK-LABEL: @both_parts_load_half_of_a_common_tile
// CHECK-DAG:   box [64, 64]
// CHECK-DAG:   box [32, 64]
// CHECK:       tilegpu.tma_load {{.*}} of %{{[a-z0-9_]*}} : !tilegpu.buffer<64x64xf16
// CHECK:       %[[PART:.*]] = tilegpu.cta_id part
// CHECK:       %[[ROW:.*]] = arith.muli %[[PART]], %c32
// CHECK:       %[[HALF:.*]] = tilegpu.buffer.slice %{{.*}}[%[[ROW]],
// CHECK:       tilegpu.tma_load {{.*}} into %[[HALF]] of %{{.*}} multicast : !tilegpu.buffer<32x64xf16
func.func @both_parts_load_half_of_a_common_tile(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) -> !sum
    attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2>} {
  %one = arith.constant 1 : i64
  %part = tilegpu.cta_id part
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  %a = tile.view_load %view[%part, %i] : !view -> !factor
  %b = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// CHECK-LABEL:   @only_the_used_rows_are_loaded
// CHECK:         box [48, 64]
// CHECK:         tilegpu.tma_load {{.*}} bytes 6144 policy %c1508705875169116160_i64 : !tilegpu.buffer<64x64xf16
// CHECK-NEXT:    tilegpu.ring.commit
func.func @only_the_used_rows_are_loaded(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32},
    %b: !factor, %c: !sum) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  %a = tile.view_load %view[%i, %i] used [48, 64] evict<last>
     : !view -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// Rows of 32 bytes keep the normal policy, 0x1000000000000000.
// CHECK-LABEL: @short_rows_are_not_evicted_first
// CHECK:       tilegpu.tma_load {{.*}} policy %c1152921504606846976_i64
func.func @short_rows_are_not_evicted_first(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32},
    %b: tensor<16x64xf16>, %c: !sum) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !view
  %a = tile.view_load %view[%i, %i] evict<first> : !view -> tensor<64x16xf16>
  %0 = tile.dot %a, %b, %c : tensor<64x16xf16>, tensor<16x64xf16> -> !sum
  return %0 : !sum
}

// 192 rows from the middle of an atom lie within two atoms.
// CHECK-LABEL: @scales_from_the_middle_of_an_atom
// CHECK:       arith.andi %arg1, %c-128
// CHECK:       tilegpu.ring.wait
// CHECK:       %[[ROWS:.*]] = arith.andi %arg1, %c127
// CHECK:       tilegpu.buffer.advance %{{.*}} by %[[ROWS]] : !tilegpu.buffer<256x4xf8E4M3FN
func.func @scales_from_the_middle_of_an_atom(%base: !tile.ptr<f8E4M3FN> {tile.divisibility = 16 : i32},
    %row: i32 {tile.divisibility = 64 : i32}, %i: i32 {tile.divisibility = 128 : i32},
    %pitch: i64 {tile.divisibility = 512 : i32}, %a: tensor<128x64xf4E2M1FN>, %sa: tensor<128x4xf8E4M3FN>,
    %b: tensor<64x256xf4E2M1FN>, %c: tensor<128x256xf32>) -> tensor<128x256xf32> {
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %pitch] : !blocked
  %s = tile.view_load %view[%row, %i] : !blocked -> tensor<256x4xf8E4M3FN>
  %sb = tile.trans %s [1, 0] : tensor<256x4xf8E4M3FN> -> tensor<4x256xf8E4M3FN>
  %0 = tile.dot_scaled %a scale %sa, %b scale %sb, %c used_columns 192
     : tensor<128x64xf4E2M1FN> scale tensor<128x4xf8E4M3FN>,
       tensor<64x256xf4E2M1FN> scale tensor<4x256xf8E4M3FN> -> tensor<128x256xf32>
  return %0 : tensor<128x256xf32>
}
