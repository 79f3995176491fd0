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

// CHECK-LABEL: @vectors_through_pointers
// CHECK:       %[[RUNS:.*]] = arith.cmpi slt, %arg2, %arg3
// CHECK:       %[[MASK:.*]] = tile.splat %[[RUNS]]
// CHECK:       tile.load %arg0 {{.*}}%[[MASK]]
// CHECK:       scf.for
// CHECK-NEXT:  tile.load %arg1
func.func @vectors_through_pointers(%column: tensor<4x1x!tile.ptr<f32>>,
    %matrix: tensor<4x4x!tile.ptr<f32>>, %first: i32, %n: i32) {
  scf.for %i = %first to %n step %n : i32 {
    %0 = tile.load %column : tensor<4x1x!tile.ptr<f32>>
    %1 = tile.load %matrix : tensor<4x4x!tile.ptr<f32>>
    tile.print "" signed [false] (%0 : tensor<4x1xf32>)
    tile.print "" signed [false] (%1 : tensor<4x4xf32>)
  }
  return
}

// CHECK-LABEL: @division_that_places_a_scale
// CHECK:       %[[DIVISOR:.*]] = arith.select %{{.*}}, %arg2, %c1_i32
// CHECK-NEXT:  %[[ROW:.*]] = arith.divsi %arg1, %[[DIVISOR]]
// CHECK-NEXT:  tile.view_load %{{.*}}[%[[ROW]]]
// CHECK-NEXT:  scf.for
func.func @division_that_places_a_scale(%base: !tile.ptr<f32>, %m: i32, %n: i32, %stride: i64,
    %start: tensor<16xf32>) -> tensor<16xf32> {
  %view = tile.make_view %base shape [%n] strides [%stride] : !tile.view<1 x f32>
  %sum = scf.for %i = %m to %n step %n iter_args(%acc = %start) -> tensor<16xf32> : i32 {
    %row = arith.divsi %m, %n : i32
    %scales = tile.view_load %view[%row] : !tile.view<1 x f32> -> tensor<16xf32>
    %next = arith.addf %acc, %scales : tensor<16xf32>
    scf.yield %next : tensor<16xf32>
  }
  return %sum : tensor<16xf32>
}
