// RUN: quartile-opt %s --tile-fuse-accumulators | FileCheck %s

!factor = tensor<16x16xf16>
!sum = tensor<16x16xf32>

// CHECK-LABEL: @addend_defined_after_the_dot
// CHECK:       %[[ACC:.*]] = arith.negf
// CHECK-NEXT:  %[[DOT:.*]] = tile.dot %arg0, %arg0, %[[ACC]]
// CHECK-NEXT:  return %[[DOT]]
func.func @addend_defined_after_the_dot(%a: !factor, %c: !sum) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %product = tile.dot %a, %a, %zero : !factor, !factor -> !sum
  %acc = arith.negf %c : !sum
  %0 = arith.addf %product, %acc : !sum
  return %0 : !sum
}

// CHECK-LABEL: @product_used_twice
// CHECK:       arith.addf
func.func @product_used_twice(%a: !factor, %c: !sum) -> (!sum, !sum) {
  %zero = arith.constant dense<0.0> : !sum
  %product = tile.dot %a, %a, %zero : !factor, !factor -> !sum
  %0 = arith.addf %c, %product : !sum
  return %0, %product : !sum, !sum
}

// CHECK-LABEL: @fp8_is_still_added_in_f32
// CHECK:       tile.dot %arg0, %arg0, %arg1 max_imprecise 16
func.func @fp8_is_still_added_in_f32(%a: tensor<16x16xf8E5M2>, %c: !sum) -> !sum {
  %zero = arith.constant dense<0.0> : !sum
  %product = tile.dot %a, %a, %zero : tensor<16x16xf8E5M2>, tensor<16x16xf8E5M2> -> !sum
  %0 = arith.addf %c, %product : !sum
  return %0 : !sum
}

// CHECK-LABEL: @integers
// CHECK:       %[[DOT:.*]] = tile.dot %arg0, %arg0, %arg1 :
// CHECK-NEXT:  return %[[DOT]]
func.func @integers(%a: tensor<16x16xi8>, %c: tensor<16x16xi32>) -> tensor<16x16xi32> {
  %zero = arith.constant dense<0> : tensor<16x16xi32>
  %product = tile.dot %a, %a, %zero : tensor<16x16xi8>, tensor<16x16xi8> -> tensor<16x16xi32>
  %0 = arith.addi %c, %product : tensor<16x16xi32>
  return %0 : tensor<16x16xi32>
}
