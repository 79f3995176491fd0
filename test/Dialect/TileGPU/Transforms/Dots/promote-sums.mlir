// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-promote-sums | FileCheck %s
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-promote-sums | FileCheck %s --check-prefix=FULL

!factor = tensor<64x64xf8E4M3FN>
!sum = tensor<64x64xf32>

// FULL-NOT:    arith

// CHECK-LABEL: @two_pieces
// CHECK:       %[[ZERO:.*]] = arith.constant
// CHECK:       %[[FIRST:.*]] = tile.dot {{.*}}, %[[ZERO]] : tensor<64x32xf8E4M3FN>
// CHECK-NEXT:  %[[SUM:.*]] = arith.addf %arg1, %[[FIRST]]
// CHECK:       %[[SECOND:.*]] = tile.dot {{.*}}, %[[ZERO]] : tensor<64x32xf8E4M3FN>
// CHECK-NEXT:  arith.addf %[[SUM]], %[[SECOND]]
func.func @two_pieces(%a: !factor, %c: !sum) -> !sum {
  %0 = tile.dot %a, %a, %c max_imprecise 48 : !factor, !factor -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @less_than_an_instruction
// CHECK:       tile.dot {{.*}}, %arg1 : tensor<64x64xf16>
func.func @less_than_an_instruction(%a: !factor, %c: !sum) -> !sum {
  %0 = tile.dot %a, %a, %c max_imprecise 1 : !factor, !factor -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @an_initial_value
// CHECK:       %[[ZERO:.*]] = arith.constant
// CHECK-NEXT:  %[[FIRST:.*]] = tile.dot %arg0, %arg0, %[[ZERO]]
// CHECK-NEXT:  %[[SECOND:.*]] = tile.dot %arg0, %arg0, %[[FIRST]]
// CHECK-NEXT:  arith.addf %arg1, %[[SECOND]]
func.func @an_initial_value(%a: !factor, %c: !sum) -> !sum {
  %0 = tile.dot %a, %a, %c : !factor, !factor -> !sum
  %1 = tile.dot %a, %a, %0 : !factor, !factor -> !sum
  return %1 : !sum
}
