// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-narrow-dots | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-narrow-dots --tilegpu-select-mma | FileCheck %s --check-prefix=MMA
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-narrow-dots --tilegpu-select-mma | FileCheck %s --check-prefix=WGMMA

!in = !tile.view<2 x f16>
!a = tensor<128x64xf16>
!b = tensor<64x256xf16>
!sum = tensor<128x256xf32>

// CHECK-LABEL: @through_a_transpose
// CHECK:       tile.dot {{.*}} used_columns 192
// MMA:         tilegpu.mma {{.*}} columns 192 accumulate
// WGMMA:       tilegpu.wgmma {{.*}} columns 192 :
func.func @through_a_transpose(%a: !a, %c: !sum, %in: !in, %i: i32) -> !sum {
  %rows = tile.view_load %in[%i, %i] used [192, 64] : !in -> tensor<256x64xf16>
  %b = tile.trans %rows [1, 0] : tensor<256x64xf16> -> !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @padded_rows_are_multiplied
// CHECK-NOT:   used_columns
func.func @padded_rows_are_multiplied(%b: !b, %c: !sum, %in: !in, %i: i32) -> !sum {
  %a = tile.view_load %in[%i, %i] used [96, 64] : !in -> !a
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// The columns are rounded up to the target's step.
// CHECK-LABEL: @through_a_permutation_of_k
// CHECK:       tile.dot {{.*}} used_columns 144
// WGMMA:       tilegpu.wgmma {{.*}} columns 136 :
func.func @through_a_permutation_of_k(%a: !a, %c: !sum, %in: !in, %i: i32) -> !sum {
  %rows = tile.view_load %in[%i, %i] used [136, 64] : !in -> tensor<256x64xf16>
  %runs = tile.reshape %rows : tensor<256x64xf16> -> tensor<512x4x8xf16>
  %dealt = tile.trans %runs [0, 2, 1] : tensor<512x4x8xf16> -> tensor<512x8x4xf16>
  %permuted = tile.reshape %dealt : tensor<512x8x4xf16> -> tensor<256x64xf16>
  %b = tile.trans %permuted [1, 0] : tensor<256x64xf16> -> !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @a_permutation_of_the_columns_scatters_their_padding
// CHECK-NOT:   used_columns
func.func @a_permutation_of_the_columns_scatters_their_padding(%a: !a, %c: !sum, %in: !in, %i: i32) -> !sum {
  %rows = tile.view_load %in[%i, %i] used [136, 64] : !in -> tensor<256x64xf16>
  %runs = tile.reshape %rows : tensor<256x64xf16> -> tensor<16x16x64xf16>
  %dealt = tile.trans %runs [1, 0, 2] : tensor<16x16x64xf16> -> tensor<16x16x64xf16>
  %permuted = tile.reshape %dealt : tensor<16x16x64xf16> -> tensor<256x64xf16>
  %b = tile.trans %permuted [1, 0] : tensor<256x64xf16> -> !b
  %0 = tile.dot %a, %b, %c : !a, !b -> !sum
  return %0 : !sum
}
