// RUN: quartile-opt %s --tile-raise-loads --canonicalize --cse --verify-diagnostics | FileCheck %s

!index = tensor<16x16xi32>
!pointers = tensor<16x16x!tile.ptr<f16>>
!factor = tensor<16x16xf16>
!sum = tensor<16x16xf32>

// The masked axis takes its extent from the mask, the other from the grid.
// CHECK-LABEL: @advancing_pointers
// CHECK:       %[[DEPTH:.*]] = arith.extsi %arg1
// CHECK:       tile.num_programs 0
// CHECK:       %[[BELOW:.*]] = arith.minsi %[[DEPTH]]
// CHECK-NEXT:  %[[CLAMPED:.*]] = arith.maxsi %[[BELOW]]
// CHECK-NEXT:  %[[EXTENT:.*]] = arith.trunci %[[CLAMPED]]
// CHECK:       tile.require_non_negative
// CHECK:       %[[VIEW:.*]] = tile.make_view %arg0 shape[%{{.*}}, %[[EXTENT]]] strides[%c16_i64, %c1_i64]
// CHECK:       scf.for %[[K:.*]] = %c0
// CHECK:         tile.view_load %[[VIEW]][%{{.*}}, %[[K]]] confined
func.func @advancing_pointers(%base: !tile.ptr<f16>, %depth: i32, %c: !sum) -> !sum {
  %zero = arith.constant 0 : i32
  %step = arith.constant 16 : i32
  %size = arith.constant 256 : i32
  %id = tile.program_id 0
  %start = arith.muli %id, %size : i32
  %first = tile.addptr %base, %start : !tile.ptr<f16>, i32
  %flat = tile.arange 0 : tensor<256xi32>
  %offsets = tile.reshape %flat : tensor<256xi32> -> !index
  %firsts = tile.splat %first : !pointers
  %initial = tile.addptr %firsts, %offsets : !pointers, !index
  %range = tile.arange 0 : tensor<16xi32>
  %row = tile.reshape %range : tensor<16xi32> -> tensor<1x16xi32>
  %columns = tile.broadcast %row : tensor<1x16xi32> -> !index
  %steps = tile.splat %step : !index
  %result:2 = scf.for %k = %zero to %depth step %step iter_args(%p = %initial, %acc = %c)
      -> (!pointers, !sum) : i32 {
    %left = arith.subi %depth, %k : i32
    %bound = tile.splat %left : !index
    %mask = arith.cmpi slt, %columns, %bound : !index
    // expected-remark @below {{this load is affine}}
    %x = tile.load %p if %mask : !pointers
    %sum = tile.dot %x, %x, %acc : !factor, !factor -> !sum
    %next = tile.addptr %p, %steps : !pointers, !index
    scf.yield %next, %sum : !pointers, !sum
  }
  return %result#1 : !sum
}

// CHECK-LABEL: @fallback_variant
// CHECK-NOT:   tile.view_load
func.func @fallback_variant(%base: !tile.ptr<f16>, %c: !sum) -> !sum attributes {tile.no_tma} {
  %flat = tile.arange 0 : tensor<256xi32>
  %offsets = tile.reshape %flat : tensor<256xi32> -> !index
  %bases = tile.splat %base : !pointers
  %p = tile.addptr %bases, %offsets : !pointers, !index
  // expected-remark @below {{this launch do not suit TMA}}
  %x = tile.load %p : !pointers
  %sum = tile.dot %x, %x, %c : !factor, !factor -> !sum
  return %sum : !sum
}

// CHECK-LABEL: @quadratic
// CHECK-NOT:   tile.view_load
func.func @quadratic(%base: !tile.ptr<f16>, %c: !sum) -> !sum {
  %flat = tile.arange 0 : tensor<256xi32>
  %offsets = tile.reshape %flat : tensor<256xi32> -> !index
  %squares = arith.muli %offsets, %offsets : !index
  %bases = tile.splat %base : !pointers
  %p = tile.addptr %bases, %squares : !pointers, !index
  // expected-remark @below {{this load cannot use TMA: its}}
  %x = tile.load %p : !pointers
  %sum = tile.dot %x, %x, %c : !factor, !factor -> !sum
  return %sum : !sum
}
