// RUN: quartile-opt %s --tile-hoist-invariants | FileCheck %s

!view = !tile.view<1 x f32>

// CHECK-LABEL: @read_only_loop
// CHECK:       tile.view_load
// CHECK:       scf.for
// CHECK-NEXT:  tile.load
func.func @read_only_loop(%v: !view, %p: !tile.ptr<f32>, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %0 = tile.view_load %v[%n] : !view -> tensor<4xf32>
    %1 = tile.load %p : !tile.ptr<f32>
    tile.print "" signed [false, false] (%0, %1 : tensor<4xf32>, f32)
  }
  return
}

// CHECK-LABEL: @loop_that_stores
// CHECK:       scf.for
// CHECK-NEXT:  tile.view_load
func.func @loop_that_stores(%v: !view, %w: !view, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %0 = tile.view_load %v[%n] : !view -> tensor<4xf32>
    tile.view_store %w[%i], %0 : !view, tensor<4xf32>
  }
  return
}
