// RUN: quartile-opt %s --split-input-file --verify-diagnostics

func.func @extent(%x: f32) {
  // expected-error @below {{1, 3, 5 or 7 times a power of two}}
  %0 = tile.splat %x : tensor<9xf32>
  return
}

// -----

func.func @arange_rank() {
  // expected-error @below {{arange gives one axis, not 4x4}}
  %0 = tile.arange 0 : tensor<4x4xi32>
  return
}

// -----

func.func @arange_end() {
  // expected-error @below {{arange reaches 2147483648}}
  %0 = tile.arange 2147483647 : tensor<2xi32>
  return
}

// -----

func.func @broadcast(%x: tensor<2xf32>) {
  // expected-error @below {{cannot broadcast 2 to 4}}
  %0 = tile.broadcast %x : tensor<2xf32> -> tensor<4xf32>
  return
}

// -----

func.func @reshape(%x: tensor<8xf32>) {
  // expected-error @below {{cannot reshape 8 (8 elements) to 4x4 (16 elements)}}
  %0 = tile.reshape %x : tensor<8xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @trans(%x: tensor<2x2xf32>) {
  // expected-error @below {{(0, 0) is not a permutation of the axes of 2x2}}
  // expected-error @below {{failed to infer returned types}}
  %0 = tile.trans %x [0, 0] : tensor<2x2xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @split(%x: tensor<2x4xf32>) {
  // expected-error @below {{cannot split 2x4}}
  // expected-error @below {{failed to infer returned types}}
  %0:2 = tile.split %x : tensor<2x4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @slice(%x: tensor<8xf32>) {
  // expected-error @below {{4 at (2) is not an aligned part of 8}}
  %0 = tile.slice %x [2] : tensor<8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @pack(%x: tensor<1xf4E2M1FN>) {
  // expected-error @below {{holds no pair of values}}
  // expected-error @below {{failed to infer returned types}}
  %0 = tile.pack %x : tensor<1xf4E2M1FN> -> tensor<1xi8>
  return
}
