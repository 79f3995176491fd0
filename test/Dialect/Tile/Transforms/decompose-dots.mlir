// RUN: quartile-opt %s --tile-decompose-dots | FileCheck %s

!values = tensor<64x16xf4E2M1FN>
!scales = tensor<2x16xf8E8M0FNU>
!sum = tensor<16x16xf32>

// CHECK-LABEL: @bfloat16_decodes
// CHECK:       %[[B:.*]] = tile.apply_scale %arg1, %arg2 {{.*}} -> tensor<64x16xbf16>
// CHECK-NEXT:  tile.dot %arg0, %[[B]], %arg3
func.func @bfloat16_decodes(%a: tensor<16x64xbf16>, %v: !values, %s: !scales, %c: !sum) -> !sum {
  %0 = tile.dot_mixed %a, %v scale %s, %c : tensor<16x64xbf16>, !values scale !scales -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @float16_is_two_bfloat16
// CHECK:       %[[B:.*]] = tile.apply_scale %arg1, %arg2 gain -2 {{.*}} -> tensor<64x16xbf16>
// CHECK:       %[[HIGH:.*]] = tile.dot %{{.*}}, %[[B]], %arg3
// CHECK:       tile.dot %{{.*}}, %[[B]], %[[HIGH]]
func.func @float16_is_two_bfloat16(%a: tensor<16x64xf16>, %v: !values, %s: !scales, %c: !sum)
    -> !sum {
  %0 = tile.dot_mixed %a, %v scale %s, %c : tensor<16x64xf16>, !values scale !scales -> !sum
  return %0 : !sum
}

// CHECK-LABEL:   @float16_scales_each_block_of_fp8
// CHECK-NOT:     tile.apply_scale
// CHECK-COUNT-2: tile.dot {{.*}} tensor<16x32xf16>, tensor<32x16xf16>
// CHECK:         math.fma
func.func @float16_scales_each_block_of_fp8(%a: tensor<16x64xf16>, %v: tensor<64x16xf8E4M3FN>,
    %s: !scales, %c: !sum) -> !sum {
  %0 = tile.dot_mixed %a, %v scale %s, %c
     : tensor<16x64xf16>, tensor<64x16xf8E4M3FN> scale !scales -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @float8_has_scales_of_one
// CHECK:       %[[ONE:.*]] = arith.constant dense<1.0{{.*}}> : tensor<16x2xf8E8M0FNU>
// CHECK-NEXT:  tile.dot_scaled %arg0 scale %[[ONE]]
func.func @float8_has_scales_of_one(%a: tensor<16x64xf8E5M2>, %v: !values, %s: !scales, %c: !sum)
    -> !sum {
  %0 = tile.dot_mixed %a, %v scale %s, %c : tensor<16x64xf8E5M2>, !values scale !scales -> !sum
  return %0 : !sum
}

// CHECK-LABEL:    @precisions
// CHECK-COUNT-3:  tile.dot %{{[a-z0-9_]*}}, %{{[a-z0-9_]*}}, %{{[a-z0-9_]*}} :
// CHECK-COUNT-16: math.fma
// CHECK-NEXT:     return
func.func @precisions(%x: !sum) -> !sum {
  %0 = tile.dot %x, %x, %x precision<tf32x3> : !sum, !sum -> !sum
  %1 = tile.dot %x, %x, %0 precision<ieee> : !sum, !sum -> !sum
  return %1 : !sum
}
