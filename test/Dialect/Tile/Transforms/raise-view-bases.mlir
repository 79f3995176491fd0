// RUN: quartile-opt %s --tile-raise-view-bases --canonicalize | FileCheck %s

!view = !tile.view<2 x f16>
!factor = tensor<16x16xf16>
!sum = tensor<16x16xf32>

// CHECK-LABEL: @one_batch_a_program
// CHECK:       %[[ID:.*]] = tile.program_id 2
// CHECK:       %[[VIEW:.*]] = tile.make_view %arg0 shape[%{{.*}}, %arg1, %arg1]
// CHECK:       tile.view_load %[[VIEW]][%[[ID]], %arg1, %arg1] : !tile.view<3 x f16>
func.func @one_batch_a_program(%all: !tile.ptr<f16>, %n: i32, %stride: i64, %c: !sum) -> !sum {
  %id = tile.program_id 2
  %start = arith.muli %id, %n : i32
  %base = tile.addptr %all, %start : !tile.ptr<f16>, i32
  %view = tile.make_view %base shape [%n, %n] strides [%stride, %stride] : !view
  %x = tile.view_load %view[%n, %n] : !view -> !factor
  %sum = tile.dot %x, %x, %c : !factor, !factor -> !sum
  return %sum : !sum
}

// CHECK-LABEL: @start_from_memory
// CHECK-NOT:   !tile.view<3
func.func @start_from_memory(%all: !tile.ptr<f16>, %p: !tile.ptr<i32>, %n: i32, %stride: i64,
                             %c: !sum) -> !sum {
  %start = tile.load %p : !tile.ptr<i32>
  %base = tile.addptr %all, %start : !tile.ptr<f16>, i32
  %view = tile.make_view %base shape [%n, %n] strides [%stride, %stride] : !view
  %x = tile.view_load %view[%n, %n] : !view -> !factor
  %sum = tile.dot %x, %x, %c : !factor, !factor -> !sum
  return %sum : !sum
}
