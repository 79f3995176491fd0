// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file --verify-diagnostics | FileCheck %s

#block = #tilegpu.layout<1x16, register = [[0, 1], [0, 2], [0, 4], [0, 8]], lane = [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0]]>
#sum = #tilegpu.layout<1x1, lane = [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0]]>
#shared = #tilegpu.layout<1x16, offset = [[0, 1], [0, 2], [0, 4], [0, 8]]>
!codes = !tilegpu.buffer<1x16xf4E2M1FN, #shared>
!out = !tilegpu.buffer<1x1xf32, #shared>

// Each four pairs take one instruction for either sign of the left value.
// CHECK-LABEL:   llvm.func @as_integers
// CHECK-COUNT-8: nvvm.dot.accumulate.4way
// CHECK-NOT:     llvm.sitofp
// CHECK:         llvm.fsub
func.func @as_integers(%codes: !codes, %out: !out) {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %v = tilegpu.load_shared %codes : !codes -> tensor<1x16xf4E2M1FN, #block>
      %0 = tilegpu.block_dot %v, %v : tensor<1x16xf4E2M1FN, #block> -> tensor<1x1xf32, #sum>
      tilegpu.store_shared %0, %out : tensor<1x1xf32, #sum>, !out
    }
  }
  return
}

// -----

#spread = #tilegpu.layout<1x16, lane = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 0]]>
#sum = #tilegpu.layout<1x1, lane = [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0]]>

func.func @a_block_across_lanes() {
  tilegpu.roles {
    tilegpu.role "compute" warps 1 {
      %v = arith.constant dense<1.0> : tensor<1x16xf4E2M1FN, #spread>
      // expected-error @below {{needs each block in the thread that holds its sum}}
      %0 = tilegpu.block_dot %v, %v : tensor<1x16xf4E2M1FN, #spread> -> tensor<1x1xf32, #sum>
    }
  }
  return
}
