// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-slice-dots | FileCheck %s --check-prefixes=CHECK,TCGEN05
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-slice-dots | FileCheck %s --check-prefixes=CHECK,WGMMA

!values = tensor<128x128xf4E2M1FN>
!scales = tensor<128x8xf8E4M3FN>
!factor = tensor<128x128xf16>
!sum = tensor<128x128xf32>

// CHECK-LABEL: @plain_factors_stay_whole
// CHECK-NEXT:  tile.dot %arg0, %arg0, %arg1
func.func @plain_factors_stay_whole(%a: !factor, %c: !sum) -> !sum {
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @decoding_is_sliced_too
// CHECK:       tile.apply_scale {{.*}} -> tensor<128x64xf16>
// CHECK:       %[[FIRST:.*]] = tile.dot %{{.*}}, %{{.*}}, %arg3
// CHECK-DAG:   %[[V:.*]] = tile.slice %arg0 [0, 64]
// CHECK-DAG:   %[[S:.*]] = tile.slice %arg1 [0, 4]
// CHECK-DAG:   %[[A:.*]] = tile.apply_scale %[[V]], %[[S]]
// CHECK-DAG:   %[[B:.*]] = tile.slice %arg2 [64, 0]
// CHECK:       tile.dot %[[A]], %[[B]], %[[FIRST]]
func.func @decoding_is_sliced_too(%v: !values, %s: !scales, %b: !factor, %c: !sum) -> !sum {
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// CHECK-LABEL:   @a_shared_factor_is_decoded_once
// CHECK-COUNT-2: tile.apply_scale
// CHECK-NOT:     tile.apply_scale
func.func @a_shared_factor_is_decoded_once(%v: !values, %s: !scales, %b: !factor, %d: !factor,
    %c: !sum) -> (!sum, !sum) {
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  %1 = tile.dot %a, %d, %c : !factor, !factor -> !sum
  return %0, %1 : !sum, !sum
}

// CHECK-LABEL:   @dependent_dots_are_sliced_apart
// CHECK-COUNT-4: tile.apply_scale
func.func @dependent_dots_are_sliced_apart(%v: !values, %s: !scales, %b: !factor, %c: !sum) -> !sum {
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  %doubled = arith.addf %0, %0 : !sum
  %1 = tile.dot %a, %b, %doubled : !factor, !factor -> !sum
  return %1 : !sum
}

// CHECK-LABEL: @a_chain_decodes_each_slice_once
// CHECK:       %[[FIRST:.*]] = tile.apply_scale
// CHECK:       %[[A:.*]] = tile.dot %[[FIRST]], %{{.*}}, %arg4
// CHECK:       %[[B:.*]] = tile.dot %[[FIRST]], %{{.*}}, %[[A]]
// CHECK:       %[[SECOND:.*]] = tile.apply_scale
// CHECK:       %[[C:.*]] = tile.dot %[[SECOND]], %{{.*}}, %[[B]]
// CHECK:       %[[D:.*]] = tile.dot %[[SECOND]], %{{.*}}, %[[C]]
// CHECK:       return %[[D]]
func.func @a_chain_decodes_each_slice_once(%v: !values, %s: !scales, %high: !factor, %low: !factor,
    %c: !sum) -> !sum {
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %0 = tile.dot %a, %high, %c : !factor, !factor -> !sum
  %1 = tile.dot %a, %low, %0 : !factor, !factor -> !sum
  return %1 : !sum
}

// CHECK-LABEL:   @both_factors_are_permuted_alike
// WGMMA:         tile.reshape %arg0 : tensor<128x128xf4E2M1FN> -> tensor<128x4x2x16xf4E2M1FN>
// WGMMA:         tile.reshape %arg1 : tensor<128x8xf8E4M3FN> -> tensor<128x4x2x1xf8E4M3FN>
// WGMMA:         tile.apply_scale {{.*}} -> tensor<128x64xf16>
// WGMMA:         tile.trans %{{.*}} [0, 2, 4, 1, 3]
// WGMMA:         tile.reshape {{.*}} -> tensor<128x4x2x16xf16>
// WGMMA:         tile.trans %{{.*}} [0, 2, 4, 1, 3]
// WGMMA:         %[[SPAN:.*]] = tilegpu.span
// WGMMA-COUNT-2: tile.slice %[[SPAN]]
// TCGEN05-NOT:   [0, 2, 4, 1, 3]
func.func @both_factors_are_permuted_alike(%v: !values, %s: !scales, %c: !sum) -> !sum {
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %b = tile.trans %a [1, 0] : !factor -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// Two lanes share a block of 32, so their runs stay together.
// CHECK-LABEL: @long_blocks_are_not_interleaved
// CHECK-NOT:   [0, 2, 1, 3]
// WGMMA:       tilegpu.span
// CHECK-NOT:   [0, 2, 1, 3]
func.func @long_blocks_are_not_interleaved(%v: !values, %s: tensor<128x4xf8E8M0FNU>, %c: !sum) -> !sum {
  %a = tile.apply_scale %v, %s : !values, tensor<128x4xf8E8M0FNU> -> tensor<128x128xbf16>
  %b = tile.trans %a [1, 0] : tensor<128x128xbf16> -> tensor<128x128xbf16>
  %0 = tile.dot %a, %b, %c : tensor<128x128xbf16>, tensor<128x128xbf16> -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @large_loads_leave_no_room_for_a_span
// CHECK-NOT:   tilegpu.span
func.func @large_loads_leave_no_room_for_a_span(%v: !values, %s: !scales, %c: !sum,
    %p: tensor<16384x!tile.ptr<f32>>) -> (!sum, tensor<16384xf32>) {
  %other = tile.load %p : tensor<16384x!tile.ptr<f32>>
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %b = tile.trans %a [1, 0] : !factor -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  return %0, %other : !sum, tensor<16384xf32>
}

// CHECK-LABEL: @loads_by_threads_leave_no_registers_for_a_span
// CHECK-NOT:   tilegpu.span
func.func @loads_by_threads_leave_no_registers_for_a_span(%v: !values, %s: !scales, %c: !sum,
    %p: tensor<2x2x!tile.ptr<f32>>) -> (!sum, tensor<2x2xf32>) {
  %other = tile.load %p : tensor<2x2x!tile.ptr<f32>>
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %b = tile.trans %a [1, 0] : !factor -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  return %0, %other : !sum, tensor<2x2xf32>
}

// CHECK-LABEL: @a_small_plain_factor_is_permuted_whole
// WGMMA:       [0, 2, 4, 1, 3] : tensor<32x4x4x2x2xf16>
// WGMMA:       %[[WHOLE:.*]] = tilegpu.span {{.*}} : tensor<16x128xf16>
// WGMMA:       tile.slice %[[WHOLE]] [0, 0]
// WGMMA:       tile.slice %[[WHOLE]] [0, 64]
// TCGEN05-NOT: tile.reshape
// CHECK:       return
func.func @a_small_plain_factor_is_permuted_whole(%v: !values, %s: !scales, %b: tensor<128x16xf16>,
    %c: tensor<128x16xf32>) -> tensor<128x16xf32> {
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %0 = tile.dot %a, %b, %c : !factor, tensor<128x16xf16> -> tensor<128x16xf32>
  return %0 : tensor<128x16xf32>
}

// CHECK-LABEL: @a_larger_plain_factor_is_copied_only_if_there_is_room
// CHECK-NOT:   tile.reshape
func.func @a_larger_plain_factor_is_copied_only_if_there_is_room(%v: !values, %s: !scales,
    %b: tensor<128x64xf16>, %c: tensor<128x64xf32>, %p: tensor<128x128x!tile.ptr<f32>>)
    -> (tensor<128x64xf32>, !sum) {
  %other = tile.load %p : tensor<128x128x!tile.ptr<f32>>
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %0 = tile.dot %a, %b, %c : !factor, tensor<128x64xf16> -> tensor<128x64xf32>
  return %0, %other : tensor<128x64xf32>, !sum
}

// CHECK-LABEL:   @a_block_longer_than_a_slice
// CHECK-COUNT-2: tile.apply_scale %{{.*}}, %arg1 : tensor<128x64xf4E2M1FN>
func.func @a_block_longer_than_a_slice(%v: !values, %s: tensor<128x1xf8E4M3FN>, %b: !factor, %c: !sum) -> !sum {
  %a = tile.apply_scale %v, %s : !values, tensor<128x1xf8E4M3FN> -> !factor
  %0 = tile.dot %a, %b, %c : !factor, !factor -> !sum
  return %0 : !sum
}

// The last dot shares no factor with the first, yet both chains go slice by slice.
// CHECK-LABEL: @two_chains_stay_whole
// CHECK:       %[[A:.*]] = tile.dot {{.*}}, %arg5 :
// CHECK:       tile.dot {{.*}}, %[[A]] :
// CHECK:       %[[B:.*]] = tile.dot {{.*}}, %arg5 :
// CHECK-NOT:   tile.dot {{.*}}:
// CHECK:       tile.dot {{[^,]*, [^,]*}}, %[[B]] :
func.func @two_chains_stay_whole(%v: !values, %w: !values, %s: !scales, %high: !factor,
    %low: !factor, %c: !sum) -> (!sum, !sum) {
  %a = tile.apply_scale %v, %s : !values, !scales -> !factor
  %b = tile.apply_scale %w, %s : !values, !scales -> !factor
  %0 = tile.dot %a, %high, %c : !factor, !factor -> !sum
  %1 = tile.dot %a, %low, %0 : !factor, !factor -> !sum
  %2 = tile.dot %b, %high, %c : !factor, !factor -> !sum
  %3 = tile.dot %b, %low, %2 : !factor, !factor -> !sum
  return %1, %3 : !sum, !sum
}
