// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_120a --tilegpu-select-mma | FileCheck %s

!a = tensor<128x64xf16>
!b = tensor<64x128xf16>
!c = tensor<128x128xf32>
!right = !tilegpu.buffer<64x128xf16, #halves_t>

// CHECK-LABEL:   @each_step_is_read_while_the_one_before_is_multiplied
// CHECK-COUNT-4: tilegpu.load_shared {{.*}} -> tensor<{{128x16|16x128}}xf16>
// CHECK:         tilegpu.mma_sync {{.*}} cuts [0, 1, 0, 1] : tensor<128x16xf16>
// CHECK-COUNT-2: tilegpu.load_shared
// CHECK:         tilegpu.mma_sync
// CHECK-COUNT-2: tilegpu.load_shared
// CHECK-COUNT-2: tilegpu.mma_sync
// CHECK-NEXT:    return
func.func @each_step_is_read_while_the_one_before_is_multiplied(%x: !lhs, %y: !right, %c: !c) -> !c {
  %a = tilegpu.load_shared %x : !lhs -> !a
  %b = tilegpu.load_shared %y : !right -> !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !c
  return %0 : !c
}

// CHECK-LABEL:   @warps_keep_whole_rows_of_a_product_that_is_a_factor
// CHECK-COUNT-2: tilegpu.mma_sync {{.*}} cuts [0, 0, 0, 0]
func.func @warps_keep_whole_rows_of_a_product_that_is_a_factor(
    %a: !a, %b: !b, %v: tensor<128x128xf16>, %c: !c) -> !c {
  %0 = tile.dot %a, %b, %c : !a, !b -> !c
  %p = arith.truncf %0 : !c to tensor<128x128xf16>
  %1 = tile.dot %p, %v, %c : tensor<128x128xf16>, tensor<128x128xf16> -> !c
  return %1 : !c
}

!few = tensor<16x8xf32>

// CHECK-LABEL: @warps_share_the_depth_of_a_small_tile
// CHECK:       %[[SHARES:.*]] = scf.for {{.*}} -> (tensor<64x8xf32>)
// CHECK:       tilegpu.mma_sync {{.*}} : tensor<16x64xf16>, tensor<64x8xf16>, tensor<64x8xf32>
// CHECK:       %[[EACH:.*]] = tile.reshape %[[SHARES]] {{.*}} -> tensor<4x16x8xf32>
// CHECK:       %[[SUM:.*]] = tile.reduce %[[EACH]]
// CHECK:       arith.addf %arg2, %[[SUM]]
func.func @warps_share_the_depth_of_a_small_tile(
    %a: tensor<16x64xf16>, %b: tensor<64x8xf16>, %c: !few, %n: i32) -> !few {
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !few : i32 {
    %1 = tile.dot %a, %b, %sum : tensor<16x64xf16>, tensor<64x8xf16> -> !few
    scf.yield %1 : !few
  }
  return %0 : !few
}

// CHECK-LABEL: @ordered_sums_are_not_shared
// CHECK:       tilegpu.mma_sync {{.*}}, tensor<16x8xf32>
func.func @ordered_sums_are_not_shared(
    %a: tensor<16x64xf16>, %b: tensor<64x8xf16>, %c: !few, %n: i32) -> !few
    attributes {tile.ordered_sums = true} {
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !few : i32 {
    %1 = tile.dot %a, %b, %sum : tensor<16x64xf16>, tensor<64x8xf16> -> !few
    scf.yield %1 : !few
  }
  return %0 : !few
}

!values = tensor<128x256xf4E2M1FN>
!values_t = tensor<256x128xf4E2M1FN>
!blocks = tensor<128x16xf8E4M3FN>
!blocks_t = tensor<16x128xf8E4M3FN>

// CHECK-LABEL:   @atoms_of_scales_order_their_side
// CHECK-COUNT-4: tilegpu.mma_sync {{.*}} tensor<128x4xf8E4M3FN>, tensor<4x128xf8E4M3FN>) cuts [0, 1, 0, 1] row_atoms :
func.func @atoms_of_scales_order_their_side(%x: !lhs_fp4, %s: !atoms, %b: !values_t, %t: !blocks_t, %c: !c) -> !c {
  %a = tilegpu.load_shared %x : !lhs_fp4 -> !values
  %sa = tilegpu.load_shared %s : !atoms -> !blocks
  %0 = tile.dot_scaled %a scale %sa, %b scale %t, %c : !values scale !blocks, !values_t scale !blocks_t -> !c
  return %0 : !c
}

// CHECK-LABEL: @other_scales_serve_all_steps
// CHECK:       tilegpu.mma_sync {{.*}} scales(%arg1, %arg3 : {{.*}}) cuts
// CHECK:       first_block 4
// CHECK:       first_block 8
// CHECK:       first_block 12
func.func @other_scales_serve_all_steps(%x: !lhs_fp4, %s: !blocks, %b: !values_t, %t: !blocks_t, %c: !c) -> !c {
  %a = tilegpu.load_shared %x : !lhs_fp4 -> !values
  %0 = tile.dot_scaled %a scale %s, %b scale %t, %c : !values scale !blocks, !values_t scale !blocks_t -> !c
  return %0 : !c
}
