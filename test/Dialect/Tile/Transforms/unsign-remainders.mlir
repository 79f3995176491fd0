// RUN: quartile-opt %s --tile-unsign-remainders --canonicalize | FileCheck %s

!offsets = tensor<64xi32>
!pointers = tensor<64x!tile.ptr<f32>>

// CHECK-LABEL: @checked_at_launch
// CHECK:       %[[START:.*]] = arith.extsi %arg1
// CHECK:       tile.require_non_negative %[[START]]
// CHECK:       arith.remui
func.func @checked_at_launch(%base: !pointers, %start: i32, %n: i32) -> !pointers
    attributes {tile.no_tma} {
  %range = tile.arange 0 : !offsets
  %starts = tile.splat %start : !offsets
  %periods = tile.splat %n : !offsets
  %0 = arith.addi %starts, %range : !offsets
  %1 = arith.remsi %0, %periods : !offsets
  %2 = tile.addptr %base, %1 : !pointers, !offsets
  return %2 : !pointers
}

// CHECK-LABEL: @after_a_failed_check
// CHECK-NOT:   tile.require_non_negative
// CHECK:       arith.remsi
func.func @after_a_failed_check(%base: !pointers, %start: i32, %n: i32) -> !pointers
    attributes {tile.no_tma, tile.unguarded} {
  %range = tile.arange 0 : !offsets
  %starts = tile.splat %start : !offsets
  %periods = tile.splat %n : !offsets
  %0 = arith.addi %starts, %range : !offsets
  %1 = arith.remsi %0, %periods : !offsets
  %2 = tile.addptr %base, %1 : !pointers, !offsets
  return %2 : !pointers
}
