// RUN: quartile-opt %s --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s --check-prefixes=CHECK,NATIVE
// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s --check-prefixes=CHECK,EMULATED

#block = #tilegpu.layout<8, register = [[1], [2], [4]], lane = [[0], [0], [0], [0], [0]]>
#scale = #tilegpu.layout<1, lane = [[0], [0], [0], [0], [0]]>
#shared = #tilegpu.layout<8, offset = [[1], [2], [4]]>
!codes = !tilegpu.buffer<8xf4E2M1FN, #shared>
!out = !tilegpu.buffer<8xf16, #shared>

// Without an e2m1 conversion the codes are read as e4m3, which is 64 times less.
// CHECK-LABEL:   llvm.func @nvfp4_in_pairs_of_halves
// NATIVE:        {{f4x2|e2m1x2}}
// EMULATED:      llvm.mlir.constant(6.4{{0*}}e+01 : f16)
// CHECK-COUNT-4: llvm.fmul {{.*}} : vector<2xf16>
func.func @nvfp4_in_pairs_of_halves(%codes: !codes, %out: !out, %bits: i8) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {
      %v = tilegpu.load_shared %codes : !codes -> tensor<8xf4E2M1FN, #block>
      %scale = arith.bitcast %bits : i8 to f8E4M3FN
      %s = tile.splat %scale : tensor<1xf8E4M3FN, #scale>
      %0 = tile.apply_scale %v, %s
         : tensor<8xf4E2M1FN, #block>, tensor<1xf8E4M3FN, #scale> -> tensor<8xf16, #block>
      tilegpu.store_shared %0, %out : tensor<8xf16, #block>, !out
    }
  }
  return
}

// -----

#block = #tilegpu.layout<8, register = [[1], [2], [4]], lane = [[0], [0], [0], [0], [0]]>
#scale = #tilegpu.layout<1, lane = [[0], [0], [0], [0], [0]]>
#shared = #tilegpu.layout<8, offset = [[1], [2], [4]]>
!codes = !tilegpu.buffer<8xf4E2M1FN, #shared>
!halves = !tilegpu.buffer<8xf16, #shared>
!brains = !tilegpu.buffer<8xbf16, #shared>

// An MX scale is exact in bf16, but may lie outside the range of f16.
// CHECK-LABEL:   llvm.func @mxfp4
// CHECK-COUNT-4: llvm.fmul {{.*}} : vector<2xbf16>
// CHECK-COUNT-8: llvm.fmul {{.*}} : f32
func.func @mxfp4(%codes: !codes, %brains: !brains, %halves: !halves, %bits: i8) {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {
      %v = tilegpu.load_shared %codes : !codes -> tensor<8xf4E2M1FN, #block>
      %scale = arith.bitcast %bits : i8 to f8E8M0FNU
      %s = tile.splat %scale : tensor<1xf8E8M0FNU, #scale>
      %0 = tile.apply_scale %v, %s
         : tensor<8xf4E2M1FN, #block>, tensor<1xf8E8M0FNU, #scale> -> tensor<8xbf16, #block>
      tilegpu.store_shared %0, %brains : tensor<8xbf16, #block>, !brains
      %1 = tile.apply_scale %v, %s
         : tensor<8xf4E2M1FN, #block>, tensor<1xf8E8M0FNU, #scale> -> tensor<8xf16, #block>
      tilegpu.store_shared %1, %halves : tensor<8xf16, #block>, !halves
    }
  }
  return
}
