// RUN: quartile-opt %s --tile-fold-view-loads --canonicalize --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @bytes_become_fp4
// CHECK:       tile.require_non_negative
// CHECK:       %[[BELOW:.*]] = arith.minsi %arg2
// CHECK-NEXT:  %[[CLAMPED:.*]] = arith.maxsi %[[BELOW]]
// CHECK-NEXT:  %[[OFFSET:.*]] = arith.muli %[[CLAMPED]], %c2
// CHECK:       tile.view_load %{{.*}}[%[[OFFSET]]] : !tile.view<1 x f4E2M1FN> -> tensor<64xf4E2M1FN>
// CHECK-NEXT:  return
func.func @bytes_become_fp4(%p: !tile.ptr<i8>, %n: i32, %i: i32) -> tensor<64xf4E2M1FN> {
  %one = arith.constant 1 : i64
  %view = tile.make_view %p shape [%n] strides [%one] : !tile.view<1 x i8>
  %0 = tile.view_load %view[%i] : !tile.view<1 x i8> -> tensor<32xi8>
  %1 = tile.unpack %0 : tensor<32xi8> -> tensor<64xf4E2M1FN>
  return %1 : tensor<64xf4E2M1FN>
}

// CHECK-LABEL: @strided_bytes_stay
// CHECK:       tile.unpack
func.func @strided_bytes_stay(%p: !tile.ptr<i8>, %n: i32, %stride: i64) -> tensor<64xf4E2M1FN> {
  %view = tile.make_view %p shape [%n] strides [%stride] : !tile.view<1 x i8>
  %0 = tile.view_load %view[%n] : !tile.view<1 x i8> -> tensor<32xi8>
  %1 = tile.unpack %0 : tensor<32xi8> -> tensor<64xf4E2M1FN>
  return %1 : tensor<64xf4E2M1FN>
}

// CHECK-LABEL: @atoms_become_a_blocked_view
// CHECK:       tile.view_load {{.*}} !tile.view<2 x f8E8M0FNU, blocked> -> tensor<128x8xf8E8M0FNU>
// CHECK-NEXT:  return
func.func @atoms_become_a_blocked_view(%p: !tile.ptr<i8>, %n: i32, %stride: i64)
    -> tensor<128x8xf8E8M0FNU> {
  %zero = arith.constant 0 : i32
  %size = arith.constant 512 : i32
  %one = arith.constant 1 : i64
  %view = tile.make_view %p shape [%n, %n, %size] strides [%stride, %stride, %one]
        : !tile.view<3 x i8>
  // expected-remark @below {{loaded in the tensor cores' blocked layout}}
  %0 = tile.view_load %view[%n, %n, %zero] : !tile.view<3 x i8> -> tensor<1x2x512xi8>
  %1 = tile.reshape %0 : tensor<1x2x512xi8> -> tensor<1x2x32x4x4xi8>
  %2 = tile.trans %1 [0, 3, 2, 1, 4] : tensor<1x2x32x4x4xi8> -> tensor<1x4x32x2x4xi8>
  %3 = tile.reshape %2 : tensor<1x4x32x2x4xi8> -> tensor<128x8xi8>
  %4 = arith.bitcast %3 : tensor<128x8xi8> to tensor<128x8xf8E8M0FNU>
  return %4 : tensor<128x8xf8E8M0FNU>
}
