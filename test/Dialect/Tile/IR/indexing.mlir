// RUN: quartile-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @syntax
// CHECK:       tile.gather %{{.*}}[%{{.*}}] axis 1 : tensor<8x64xf32>, tensor<8x4xi32> -> tensor<8x4xf32>
// CHECK:       tile.histogram %{{.*}} : tensor<1024xi32> -> tensor<64xi32>
func.func @syntax(%x: tensor<8x64xf32>, %i: tensor<8x4xi32>, %bins: tensor<1024xi32>) {
  %0 = tile.gather %x[%i] axis 1 : tensor<8x64xf32>, tensor<8x4xi32> -> tensor<8x4xf32>
  %1 = tile.histogram %bins : tensor<1024xi32> -> tensor<64xi32>
  return
}

// -----

func.func @gather_axis(%x: tensor<8xf32>, %i: tensor<4xi32>) {
  // expected-error @below {{8 has no axis 1}}
  // expected-error @below {{failed to infer returned types}}
  %0 = tile.gather %x[%i] axis 1 : tensor<8xf32>, tensor<4xi32> -> tensor<4xf32>
  return
}

// -----

func.func @gather_shapes(%x: tensor<8x64xf32>, %i: tensor<4x4xi32>) {
  // expected-error @below {{indices of shape 4x4 cannot gather from 8x64: only axis 1 may differ}}
  // expected-error @below {{failed to infer returned types}}
  %0 = tile.gather %x[%i] axis 1 : tensor<8x64xf32>, tensor<4x4xi32> -> tensor<4x4xf32>
  return
}

// -----

func.func @gather_fp4(%x: tensor<8xf4E2M1FN>, %i: tensor<4xi32>) {
  // expected-error @below {{cannot gather FP4 values}}
  // expected-error @below {{failed to infer returned types}}
  %0 = tile.gather %x[%i] axis 0 : tensor<8xf4E2M1FN>, tensor<4xi32> -> tensor<4xf4E2M1FN>
  return
}

// -----

func.func @histogram_rank(%x: tensor<4x4xi32>) {
  // expected-error @below {{a histogram and its input have one axis, not 8 and 4x4}}
  %0 = tile.histogram %x : tensor<4x4xi32> -> tensor<8xi32>
  return
}
