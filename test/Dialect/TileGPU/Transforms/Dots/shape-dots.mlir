// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-shape-dots | FileCheck %s --check-prefixes=CHECK,TCGEN05
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-shape-dots | FileCheck %s --check-prefixes=CHECK,WGMMA

!lhs = tensor<16x64xf16>
!rhs = tensor<64x128xf16>
!sum = tensor<16x128xf32>

// The accumulator is transposed on its way into and out of the loop.
// CHECK-LABEL: @few_rows_are_transposed
// CHECK:       %[[INIT:.*]] = tile.trans %arg2
// CHECK:       %[[SUM:.*]] = scf.for {{.*}} = %[[INIT]]) -> (tensor<128x16xf32>)
// CHECK:         tile.dot {{.*}} : tensor<128x64xf16>, tensor<64x16xf16>
// CHECK:       tile.trans %[[SUM]]
func.func @few_rows_are_transposed(%a: !lhs, %b: !rhs, %c: !sum, %n: i32) -> !sum {
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !sum : i32 {
    %next = tile.dot %a, %b, %acc : !lhs, !rhs -> !sum
    scf.yield %next : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: @swapping_is_refused
// CHECK-NOT:   tile.trans
// CHECK:       tile.dot {{.*}} -> tensor<{{64|128}}x128xf32>
func.func @swapping_is_refused(%a: !lhs, %b: !rhs, %c: !sum) -> !sum
    attributes {tile.swap_operands = false} {
  %0 = tile.dot %a, %b, %c : !lhs, !rhs -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @swapping_is_asked_for
// CHECK:       tile.dot {{.*}} -> tensor<128x256xf32>
func.func @swapping_is_asked_for(%a: tensor<256x64xf16>, %b: !rhs, %c: tensor<256x128xf32>)
    -> tensor<256x128xf32> attributes {tile.swap_operands = true} {
  %0 = tile.dot %a, %b, %c : tensor<256x64xf16>, !rhs -> tensor<256x128xf32>
  return %0 : tensor<256x128xf32>
}

// CHECK-LABEL: @rows_and_columns_are_padded
// TCGEN05:     %[[DOT:.*]] = tile.dot {{.*}} -> tensor<128x16xf32>
// WGMMA:       %[[DOT:.*]] = tile.dot {{.*}} -> tensor<64x8xf32>
// CHECK-NEXT:  %[[NARROW:.*]] = tile.slice %[[DOT]] [0, 0]
// CHECK-NEXT:  tile.slice %[[NARROW]] [0, 0] {{.*}} -> tensor<16x4xf32>
func.func @rows_and_columns_are_padded(%a: !lhs, %b: tensor<64x4xf16>, %c: tensor<16x4xf32>)
    -> tensor<16x4xf32> {
  %0 = tile.dot %a, %b, %c : !lhs, tensor<64x4xf16> -> tensor<16x4xf32>
  return %0 : tensor<16x4xf32>
}

// CHECK-LABEL: @a_view_load_just_grows
// TCGEN05:     %[[A:.*]] = tile.view_load {{.*}} -> tensor<128x64xf16>
// WGMMA:       %[[A:.*]] = tile.view_load {{.*}} -> tensor<64x64xf16>
// CHECK:       tile.dot %[[A]],
func.func @a_view_load_just_grows(%base: !tile.ptr<f16>, %i: i32, %stride: i64,
    %b: tensor<64x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %view = tile.make_view %base shape [%i, %i] strides [%stride, %stride] : !tile.view<2 x f16>
  %a = tile.view_load %view[%i, %i] : !tile.view<2 x f16> -> !lhs
  %0 = tile.dot %a, %b, %c : !lhs, tensor<64x16xf16> -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}

// CHECK-LABEL: @depth_is_padded_with_zeros
// CHECK:       %[[ZERO:.*]] = arith.constant dense<0.0{{.*}}> : tensor<128x16xf16>
// CHECK:       %[[A:.*]] = arith.select %{{.*}}, %{{.*}}, %[[ZERO]]
// CHECK:       %[[B:.*]] = arith.select {{.*}} tensor<16x16xf16>
// CHECK:       tile.dot %[[A]], %[[B]], %arg2
func.func @depth_is_padded_with_zeros(%a: tensor<128x4xf16>, %b: tensor<4x16xf16>,
    %c: tensor<128x16xf32>) -> tensor<128x16xf32> {
  %0 = tile.dot %a, %b, %c : tensor<128x4xf16>, tensor<4x16xf16> -> tensor<128x16xf32>
  return %0 : tensor<128x16xf32>
}

// CHECK-LABEL: @the_decoded_factor_goes_left
// CHECK:       %[[PLAIN:.*]] = tile.trans %arg0
// CHECK:       tile.dot %{{.*}}, %[[PLAIN]],
func.func @the_decoded_factor_goes_left(%a: tensor<128x64xf16>, %v: tensor<64x128xf4E2M1FN>,
    %s: tensor<4x128xf8E4M3FN>, %c: tensor<128x128xf32>) -> tensor<128x128xf32> {
  %b = tile.apply_scale %v, %s : tensor<64x128xf4E2M1FN>, tensor<4x128xf8E4M3FN> -> !rhs
  %0 = tile.dot %a, %b, %c : tensor<128x64xf16>, !rhs -> tensor<128x128xf32>
  return %0 : tensor<128x128xf32>
}

// The factor that both dots share is decoded once, so it is the one to stage.
// CHECK-LABEL: @a_shared_factor_goes_right
// CHECK:       %[[SHARED:.*]] = tile.apply_scale
// CHECK:       %[[FIRST:.*]] = tile.trans %[[SHARED]]
// CHECK:       tile.dot %{{.*}}, %[[FIRST]],
// CHECK:       %[[SECOND:.*]] = tile.trans %[[SHARED]]
// CHECK:       tile.dot %{{.*}}, %[[SECOND]],
!square = tensor<128x128xf16>
!squares = tensor<128x128xf32>
func.func @a_shared_factor_goes_right(%v: tensor<128x128xf4E2M1FN>, %s: tensor<128x8xf8E4M3FN>,
    %t: tensor<8x128xf8E4M3FN>, %c: !squares) -> (!squares, !squares) {
  %a = tile.apply_scale %v, %s : tensor<128x128xf4E2M1FN>, tensor<128x8xf8E4M3FN> -> !square
  %b = tile.apply_scale %v, %t : tensor<128x128xf4E2M1FN>, tensor<8x128xf8E4M3FN> -> !square
  %d = tile.apply_scale %v, %t : tensor<128x128xf4E2M1FN>, tensor<8x128xf8E4M3FN> -> !square
  %0 = tile.dot %a, %b, %c : !square, !square -> !squares
  %1 = tile.dot %a, %d, %c : !square, !square -> !squares
  return %0, %1 : !squares, !squares
}

// Only what the program reads of a confined load is used.
// CHECK-LABEL: @a_confined_load_grows
// CHECK:       tile.view_load {{.*}} confined used [16, 64] {{.*}} -> tensor<{{64|128}}x64xf16>
func.func @a_confined_load_grows(%base: !tile.ptr<f16>, %i: i32, %pitch: i64,
    %b: tensor<64x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%i, %i] strides [%pitch, %one] : !tile.view<2 x f16>
  %a = tile.view_load %view[%i, %i] confined : !tile.view<2 x f16> -> !lhs
  %0 = tile.dot %a, %b, %c : !lhs, tensor<64x16xf16> -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}

// CHECK-LABEL: @an_unmasked_load_is_repeated
// CHECK:       tile.view_load {{.*}} -> tensor<16x64xf16>
// CHECK:       tile.broadcast
func.func @an_unmasked_load_is_repeated(%view: !tile.view<2 x f16>, %i: i32,
    %b: tensor<64x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %a = tile.view_load %view[%i, %i] confined : !tile.view<2 x f16> -> !lhs
  %0 = tile.dot %a, %b, %c : !lhs, tensor<64x16xf16> -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}

// Each CTA of a pair supplies at least one instruction's columns.
// CHECK-LABEL: @a_swapped_pair
// CHECK-SAME:  #tilegpu.cluster<parts = 2, pair = true>
// TCGEN05:     tile.dot {{.*}} -> tensor<128x32xf32>
func.func @a_swapped_pair(%a: !lhs, %b: !rhs, %c: !sum) -> !sum
    attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true, swapped = true>} {
  %0 = tile.dot %a, %b, %c : !lhs, !rhs -> !sum
  return %0 : !sum
}
