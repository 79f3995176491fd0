// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file --verify-diagnostics | FileCheck %s

#rows = #tilegpu.layout<2x32, lane = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], warp = [[1, 0]]>
!tile = tensor<2x32xi32, #rows>

// CHECK-LABEL: llvm.func @within_a_warp
// CHECK-NOT:   barrier
// CHECK:       nvvm.shfl.sync idx
// CHECK-NOT:   {{shfl|barrier}}
// CHECK:       llvm.return
func.func @within_a_warp(%out: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 {
      %p = tile.splat %out : tensor<2x32x!tile.ptr<i32>, #rows>
      %x = tile.load %p : tensor<2x32x!tile.ptr<i32>, #rows>
      %y = tile.gather %x[%x] axis 1 : !tile, !tile -> !tile
      tile.store %p, %y : tensor<2x32x!tile.ptr<i32>, #rows>
    }
  }
  return
}

// -----

#rows = #tilegpu.layout<2x32, lane = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], warp = [[1, 0]]>
!tile = tensor<2x32xi32, #rows>

// CHECK-LABEL: llvm.func @across_warps
// CHECK:       llvm.nvvm.barrier
// CHECK:       stmatrix
// CHECK:       llvm.nvvm.barrier
// CHECK:       llvm.load {{.*}} !llvm.ptr<3>
func.func @across_warps(%out: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 scratch 0 {
      %p = tile.splat %out : tensor<2x32x!tile.ptr<i32>, #rows>
      %x = tile.load %p : tensor<2x32x!tile.ptr<i32>, #rows>
      %y = tile.gather %x[%x] axis 0 : !tile, !tile -> !tile
      tile.store %p, %y : tensor<2x32x!tile.ptr<i32>, #rows>
    }
  }
  return
}

// -----

#lanes = #tilegpu.layout<32, lane = [[1], [2], [4], [8], [16]]>
!tile = tensor<32xi32, #lanes>

// CHECK-LABEL: llvm.func @histogram
// CHECK:       stmatrix
// CHECK:       red.shared.add.u32
// CHECK:       nvvm.ldmatrix
func.func @histogram(%out: !tile.ptr<i32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 scratch 0 {
      %p = tile.splat %out : tensor<32x!tile.ptr<i32>, #lanes>
      %x = tile.load %p : tensor<32x!tile.ptr<i32>, #lanes>
      %counts = tile.histogram %x : !tile -> !tile
      tile.store %p, %counts : tensor<32x!tile.ptr<i32>, #lanes>
    }
  }
  return
}
