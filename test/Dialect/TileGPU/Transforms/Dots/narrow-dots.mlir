// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-narrow-dots | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-narrow-dots --tilegpu-select-mma | FileCheck %s --check-prefix=MMA
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-narrow-dots | FileCheck %s --check-prefix=WGMMA

// WGMMA-NOT: used_columns

!in = !tile.view<2 x f16>
!a = tensor<128x64xf16>
!b = tensor<64x256xf16>
!sum = tensor<128x256xf32>

// CHECK-LABEL: @through_a_transpose
// CHECK:       tile.dot {{.*}} used_columns 192
// MMA:         tilegpu.mma {{.*}} columns 192 accumulate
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
