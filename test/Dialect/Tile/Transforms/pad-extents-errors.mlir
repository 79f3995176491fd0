// RUN: quartile-opt %s --tile-pad-extents --split-input-file --verify-diagnostics

func.func @reduce(%f: f32) {
  %x = tile.splat %f : tensor<48xf32>
  // expected-error @below {{an axis whose extent is not a power of two, as in 48, cannot be reduced or scanned}}
  %0 = tile.reduce %x axis 0 : (tensor<48xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @slice(%f: f32) {
  %x = tile.splat %f : tensor<48xf32>
  // expected-error @below {{cannot be sliced from the middle of a tile}}
  %0 = tile.slice %x [24] : tensor<48xf32> -> tensor<24xf32>
  return
}

// -----

func.func @reshape(%f: f32) {
  %x = tile.splat %f : tensor<2x48xf32>
  // expected-error @below {{cannot be merged with an axis before it}}
  %0 = tile.reshape %x : tensor<2x48xf32> -> tensor<96xf32>
  return
}

// -----

func.func @constants() {
  // expected-error @below {{cannot hold differing constants}}
  %0 = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  return
}

// -----

func.func @unknown_view(%v: !tile.view<1 x f32>, %i: i32, %f: f32) {
  %x = tile.splat %f : tensor<48xf32>
  // expected-error @below {{cannot be stored to a view that a branch or a loop chose}}
  tile.view_store %v[%i], %x : !tile.view<1 x f32>, tensor<48xf32>
  return
}

// -----

func.func @assembly(%f: i32) {
  %x = tile.splat %f : tensor<48xi32>
  // expected-error @below {{cannot go to assembly with side effects}}
  %0 = tile.inline_asm "mov.b32 $0, $1;", "=r,r" pack 1 (%x) : (tensor<48xi32>) -> tensor<48xi32>
  return
}

// -----

func.func @print(%f: i32) {
  %x = tile.splat %f : tensor<48xi32>
  // expected-error @below {{cannot be printed, swapped or returned}}
  tile.print "x" signed [true] (%x : tensor<48xi32>)
  return
}

// -----

// expected-error @below {{cannot be padded here}}
func.func @argument(%x: tensor<48xf32>) {
  return
}
