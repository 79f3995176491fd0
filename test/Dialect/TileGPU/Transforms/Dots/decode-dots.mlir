// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --tilegpu-decode-dots | FileCheck %s --check-prefixes=CHECK,NATIVE
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-decode-dots | FileCheck %s --check-prefixes=CHECK,DECODED

!fp4 = tensor<64x64xf4E2M1FN>
!fp8 = tensor<64x64xf8E5M2>
!sum = tensor<64x64xf32>

// CHECK-LABEL:  @nvfp4
// NATIVE-NEXT:  tile.dot_scaled %arg0 scale %arg1, %arg0 scale %arg2, %arg3
// DECODED-NEXT: %[[A:.*]] = tile.apply_scale %arg0, %arg1 {{.*}} -> tensor<64x64xf16>
// DECODED:      %[[ROWS:.*]] = tile.apply_scale {{.*}} tensor<64x4xf8E4M3FN> -> tensor<64x64xf16>
// DECODED-NEXT: %[[B:.*]] = tile.trans %[[ROWS]]
// DECODED-NEXT: tile.dot %[[A]], %[[B]], %arg3
func.func @nvfp4(%v: !fp4, %sa: tensor<64x4xf8E4M3FN>, %sb: tensor<4x64xf8E4M3FN>, %c: !sum) -> !sum {
  %0 = tile.dot_scaled %v scale %sa, %v scale %sb, %c
     : !fp4 scale tensor<64x4xf8E4M3FN>, !fp4 scale tensor<4x64xf8E4M3FN> -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @mxfp8_by_mxfp4
// NATIVE-NEXT: tile.dot_scaled %arg0 scale %arg2, %arg1 scale %arg3
// DECODED:     tile.dot {{.*}} : tensor<64x64xbf16>, tensor<64x64xbf16>
func.func @mxfp8_by_mxfp4(%a: !fp8, %b: !fp4, %sa: tensor<64x2xf8E8M0FNU>,
    %sb: tensor<2x64xf8E8M0FNU>, %c: !sum) -> !sum {
  %0 = tile.dot_scaled %a scale %sa, %b scale %sb, %c
     : !fp8 scale tensor<64x2xf8E8M0FNU>, !fp4 scale tensor<2x64xf8E8M0FNU> -> !sum
  return %0 : !sum
}

// CHECK-LABEL: @decoded_as_loaded
// CHECK-NEXT:  %[[ROWS:.*]] = tile.apply_scale %arg0, %arg1 gain -2
// CHECK-NEXT:  tile.trans %[[ROWS]]
func.func @decoded_as_loaded(%v: !fp4, %s: tensor<64x2xf8E8M0FNU>) -> tensor<64x64xbf16> {
  %values = tile.trans %v [1, 0] : !fp4 -> !fp4
  %scales = tile.trans %s [1, 0] : tensor<64x2xf8E8M0FNU> -> tensor<2x64xf8E8M0FNU>
  %0 = tile.apply_scale %values, %scales gain -2 : !fp4, tensor<2x64xf8E8M0FNU> -> tensor<64x64xbf16>
  return %0 : tensor<64x64xbf16>
}
