// RUN: quartile-opt %s --tilegpu-set-target=target=sm_120a --tilegpu-assign-layouts --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s
// RUN: not quartile-opt %s --tilegpu-set-target=target=sm_80 --tilegpu-assign-layouts --convert-tilegpu-to-nvvm --split-input-file 2>&1 | FileCheck %s --check-prefix=AMPERE

// One warp has two tiles of rows and two of columns, of which one is padding.
// CHECK-LABEL:   llvm.func @halves
// CHECK-COUNT-2: nvvm.mma.sync {{.*}}m = 16, n = 8, k = 16
// CHECK-NOT:     nvvm.mma
func.func @halves(%out: !tile.ptr<f32>) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {
      %a = arith.constant dense<1.0> : tensor<32x16xf16>
      %b = arith.constant dense<1.0> : tensor<16x16xf16>
      %c = arith.constant dense<0.0> : tensor<32x16xf32>
      %0 = tilegpu.mma_sync %a, %b, %c cuts [] columns 8 : tensor<32x16xf16>, tensor<16x16xf16>, tensor<32x16xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @plain_fp8_has_scales_of_one
// CHECK:       %[[ONES:.*]] = llvm.mlir.constant(2139062143 : i32)
// CHECK:       nvvm.mma.block_scale {{.*}}scaleA[%[[ONES]]{{.*}}mxf8f6f4
// AMPERE:      has factors that sm_80 cannot multiply
func.func @plain_fp8_has_scales_of_one() {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {
      %a = arith.constant dense<1.0> : tensor<16x32xf8E4M3FN>
      %b = arith.constant dense<1.0> : tensor<32x8xf8E5M2>
      %c = arith.constant dense<0.0> : tensor<16x8xf32>
      %0 = tilegpu.mma_sync %a, %b, %c cuts [] : tensor<16x32xf8E4M3FN>, tensor<32x8xf8E5M2>, tensor<16x8xf32>
    }
  }
  return
}
