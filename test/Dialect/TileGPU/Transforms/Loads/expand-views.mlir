// RUN: quartile-opt %s --tilegpu-expand-views --cse --split-input-file --verify-diagnostics | FileCheck %s

// The origin is a scalar. Rows and columns meet only in a last broadcast.
// CHECK-LABEL: @load
// CHECK-SAME:  %[[BASE:.*]]: !tile.ptr<f16>, %[[M:.*]]: i32, %[[N:.*]]: i32, %[[PITCH:.*]]: i64, %[[ROW:.*]]: i32
// CHECK:       %[[WIDE:.*]] = arith.extsi %[[ROW]] : i32 to i64
// CHECK:       %[[START:.*]] = arith.muli %[[WIDE]], %[[PITCH]]
// CHECK:       tile.addptr %[[BASE]], %[[START]]
// CHECK:       tile.addptr {{.*}} : tensor<16x1x!tile.ptr<f16>>, tensor<16x1xi64>
// CHECK:       arith.maxsi %[[M]]
// CHECK:       arith.cmpi ult, {{.*}} : tensor<16x1xi32>
// CHECK:       %[[POINTERS:.*]] = tile.addptr {{.*}} : tensor<16x64x!tile.ptr<f16>>
// CHECK:       arith.cmpi ult, {{.*}} : tensor<1x64xi32>
// CHECK:       %[[MASK:.*]] = arith.andi
// CHECK:       %[[FILL:.*]] = arith.constant dense<1.0
// CHECK:       tile.load %[[POINTERS]] if %[[MASK]] else %[[FILL]]
func.func @load(%base: !tile.ptr<f16>, %m: i32, %n: i32, %pitch: i64, %row: i32) -> tensor<16x64xf16> {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%m, %n] strides [%pitch, %one] : !tile.view<2 x f16>
  %x = tile.view_load %view[%row, %row] fill (1.0 : f16) : !tile.view<2 x f16> -> tensor<16x64xf16>
  return %x : tensor<16x64xf16>
}

// -----

// CHECK-LABEL: @fp4_moves_as_bytes
// CHECK:       tile.assert {{.*}} "an FP4 tile starts within a byte"
// CHECK:       %[[BYTES:.*]] = tile.load {{.*}} : tensor<32x!tile.ptr<i8>>
// CHECK-NOT:   tile.assert
// CHECK:       tile.store %{{.*}}, %[[BYTES]] if
func.func @fp4_moves_as_bytes(%base: !tile.ptr<f4E2M1FN>, %n: i32, %any: i32,
                              %even: i32 {tile.divisibility = 2 : i32}) {
  %one = arith.constant 1 : i64
  %view = tile.make_view %base shape [%n] strides [%one] : !tile.view<1 x f4E2M1FN>
  %x = tile.view_load %view[%any] : !tile.view<1 x f4E2M1FN> -> tensor<64xf4E2M1FN>
  tile.view_store %view[%even], %x : !tile.view<1 x f4E2M1FN>, tensor<64xf4E2M1FN>
  return
}

// -----

// Strides step from atom to atom.
// CHECK-LABEL: @blocked
// CHECK-DAG:   %[[SEVEN:.*]] = arith.constant dense<7> : tensor<128x1xi32>
// CHECK-DAG:   arith.shrsi %{{.*}}, %[[SEVEN]]
// CHECK-DAG:   %[[TWO:.*]] = arith.constant dense<2> : tensor<1x4xi32>
// CHECK-DAG:   arith.shrsi %{{.*}}, %[[TWO]]
func.func @blocked(%base: !tile.ptr<i8>, %n: i32, %pitch: i64, %x: tensor<128x4xi8>) {
  %view = tile.make_view %base shape [%n, %n] strides [%pitch, %pitch] : !tile.view<2 x i8, blocked>
  tile.view_store %view[%n, %n], %x : !tile.view<2 x i8, blocked>, tensor<128x4xi8>
  return
}

// -----

func.func @strided_fp4(%base: !tile.ptr<f4E2M1FN>, %n: i32, %stride: i64) {
  %view = tile.make_view %base shape [%n] strides [%stride] : !tile.view<1 x f4E2M1FN>
  // expected-error @below {{FP4 values move in pairs}}
  %x = tile.view_load %view[%n] : !tile.view<1 x f4E2M1FN> -> tensor<64xf4E2M1FN>
  return
}

// -----

func.func @unknown_view(%view: !tile.view<1 x f32>, %n: i32) {
  // expected-error @below {{a view cannot be chosen by a branch or a loop}}
  %x = tile.view_load %view[%n] : !tile.view<1 x f32> -> tensor<64xf32>
  return
}
