// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-lighten-ctas --split-input-file | FileCheck %s

!small = tensor<16x16xf32>

// CHECK: tilegpu.fallback = #tilegpu.fallback<mma_sync, light>
// CHECK-NEXT: @small_dots
func.func @small_dots(%a: !small) -> !small {
  %0 = tile.dot %a, %a, %a : !small, !small -> !small
  %1 = tile.dot %0, %a, %a : !small, !small -> !small
  return %1 : !small
}

// -----

!tile = tensor<64x64xf32>

// CHECK: tilegpu.fallback = #tilegpu.fallback<mma_sync, light>
// CHECK-NEXT: @two_warps
func.func @two_warps(%a: !tile) -> !tile attributes {tile.num_warps = 2 : i32} {
  %0 = tile.dot %a, %a, %a : !tile, !tile -> !tile
  return %0 : !tile
}

// -----

!tile = tensor<64x64xf32>

// CHECK: module attributes {tilegpu.target = "sm_90a"}
// CHECK-NEXT: @too_many_sums_for_a_warp
func.func @too_many_sums_for_a_warp(%a: !tile, %b: tensor<64x128xf32>, %c: tensor<64x128xf32>)
    -> tensor<64x128xf32> attributes {tile.num_warps = 1 : i32} {
  %0 = tile.dot %a, %b, %c : !tile, tensor<64x128xf32> -> tensor<64x128xf32>
  return %0 : tensor<64x128xf32>
}

// -----

!tile = tensor<64x64xf32>

// CHECK: tilegpu.fallback = #tilegpu.fallback<transient_rings, single_slots, light>
// CHECK-NEXT: @brief_loop
// CHECK-SAME: tile.no_warp_specialize
func.func @brief_loop(%a: !tile) -> !tile {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %a) -> !tile : i32 {
    %next = tile.dot %a, %a, %sum : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  %1 = tile.dot %0, %a, %a : !tile, !tile -> !tile
  return %1 : !tile
}
