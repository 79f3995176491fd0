// RUN: quartile-opt %s --split-input-file --verify-diagnostics

func.func @short_share(%a: tensor<16x16xf16>, %b: tensor<16x8xf16>, %c: tensor<32x8xf32>) {
  // expected-error @below {{needs 16 of K for each share}}
  %0 = tilegpu.mma_sync %a, %b, %c cuts [] : tensor<16x16xf16>, tensor<16x8xf16>, tensor<32x8xf32>
  return
}

// -----

func.func @few_sums(%a: tensor<32x16xf16>, %b: tensor<16x8xf16>, %c: tensor<16x8xf32>) {
  // expected-error @below {{cannot multiply [32, 16] by [16, 8] into [16, 8]}}
  %0 = tilegpu.mma_sync %a, %b, %c cuts [] : tensor<32x16xf16>, tensor<16x8xf16>, tensor<16x8xf32>
  return
}

// -----

func.func @third_axis(%a: tensor<16x16xf16>, %b: tensor<16x8xf16>, %c: tensor<16x8xf32>) {
  // expected-error @below {{can cut only along axes 0 and 1}}
  %0 = tilegpu.mma_sync %a, %b, %c cuts [2] : tensor<16x16xf16>, tensor<16x8xf16>, tensor<16x8xf32>
  return
}

// -----

func.func @bare_fp4(%a: tensor<16x64xf4E2M1FN>, %b: tensor<64x8xf4E2M1FN>, %c: tensor<16x8xf32>) {
  // expected-error @below {{needs scales to multiply FP4}}
  %0 = tilegpu.mma_sync %a, %b, %c cuts [] : tensor<16x64xf4E2M1FN>, tensor<64x8xf4E2M1FN>, tensor<16x8xf32>
  return
}

// -----

func.func @past_the_scales(%a: tensor<16x64xf4E2M1FN>, %b: tensor<64x8xf4E2M1FN>, %c: tensor<16x8xf32>,
                           %s: tensor<16x4xf8E4M3FN>, %t: tensor<4x8xf8E4M3FN>) {
  // expected-error @below {{needs 4 scales for each row of lhs and each column of rhs}}
  %0 = tilegpu.mma_sync %a, %b, %c scales(%s, %t : tensor<16x4xf8E4M3FN>, tensor<4x8xf8E4M3FN>) first_block 4
      cuts [] : tensor<16x64xf4E2M1FN>, tensor<64x8xf4E2M1FN>, tensor<16x8xf32>
  return
}

// -----

func.func @more_shares_than_warps(%a: tensor<16x64xf16>, %b: tensor<64x8xf16>, %c: tensor<64x8xf32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 {
      // expected-error @below {{needs a warp for each share of K}}
      %0 = tilegpu.mma_sync %a, %b, %c cuts [] : tensor<16x64xf16>, tensor<64x8xf16>, tensor<64x8xf32>
    }
  }
  return
}
