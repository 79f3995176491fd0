// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-select-mma --split-input-file --verify-diagnostics

func.func @not_shaped(%a: tensor<4x4xf16>, %c: tensor<4x4xf32>) {
  // expected-error @below {{must be padded to M, N and K of at least 64, 8 and 16}}
  %0 = tile.dot %a, %a, %c : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf32>
  return
}

// -----

!fp4 = tensor<64x64xf4E2M1FN>
func.func @not_decoded(%v: !fp4, %sa: tensor<64x4xf8E4M3FN>, %sb: tensor<4x64xf8E4M3FN>, %c: tensor<64x64xf32>) {
  // expected-error @below {{must be decoded for sm_90a}}
  %0 = tile.dot_scaled %v scale %sa, %v scale %sb, %c
     : !fp4 scale tensor<64x4xf8E4M3FN>, !fp4 scale tensor<4x64xf8E4M3FN> -> tensor<64x64xf32>
  return
}
