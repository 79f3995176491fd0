// RUN: quartile-opt %s --split-input-file --verify-diagnostics

func.func @axis() {
  // expected-error @below {{the grid has axes 0, 1 and 2, not 3}}
  %0 = tile.program_id 3
  return
}

// -----

func.func @hint_axes(%x: i32) {
  // expected-error @below {{one entry per axis: expected 1, got 2}}
  %0 = tile.hint %x {constancy = array<i32: 1, 1>} : i32
  return
}

// -----

func.func @hint_value(%x: i32) {
  // expected-error @below {{a hint must be positive, not 0}}
  %0 = tile.hint %x {divisibility = array<i32: 0>} : i32
  return
}

// -----

func.func @asm_results() {
  // expected-error @below {{needs at least one result}}
  tile.inline_asm "", "" pack 1 () : () -> ()
  return
}

// -----

func.func @asm_shapes(%x: tensor<4xf32>) {
  // expected-error @below {{one shape, but got 4 and a scalar}}
  %0 = tile.inline_asm "", "=f,f" pack 1 (%x) : (tensor<4xf32>) -> f32
  return
}

// -----

func.func @asm_registers(%x: f32) {
  // expected-error @below {{name 1 outputs and 1 inputs, but a pack of 2 needs 2 and 2}}
  %0 = tile.inline_asm "", "=f,f" pack 2 (%x) : (f32) -> f32
  return
}

// -----

func.func @print(%x: i32) {
  // expected-error @below {{print has 1 operands but 0 signedness flags}}
  tile.print "x" signed [] (%x : i32)
  return
}

// -----

// expected-error @below {{tile.num_warps must be a positive i32, not 0 : i32}}
func.func private @option() attributes {tile.num_warps = 0 : i32}

// -----

// expected-error @below {{unknown attribute tile.warps}}
func.func private @attribute() attributes {tile.warps}

// -----

// expected-error @below {{unknown argument attribute tile.aligned}}
func.func private @argument(i32 {tile.aligned})

// -----

// expected-error @below {{tile.persistent must be true or false}}
func.func private @a_number_for_a_switch() attributes {tile.persistent = 1 : i32}

// -----

// expected-error @below {{tile.split_k must be a positive}}
func.func private @no_splits() attributes {tile.split_k = 0 : i32}

// -----

// expected-error @below {{tile.no_tma is a flag, and takes no such value}}
func.func @a_flag_with_a_number() attributes {tile.no_tma = 0} {
  return
}

// -----

func.func @an_option_of_no_kernel() {
  // expected-error @below {{tile.persistent cannot stand on this op}}
  %0 = tile.program_id 0 {tile.persistent = true}
  return
}
