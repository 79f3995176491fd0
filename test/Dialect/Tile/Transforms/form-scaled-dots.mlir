// RUN: quartile-opt %s --tile-form-scaled-dots | FileCheck %s

!values = tensor<64x64xf4E2M1FN>
!half = tensor<64x64xf16>
!sum = tensor<64x64xf32>

// CHECK-LABEL: @nvfp4
// CHECK:       %[[V:.*]] = tile.trans %arg0
// CHECK:       %[[S:.*]] = tile.trans %arg1
// CHECK:       tile.dot_scaled %arg0 scale %arg1, %[[V]] scale %[[S]], %arg2
func.func @nvfp4(%v: !values, %s: tensor<64x4xf8E4M3FN>, %c: !sum) -> !sum {
  %wide = tile.apply_scale %v, %s : !values, tensor<64x4xf8E4M3FN> -> !sum
  %x = arith.truncf %wide : !sum to !half
  %y = tile.trans %x [1, 0] : !half -> !half
  %0 = tile.dot %x, %y, %c : !half, !half -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @blocks_across_k
// CHECK-NOT:   tile.dot_scaled
func.func @blocks_across_k(%v: !values, %s: tensor<64x4xf8E4M3FN>, %c: !sum) -> !sum {
  %x = tile.apply_scale %v, %s : !values, tensor<64x4xf8E4M3FN> -> !half
  %0 = tile.dot %x, %x, %c : !half, !half -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @mx_may_overflow
// CHECK-NOT:   tile.dot_scaled
func.func @mx_may_overflow(%v: !values, %s: tensor<64x2xf8E8M0FNU>, %c: !sum) -> !sum {
  %x = tile.apply_scale %v, %s : !values, tensor<64x2xf8E8M0FNU> -> !half
  %y = tile.trans %x [1, 0] : !half -> !half
  %0 = tile.dot %x, %y, %c : !half, !half -> !sum
  return %0 : !sum
}
