// RUN: quartile-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @inverses
// CHECK-NEXT:  return %arg0, %arg0, %arg0, %arg0
func.func @inverses(%x: tensor<4x2xi8>)
    -> (tensor<4x2xi8>, tensor<4x2xi8>, tensor<4x2xi8>, tensor<4x2xi8>) {
  %0 = tile.trans %x [1, 0] : tensor<4x2xi8> -> tensor<2x4xi8>
  %1 = tile.trans %0 [1, 0] : tensor<2x4xi8> -> tensor<4x2xi8>
  %2 = tile.reshape %x : tensor<4x2xi8> -> tensor<8xi8>
  %3 = tile.reshape %2 : tensor<8xi8> -> tensor<4x2xi8>
  %4 = tile.unpack %x : tensor<4x2xi8> -> tensor<4x4xf4E2M1FN>
  %5 = tile.pack %4 : tensor<4x4xf4E2M1FN> -> tensor<4x2xi8>
  %6 = tile.join %x, %x : tensor<4x2xi8> -> tensor<4x2x2xi8>
  %7:2 = tile.split %6 : tensor<4x2x2xi8> -> tensor<4x2xi8>
  return %1, %3, %5, %7#1 : tensor<4x2xi8>, tensor<4x2xi8>, tensor<4x2xi8>, tensor<4x2xi8>
}

// CHECK-LABEL: @permutations_compose
// CHECK-NEXT:  tile.trans %arg0 [2, 1, 0]
func.func @permutations_compose(%x: tensor<2x4x8xi8>) -> tensor<8x4x2xi8> {
  %0 = tile.trans %x [1, 2, 0] : tensor<2x4x8xi8> -> tensor<4x8x2xi8>
  %1 = tile.trans %0 [1, 0, 2] : tensor<4x8x2xi8> -> tensor<8x4x2xi8>
  return %1 : tensor<8x4x2xi8>
}

// CHECK-LABEL: @what_always_holds
// CHECK-NEXT:  tile.load %arg0 : tensor
// CHECK-NEXT:  return
func.func @what_always_holds(%p: tensor<4x!tile.ptr<f32>>) -> tensor<4xf32> {
  %true = arith.constant true
  %zero = arith.constant 0 : i64
  %mask = tile.splat %true : tensor<4xi1>
  tile.assert %mask, "never" : tensor<4xi1>
  tile.require_non_negative %zero
  %0 = tile.load %p if %mask : tensor<4x!tile.ptr<f32>>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @a_change_of_layout_stays
// CHECK-NEXT:  tile.reshape
func.func @a_change_of_layout_stays(%x: tensor<4xf32, "a">) -> tensor<4xf32, "b"> {
  %0 = tile.reshape %x : tensor<4xf32, "a"> -> tensor<4xf32, "b">
  return %0 : tensor<4xf32, "b">
}
