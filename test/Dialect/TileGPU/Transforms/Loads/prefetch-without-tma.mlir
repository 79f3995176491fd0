// RUN: quartile-opt %s --tilegpu-set-target=target=sm_80 --tilegpu-prefetch-loads | FileCheck %s

!view = !tile.view<2 x f16>
!factor = tensor<64x64xf16>
!sum = tensor<64x64xf32>

// Only the offset along K is computed on each trip.
// CHECK-LABEL:   @views_share_a_ring
// CHECK:         %[[RING:.*]] = tilegpu.ring ["a", "b"]
// CHECK:         tile.addptr {{.*}} tensor<64x64x!tile.ptr<f16>>
// CHECK:         scf.for
// CHECK:         tilegpu.ring.acquire %[[RING]] by copy
// CHECK-NOT:     tile.arange
// CHECK-COUNT-2: tilegpu.copy_async {{.*}} axis 1 width 8 strides
// CHECK:         tilegpu.ring.commit %[[RING]]
func.func @views_share_a_ring(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %n: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%n, %n] strides [%pitch, %one] : !view
  %0 = scf.for %k = %n to %n step %n iter_args(%sum = %c) -> !sum : i32 {
    %a = tile.view_load %view[%n, %k] : !view -> !factor loc("a")
    %b = tile.view_load %view[%n, %k] : !view -> !factor loc("b")
    %1 = tile.dot %a, %b, %sum : !factor, !factor -> !sum
    scf.yield %1 : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: @the_least_alignment_sets_the_width
// CHECK:       tilegpu.copy_async {{.*}} axis 0 width 2
func.func @the_least_alignment_sets_the_width(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %n: i32 {tile.divisibility = 16 : i32}, %pitch: i64 {tile.divisibility = 2 : i32}, %c: !sum) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%n, %n] strides [%one, %pitch] : !view
  %a = tile.view_load %view[%n, %n] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @threads_stage_rows_that_may_end_within_a_word
// CHECK:       %[[A:.*]] = tile.view_load
// CHECK:       tilegpu.ring.acquire {{.*}} by threads
// CHECK-NEXT:  tilegpu.store_shared %[[A]]
// CHECK:       %[[READ:.*]] = tilegpu.load_shared
// CHECK:       tile.dot %[[READ]], %[[READ]]
func.func @threads_stage_rows_that_may_end_within_a_word(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32},
    %i: i32 {tile.divisibility = 16 : i32}, %n: i32, %pitch: i64 {tile.divisibility = 8 : i32}, %c: !sum) -> !sum {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%n, %n] strides [%pitch, %one] : !view
  %a = tile.view_load %view[%i, %i] : !view -> !factor
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return %0 : !sum
}

!blocked = !tile.view<2 x f8E4M3FN, blocked>
!scales = tensor<64x8xf8E4M3FN>
!values = tensor<64x128xf4E2M1FN>

// CHECK-LABEL: @atoms_are_copied_as_bytes
// CHECK:       tilegpu.copy_async {{.*}} axis 2 width 16 {{.*}} : tensor<1x2x512x!tile.ptr<i8>>, !tilegpu.buffer<128x8xf8E4M3FN
func.func @atoms_are_copied_as_bytes(%base: !tile.ptr<f8E4M3FN> {tile.divisibility = 16 : i32},
    %n: i32 {tile.divisibility = 128 : i32}, %pitch: i64 {tile.divisibility = 512 : i32},
    %values: !values, %b: tensor<128x64xf16>, %c: !sum) -> !sum {
  %view = tile.make_view %base shape [%n, %n] strides [%pitch, %pitch] : !blocked
  %scales = tile.view_load %view[%n, %n] : !blocked -> !scales
  %a = tile.apply_scale %values, %scales : !values, !scales -> tensor<64x128xf16>
  %0 = tile.dot %a, %b, %c : tensor<64x128xf16>, tensor<128x64xf16> -> !sum
  return %0 : !sum
}
