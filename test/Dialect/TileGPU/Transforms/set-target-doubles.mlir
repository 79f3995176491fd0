// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --tilegpu-select-mma | FileCheck %s

!matrix = tensor<16x16xf64>

// CHECK: tilegpu.fallback = #tilegpu.fallback<mma_sync>
// CHECK: tilegpu.mma_sync {{.*}} tensor<16x16xf64>
func.func @kernel(%a: !matrix) -> !matrix {
  %0 = tile.dot %a, %a, %a : !matrix, !matrix -> !matrix
  return %0 : !matrix
}
