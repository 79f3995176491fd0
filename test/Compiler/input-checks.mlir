// RUN: quartile-opt %s --tile-to-nvvm=target=sm_90a --split-input-file --verify-diagnostics

func.func @index(%n: i32) {
  // expected-error @below {{a kernel cannot hold a value of type 'index'}}
  %i = arith.index_cast %n : i32 to index
  return
}

// -----

// expected-error @below {{a kernel cannot hold a value of type 'tensor<?xf32>'}}
func.func @dynamic(%x: tensor<?xf32>) {
  return
}

// -----

func.func @text() {
  // expected-error @below {{a constant must be made of numbers}}
  %p = arith.constant dense<"a"> : tensor<2x!tile.ptr<f32>>
  return
}

// -----

// expected-error @below {{the name 'WARP_SZ' is reserved}}
func.func @WARP_SZ() {
  return
}

// -----

// expected-error @below {{PTX cannot spell the name 'two words'}}
func.func @"two words"() {
  return
}
