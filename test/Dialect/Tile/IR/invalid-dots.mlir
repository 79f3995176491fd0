// RUN: quartile-opt %s --split-input-file --verify-diagnostics

// expected-note @below {{if it is stored N x K, pass its transpose}}
func.func @depth(%a: tensor<16x8xf16>, %b: tensor<32x8xf16>, %c: tensor<16x8xf32>) {
  // expected-error @below {{disagree on K: lhs is 16x8 (K = 8), rhs is 32x8 (K = 32)}}
  %0 = tile.dot %a, %b, %c : tensor<16x8xf16>, tensor<32x8xf16> -> tensor<16x8xf32>
  return
}

// -----

func.func @accumulator(%a: tensor<16x8xf16>, %b: tensor<8x4xf16>, %c: tensor<16x8xf32>) {
  // expected-error @below {{is 16x4, but the accumulator is 16x8}}
  %0 = tile.dot %a, %b, %c : tensor<16x8xf16>, tensor<8x4xf16> -> tensor<16x8xf32>
  return
}

// -----

func.func @types(%a: tensor<8x8xf16>, %b: tensor<8x8xbf16>, %c: tensor<8x8xf32>) {
  // expected-error @below {{lhs holds 'f16', rhs holds 'bf16'}}
  %0 = tile.dot %a, %b, %c : tensor<8x8xf16>, tensor<8x8xbf16> -> tensor<8x8xf32>
  return
}

// -----

// expected-note @below {{pass its transpose}}
func.func @forgotten_transpose(%v: tensor<32x32xf4E2M1FN>, %sa: tensor<32x2xf8E4M3FN>,
    %sb: tensor<32x2xf8E4M3FN>, %c: tensor<32x32xf32>) {
  // expected-error @below {{the blocks of rhs do not lie along the contracted axis}}
  %0 = tile.dot_scaled %v scale %sa, %v scale %sb, %c
     : tensor<32x32xf4E2M1FN> scale tensor<32x2xf8E4M3FN>,
       tensor<32x32xf4E2M1FN> scale tensor<32x2xf8E4M3FN> -> tensor<32x32xf32>
  return
}

// -----

func.func @block(%v: tensor<32x32xf4E2M1FN>, %sa: tensor<32x4xf8E4M3FN>,
    %sb: tensor<2x32xf8E4M3FN>, %c: tensor<32x32xf32>) {
  // expected-error @below {{lhs is neither NVFP4 nor MX}}
  %0 = tile.dot_scaled %v scale %sa, %v scale %sb, %c
     : tensor<32x32xf4E2M1FN> scale tensor<32x4xf8E4M3FN>,
       tensor<32x32xf4E2M1FN> scale tensor<2x32xf8E4M3FN> -> tensor<32x32xf32>
  return
}

// -----

func.func @formats(%v: tensor<32x32xf4E2M1FN>, %sa: tensor<32x2xf8E4M3FN>,
    %sb: tensor<1x32xf8E8M0FNU>, %c: tensor<32x32xf32>) {
  // expected-error @below {{cannot multiply nvfp4 by mxfp4}}
  %0 = tile.dot_scaled %v scale %sa, %v scale %sb, %c
     : tensor<32x32xf4E2M1FN> scale tensor<32x2xf8E4M3FN>,
       tensor<32x32xf4E2M1FN> scale tensor<1x32xf8E8M0FNU> -> tensor<32x32xf32>
  return
}

// -----

func.func @no_scales(%c: tensor<32x32xf32>) {
  // expected-error @below {{exactly one operand of a mixed dot has scales}}
  %0 = tile.dot_mixed %c, %c, %c : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
  return
}

// -----

func.func @plain_fp4(%v: tensor<32x32xf4E2M1FN>, %s: tensor<2x32xf8E4M3FN>, %c: tensor<32x32xf32>) {
  // expected-error @below {{cannot multiply a scaled tile by a tile of 'f4E2M1FN'}}
  %0 = tile.dot_mixed %v, %v scale %s, %c
     : tensor<32x32xf4E2M1FN>, tensor<32x32xf4E2M1FN> scale tensor<2x32xf8E4M3FN> -> tensor<32x32xf32>
  return
}

// -----

func.func @two_block_axes(%v: tensor<32x32xf4E2M1FN>, %s: tensor<2x2xf8E4M3FN>) {
  // expected-error @below {{scales of 2x2 do not cut values of 32x32}}
  %0 = tile.apply_scale %v, %s : tensor<32x32xf4E2M1FN>, tensor<2x2xf8E4M3FN> -> tensor<32x32xf32>
  return
}

// -----

func.func @scaled_shape(%v: tensor<32x32xf4E2M1FN>, %s: tensor<32x2xf8E4M3FN>) {
  // expected-error @below {{scaling 32x32 cannot give 32}}
  %0 = tile.apply_scale %v, %s : tensor<32x32xf4E2M1FN>, tensor<32x2xf8E4M3FN> -> tensor<32xf32>
  return
}

// -----

func.func @wrong_sums(%a: tensor<32x32xi8>, %c: tensor<32x32xf32>) {
  // expected-error @below {{a dot of 'i8' accumulates in 'i32', not in 'f32'}}
  %0 = tile.dot %a, %a, %c : tensor<32x32xi8>, tensor<32x32xi8> -> tensor<32x32xf32>
  return
}
