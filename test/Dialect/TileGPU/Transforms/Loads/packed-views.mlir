// RUN: quartile-opt %s --tile-to-tilegpu=target=sm_90a | FileCheck %s

!values = !tile.view<2 x f4E2M1FN, packed>
!codes = !tile.view<2 x i8, packed>

// Atoms arrive by TMA and go straight to the registers of wgmma. The second slice is read before
// the first is multiplied.
// CHECK-LABEL: @aligned
// CHECK-NOT:   transform
// CHECK:       tilegpu.load_shared {{.*}} -> tensor<64x64xf4E2M1FN
// CHECK:       tile.apply_scale
// CHECK:       tilegpu.load_shared {{.*}} -> tensor<64x64xf4E2M1FN
// CHECK:       tilegpu.wgmma
// CHECK:       tile.apply_scale
// CHECK:       tilegpu.wgmma
// CHECK-NOT:   transform
func.func @aligned(%w: !tile.ptr<f4E2M1FN> {tile.divisibility = 16 : i32},
    %s: !tile.ptr<i8> {tile.divisibility = 16 : i32},
    %x: !tile.ptr<bf16> {tile.divisibility = 16 : i32}, %y: !tile.ptr<f32>) {
  %zero = arith.constant 0 : i32
  %n = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c128 = arith.constant 128 : i64
  %c1024 = arith.constant 1024 : i64
  %c2048 = arith.constant 2048 : i64
  %blocks = arith.constant 8 : i32
  %values = tile.make_view %w shape [%n, %n] strides [%c2048, %c1024] : !values
  %codes = tile.make_view %s shape [%n, %blocks] strides [%c128, %c64] : !codes
  %inputs = tile.make_view %x shape [%n, %n] strides [%one, %c128] : !tile.view<2 x bf16>
  %outputs = tile.make_view %y shape [%n, %n] strides [%c128, %one] : !tile.view<2 x f32>
  %v, %c = tile.load_scaled %values, %codes[%zero, %zero]
         : !values, !codes -> tensor<64x128xf4E2M1FN>, tensor<64x8xi8>
  %b = tile.view_load %inputs[%zero, %zero] : !tile.view<2 x bf16> -> tensor<128x16xbf16>
  %zeros = arith.constant dense<0.0> : tensor<64x16xf32>
  %sum = tile.dot_mixed %v scale %c, %b, %zeros
       : tensor<64x128xf4E2M1FN> scale tensor<64x8xi8>, tensor<128x16xbf16> -> tensor<64x16xf32>
  tile.view_store %outputs[%zero, %zero], %sum : !tile.view<2 x f32>, tensor<64x16xf32>
  return
}
