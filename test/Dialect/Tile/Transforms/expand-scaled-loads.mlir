// RUN: quartile-opt %s --tile-expand-scaled-loads | FileCheck %s

!values = !tile.view<1 x f4E2M1FN>
!scales = !tile.view<1 x f8E4M3FN>
!value_tile = tensor<64xf4E2M1FN>
!scale_tile = tensor<4xf8E4M3FN>

// CHECK-LABEL: @visible_scales_are_one_past_the_edge
// CHECK-NOT:   tile.assert
// CHECK:       %[[J:.*]] = arith.divsi %arg2, %c16
// CHECK:       tile.view_load %arg1[%[[J]]] fill (1.0
func.func @visible_scales_are_one_past_the_edge(
    %v: !values, %s: !scales, %k: i32 {tile.divisibility = 16 : i32}) -> !scale_tile {
  %0:2 = tile.load_scaled %v, %s[%k] : !values, !scales -> !value_tile, !scale_tile
  return %0#1 : !scale_tile
}

// CHECK-LABEL: @unknown_start_is_checked_once
// CHECK:       tile.assert {{.*}} "the K offset is not a multiple of the block size 16"
// CHECK-NEXT:  scf.for
// CHECK-NOT:   {{tile.assert|fill}}
func.func @unknown_start_is_checked_once(%v: !values, %s: !scales, %start: i32, %end: i32) {
  %step = arith.constant 64 : i32
  scf.for %k = %start to %end step %step : i32 {
    %0:2 = tile.load_scaled %v, %s[%k] : !values, !scales -> !value_tile, !scale_tile
    %1 = tile.apply_scale %0#0, %0#1 : !value_tile, !scale_tile -> tensor<64xf32>
  }
  return
}

// CHECK-LABEL: @unknown_step_is_checked_each_trip
// CHECK:       scf.for
// CHECK:       tile.assert
func.func @unknown_step_is_checked_each_trip(%v: !values, %s: !scales, %n: i32) {
  %zero = arith.constant 0 : i32
  scf.for %k = %zero to %n step %n : i32 {
    %0:2 = tile.load_scaled %v, %s[%k] : !values, !scales -> !value_tile, !scale_tile
  }
  return
}
