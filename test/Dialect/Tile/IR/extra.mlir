// RUN: quartile-opt %s --split-input-file --verify-diagnostics --cse | FileCheck %s

// Only the pure calls are merged.
// CHECK-LABEL: @calls
// CHECK:       tile.extern_elementwise "__nv_asinf"(%{{.*}}) {ftz} : (tensor<64xf32>) -> tensor<64xf32>
// CHECK-NOT:   tile.extern_elementwise
// CHECK-COUNT-2: tile.extern_call "rank"() {libraries = ["ranks.bc"]} : () -> i32
// CHECK:       tile.wait_for_grids
// CHECK:       tile.launch_dependents
func.func @calls(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = tile.extern_elementwise "__nv_asinf"(%x) {ftz} : (tensor<64xf32>) -> tensor<64xf32>
  %b = tile.extern_elementwise "__nv_asinf"(%x) {ftz} : (tensor<64xf32>) -> tensor<64xf32>
  %c = tile.extern_call "rank"() {libraries = ["ranks.bc"]} : () -> i32
  %d = tile.extern_call "rank"() {libraries = ["ranks.bc"]} : () -> i32
  tile.wait_for_grids
  tile.launch_dependents
  %sum = arith.addf %a, %b : tensor<64xf32>
  return %sum : tensor<64xf32>
}

// -----

func.func @name(%x: f32) {
  // expected-error @below {{an external function needs a name}}
  %0 = tile.extern_elementwise ""(%x) : (f32) -> f32
  return
}

// -----

func.func @no_arguments() {
  // expected-error @below {{a function without arguments needs tile.extern_call}}
  %0 = tile.extern_elementwise "f"() : () -> f32
  return
}

// -----

func.func @shapes(%x: tensor<32xf32>) {
  // expected-error @below {{an external function works on one shape, but got 32 and 64}}
  %0 = tile.extern_call "f"(%x) : (tensor<32xf32>) -> tensor<64xf32>
  return
}

// -----

func.func @narrow_float(%x: f8E5M2) {
  // expected-error @below {{an external function cannot take or give floats of 8 bits or less}}
  %0 = tile.extern_call "f"(%x) : (f8E5M2) -> f32
  return
}
