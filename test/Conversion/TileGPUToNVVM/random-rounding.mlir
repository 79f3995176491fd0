// RUN: quartile-opt %s --tile-to-nvvm=target=sm_100a | FileCheck %s --check-prefix=NATIVE
// RUN: quartile-opt %s --tile-to-nvvm=target=sm_90a | FileCheck %s --check-prefix=SOFTWARE

// NATIVE:       cvt.rs.satfinite.e4m3x4.f32
// SOFTWARE-NOT: cvt.rs
// SOFTWARE:     llvm.nvvm.mul.rz.f
func.func @kernel(%x: !tile.ptr<f32>, %noise: !tile.ptr<i8>, %out: !tile.ptr<f8E4M3FN>) {
  %values = tile.splat %x : tensor<4x!tile.ptr<f32>>
  %bytes = tile.splat %noise : tensor<4x!tile.ptr<i8>>
  %codes = tile.splat %out : tensor<4x!tile.ptr<f8E4M3FN>>
  %0 = tile.load %values : tensor<4x!tile.ptr<f32>>
  %1 = tile.load %bytes : tensor<4x!tile.ptr<i8>>
  %2 = tile.round_random %0 by %1 {hardware} : tensor<4xf32>, tensor<4xi8> -> tensor<4xf8E4M3FN>
  tile.store %codes, %2 : tensor<4x!tile.ptr<f8E4M3FN>>
  return
}
