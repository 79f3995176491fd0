// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-deal-rows | FileCheck %s

!values = tensor<64x128xf4E2M1FN>
!sums = tensor<128x8xf32>

// CHECK-LABEL: @across_blocks
// CHECK:       tile.reshape {{.*}} -> tensor<1x4x8x2x2x64xf16>
// CHECK:       tile.reshape {{.*}} -> tensor<1x4x8x2x2x8xf32>
// CHECK:       tile.dot
// CHECK-NEXT:  tile.reshape {{.*}} -> tensor<1x2x4x2x8x8xf32>
func.func @across_blocks(%v: !values, %s: tensor<64x8xf8E4M3FN>, %p: tensor<64x8xf16>, %c: !sums) -> !sums
    attributes {tile.num_warps = 4 : i32} {
  %decoded = tile.apply_scale %v, %s : !values, tensor<64x8xf8E4M3FN> -> tensor<64x128xf16>
  %left = tile.trans %decoded [1, 0] : tensor<64x128xf16> -> tensor<128x64xf16>
  %0 = tile.dot %left, %p, %c : tensor<128x64xf16>, tensor<64x8xf16> -> !sums
  return %0 : !sums
}

// CHECK-LABEL: @along_blocks
// CHECK-NOT:   tile.reshape
func.func @along_blocks(%k: !values, %s: tensor<64x8xf8E4M3FN>, %q: tensor<128x8xf16>, %c: tensor<64x8xf32>) -> tensor<64x8xf32> {
  %left = tile.apply_scale %k, %s : !values, tensor<64x8xf8E4M3FN> -> tensor<64x128xf16>
  %0 = tile.dot %left, %q, %c : tensor<64x128xf16>, tensor<128x8xf16> -> tensor<64x8xf32>
  return %0 : tensor<64x8xf32>
}
