// RUN: quartile-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a packed view holds FP4 or bytes, not 'f16'}}
func.func private @wide(!tile.view<2 x f16, packed>)

// -----

// expected-error @below {{expected 'blocked' or 'packed', not 'tiled'}}
func.func private @unknown(!tile.view<2 x i8, tiled>)

// -----

func.func @store(%view: !tile.view<2 x i8, packed>, %i: i32, %x: tensor<16x4xi8>) {
  // expected-error @below {{a packed view cannot be stored to}}
  tile.view_store %view[%i, %i], %x : !tile.view<2 x i8, packed>, tensor<16x4xi8>
  return
}

// -----

func.func @coded_fp8(%v: tensor<16x64xf8E4M3FN>, %s: tensor<16x2xi8>) {
  // expected-error @below {{only FP4 values can have coded scales}}
  %0 = tile.apply_scale %v, %s : tensor<16x64xf8E4M3FN>, tensor<16x2xi8> -> tensor<16x64xf16>
  return
}

// -----

func.func @to_fp8(%v: tensor<16x64xf4E2M1FN>, %s: tensor<16x2xi8>) {
  // expected-error @below {{only coded scales, with a gain of 5, can give e4m3}}
  %0 = tile.apply_scale %v, %s : tensor<16x64xf4E2M1FN>, tensor<16x2xi8> -> tensor<16x64xf8E4M3FN>
  return
}

// -----

func.func @gain(%v: tensor<16x64xf4E2M1FN>, %s: tensor<16x2xi8>) {
  // expected-error @below {{the gain must be from -64 to 64}}
  %0 = tile.apply_scale %v, %s gain 65 : tensor<16x64xf4E2M1FN>, tensor<16x2xi8> -> tensor<16x64xf32>
  return
}
