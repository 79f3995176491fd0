// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-decode-dots | FileCheck %s --check-prefixes=CHECK,NATIVE
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_103a --tilegpu-decode-dots | FileCheck %s --check-prefixes=CHECK,WIDENED

!sum = tensor<128x16xi32>

// CHECK-LABEL:  @two_exact_pieces
// NATIVE-NEXT:  tile.dot %arg0, %arg1, %arg2
// WIDENED:      tile.dot {{.*}} : tensor<128x256xf16>, tensor<256x16xf16> -> tensor<128x16xf32>
// WIDENED-NEXT: arith.fptosi
// WIDENED-NEXT: %[[FIRST:.*]] = arith.addi %arg2
// WIDENED:      tile.dot {{.*}} : tensor<128x256xf16>
// WIDENED-NEXT: arith.fptosi
// WIDENED-NEXT: arith.addi %[[FIRST]]
func.func @two_exact_pieces(%a: tensor<128x512xi8>, %b: tensor<512x16xi8>, %c: !sum) -> !sum {
  %0 = tile.dot %a, %b, %c : tensor<128x512xi8>, tensor<512x16xi8> -> !sum
  return %0 : !sum
}
