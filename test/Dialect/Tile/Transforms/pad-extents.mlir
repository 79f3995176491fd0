// RUN: quartile-opt %s --tile-pad-extents | FileCheck %s

!view = !tile.view<2 x f32>
!tile = tensor<48x16xf32>

// The store's view ends with row 48 of the tile.
// CHECK-LABEL: @views
// CHECK:       tile.view_load {{.*}} used [48, 16] {{.*}} -> tensor<64x16xf32>
// CHECK:       scf.for {{.*}} -> (tensor<64x16xf32>)
// CHECK:       %[[LATEST:.*]] = arith.subi %arg1, %c48
// CHECK:       %[[START:.*]] = arith.minsi %[[LATEST]], %arg2
// CHECK:       %[[END:.*]] = arith.addi %[[START]], %c48
// CHECK:       %[[NARROW:.*]] = tile.make_view %arg0 shape[%[[END]], %arg1]
// CHECK:       tile.view_store %[[NARROW]]
func.func @views(%base: !tile.ptr<f32>, %n: i32, %i: i32, %stride: i64) {
  %view = tile.make_view %base shape [%n, %n] strides [%stride, %stride] : !view
  %x = tile.view_load %view[%i, %i] : !view -> !tile
  %one = arith.constant dense<1.0> : !tile
  %0 = scf.for %k = %i to %n step %i iter_args(%sum = %x) -> !tile : i32 {
    %next = arith.addf %sum, %one : !tile
    scf.yield %next : !tile
  }
  tile.view_store %view[%i, %i], %0 : !view, !tile
  return
}

// CHECK-LABEL: @pointers
// CHECK:       %[[USED:.*]] = arith.cmpi slt, {{.*}} : tensor<128xi32>
// CHECK:       tile.load %{{.*}} if %[[USED]]
// CHECK:       %[[USED:.*]] = arith.cmpi slt
// CHECK:       %[[BOTH:.*]] = arith.andi %{{.*}}, %[[USED]]
// CHECK:       tile.store {{.*}} if %[[BOTH]]
// CHECK:       %[[USED:.*]] = arith.cmpi slt
// CHECK:       %[[HOLDS:.*]] = arith.select %[[USED]],
// CHECK:       tile.assert %[[HOLDS]]
func.func @pointers(%base: !tile.ptr<f32>, %flag: i1) {
  %p = tile.splat %base : tensor<96x!tile.ptr<f32>>
  %mask = tile.splat %flag : tensor<96xi1>
  %x = tile.load %p : tensor<96x!tile.ptr<f32>>
  tile.store %p, %x if %mask : tensor<96x!tile.ptr<f32>>
  tile.assert %mask, "holds" : tensor<96xi1>
  return
}

// CHECK-LABEL: @padding_stays_last
// CHECK:       tile.reshape %{{.*}} : tensor<8x256xf32> -> tensor<8x16x16xf32>
// CHECK:       tile.reduce {{.*}} -> tensor<8x16xf32>
func.func @padding_stays_last(%f: f32) {
  %x = tile.splat %f : tensor<8x192xf32>
  %blocks = tile.reshape %x : tensor<8x192xf32> -> tensor<8x12x16xf32>
  %0 = tile.reduce %blocks axis 2 : (tensor<8x12x16xf32>) -> tensor<8x12xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// CHECK-LABEL: @depth
// CHECK:       %[[A:.*]] = tile.slice %[[X:.*]] [0, 0] : tensor<16x128xf16> -> tensor<16x64xf16>
// CHECK:       %[[FIRST:.*]] = tile.dot %[[A]]
// CHECK:       %[[B:.*]] = tile.slice %[[X]] [0, 64] : tensor<16x128xf16> -> tensor<16x16xf16>
// CHECK:       tile.dot %[[B]], %{{.*}}, %[[FIRST]]
func.func @depth(%f: f16, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %x = tile.splat %f : tensor<16x80xf16>
  %y = tile.splat %f : tensor<80x16xf16>
  %0 = tile.dot %x, %y, %c : tensor<16x80xf16>, tensor<80x16xf16> -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}
