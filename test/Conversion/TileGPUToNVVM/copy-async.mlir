// RUN: quartile-opt %s --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm | FileCheck %s

#rows = #tilegpu.layout<64x8, register = [[0, 1], [0, 2], [0, 4], [32, 0]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]]>
#shared = #tilegpu.layout<64x8, offset = [[0, 1], [0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
!buffer = !tilegpu.buffer<64x8xf16, #shared>
!ring = !tilegpu.ring<!buffer>
!pointers = tensor<64x8x!tile.ptr<f16>, #rows>

// Every thread arrives when its copies end, and none leaves before they have.
// CHECK-LABEL:   llvm.func @two_rows_for_each_thread
// CHECK:         nvvm.mbarrier.init
// CHECK:         nvvm.mbarrier.try_wait
// CHECK:         nvvm.fence.proxy
// CHECK-COUNT-2: cp.async.cg.shared.global [$0], [$1], 16, $2;
// CHECK:         nvvm.cp.async.mbarrier.arrive {{.*}}noinc = true
// CHECK:         nvvm.cp.async.wait.group 0
func.func @two_rows_for_each_thread(%base: !tile.ptr<f16>, %inside: i1) {
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 1024 : !ring
  tilegpu.roles shared 1040 {
    tilegpu.role "compute" warps 4 {
      %slot, %a = tilegpu.ring.wait %ring by mma : !ring
      tilegpu.ring.release %ring[%slot] by mma : !ring
    }
    tilegpu.role "transform" warps 1 {
      %p = tile.splat %base : !pointers
      %mask = tile.splat %inside : tensor<64x8xi1, #rows>
      %slot, %a = tilegpu.ring.acquire %ring by copy : !ring
      tilegpu.copy_async %p if %mask : tensor<64x8xi1, #rows> into %a axis 1 width 8 : !pointers, !buffer
      tilegpu.ring.commit %ring[%slot] by copy : !ring
    }
  }
  return
}
