// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

#rows = #tilegpu.layout<16x8, register = [[0, 1]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[8, 0]]>
#columns = #tilegpu.layout<16x8, register = [[1, 0]], lane = [[2, 0], [4, 0], [0, 1], [0, 2], [0, 4]], warp = [[8, 0]]>
#shared = #tilegpu.layout<16x8, offset = [[0, 1], [0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [8, 0]]>
!halves = !tilegpu.buffer<16x8xf16, #shared>

// CHECK-LABEL: llvm.func @matrices
// CHECK:       nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<row>
// CHECK:       nvvm.stmatrix {{.*}}layout = #nvvm.mma_layout<row>
// CHECK:       nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<col>
// CHECK:       nvvm.stmatrix {{.*}}layout = #nvvm.mma_layout<col>
func.func @matrices(%buffer: !halves) {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 {
      %x = tilegpu.load_shared %buffer : !halves -> tensor<16x8xf16, #rows>
      tilegpu.store_shared %x, %buffer : tensor<16x8xf16, #rows>, !halves
      %y = tilegpu.load_shared %buffer : !halves -> tensor<16x8xf16, #columns>
      tilegpu.store_shared %y, %buffer : tensor<16x8xf16, #columns>, !halves
    }
  }
  return
}

// -----

#rows = #tilegpu.layout<16x8, register = [[0, 1]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[8, 0]]>
#traded = #tilegpu.layout<16x8, register = [[0, 2]], lane = [[0, 1], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[8, 0]]>
#shared = #tilegpu.layout<16x8, offset = [[0, 1], [0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [8, 0]]>
!floats = !tilegpu.buffer<16x8xf32, #shared>

// A lane keeps one of its two words, and trades the other.
// CHECK-LABEL: llvm.func @by_shuffle
// CHECK:       llvm.load {{.*}} -> vector<2xi32>
// CHECK:       nvvm.shfl.sync bfly
// CHECK-NOT:   {{shfl|barrier}}
// CHECK:       llvm.return
func.func @by_shuffle(%buffer: !floats) {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 {
      %x = tilegpu.load_shared %buffer : !floats -> tensor<16x8xf32, #rows>
      %y = tilegpu.convert_layout %x : tensor<16x8xf32, #rows> -> tensor<16x8xf32, #traded>
      tilegpu.store_shared %y, %buffer : tensor<16x8xf32, #traded>, !floats
    }
  }
  return
}

// -----

#rows = #tilegpu.layout<16x8, register = [[0, 1]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[8, 0]]>
#across = #tilegpu.layout<16x8, register = [[0, 1]], lane = [[0, 2], [8, 0], [1, 0], [2, 0], [4, 0]], warp = [[0, 4]]>
#shared = #tilegpu.layout<16x8, offset = [[0, 1], [0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [8, 0]]>
!floats = !tilegpu.buffer<16x8xf32, #shared>

// CHECK-LABEL: llvm.func @through_scratch
// CHECK:       llvm.nvvm.barrier
// CHECK:       llvm.store {{.*}} : vector<2xi32>
// CHECK:       llvm.nvvm.barrier
// CHECK:       llvm.load {{.*}} -> vector<2xi32>
func.func @through_scratch(%buffer: !floats) {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 scratch 1024 {
      %x = tilegpu.load_shared %buffer : !floats -> tensor<16x8xf32, #rows>
      %y = tilegpu.convert_layout %x : tensor<16x8xf32, #rows> -> tensor<16x8xf32, #across>
      tilegpu.store_shared %y, %buffer : tensor<16x8xf32, #across>, !floats
    }
  }
  return
}

// -----

#rows = #tilegpu.layout<16x8, register = [[0, 1]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[8, 0]]>
#sums = #tilegpu.layout<8, register = [[1]], lane = [[2], [4], [0], [0], [0]], warp = [[0]]>
#shared = #tilegpu.layout<16x8, offset = [[0, 1], [0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [8, 0]]>
!floats = !tilegpu.buffer<16x8xf32, #shared>

// Three lane bits for each of two registers, then one exchange between warps.
// CHECK-LABEL:   llvm.func @reduce
// CHECK-COUNT-6: nvvm.shfl.sync bfly
// CHECK-COUNT-2: llvm.nvvm.barrier
// CHECK-NOT:     {{shfl|barrier}}
// CHECK:         llvm.return
func.func @reduce(%buffer: !floats, %out: !tile.ptr<f32>) {
  tilegpu.roles {
    tilegpu.role "compute" warps 2 scratch 1024 {
      %x = tilegpu.load_shared %buffer : !floats -> tensor<16x8xf32, #rows>
      %sums = tile.reduce %x axis 0 : (tensor<16x8xf32, #rows>) -> tensor<8xf32, #sums> {
      ^bb0(%a: f32, %b: f32):
        %c = arith.addf %a, %b : f32
        tile.yield %c : f32
      }
      %p = tile.splat %out : tensor<8x!tile.ptr<f32>, #sums>
      tile.store %p, %sums : tensor<8x!tile.ptr<f32>, #sums>
    }
  }
  return
}
