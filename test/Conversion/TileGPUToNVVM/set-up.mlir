// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

!one = !tilegpu.ring<!lhs>

// Warp 4 passes by the allocation, and the barrier of the other 128 threads.
// CHECK-LABEL: llvm.func @the_load_warp_runs_ahead
// CHECK:       nvvm.prefetch tensormap, %arg0
// CHECK:       nvvm.fence.mbarrier.init
// CHECK:       nvvm.barrier
// CHECK:       %[[LOADER:.*]] = llvm.mlir.constant(4 : i32)
// CHECK-NEXT:  llvm.icmp "ne" %{{.*}}, %[[LOADER]]
// CHECK:       nvvm.tcgen05.alloc
// CHECK:       %[[OTHERS:.*]] = llvm.mlir.constant(128 : i32)
// CHECK:       "llvm.nvvm.barrier.cta.sync.aligned.count"(%{{.*}}, %[[OTHERS]])
// CHECK-NOT:   nvvm.griddepcontrol
func.func @the_load_warp_runs_ahead(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 16384 : !one
  tilegpu.roles shared 16408 columns 32 mailbox 16400 {
    tilegpu.role "compute" warps 4 {}
    tilegpu.role "load" warps 1 {
      %slot, %a = tilegpu.ring.acquire %ring by tma : !one
      tilegpu.tma_load %map[%i, %i] into %a of %slot : !lhs
      tilegpu.ring.commit %ring[%slot] by tma : !one
    }
  }
  return
}

// -----

// The load could be non-coherent, if the kernel before this had surely ended.
// CHECK-LABEL: llvm.func @a_dependent_launch
// CHECK:       nvvm.tcgen05.alloc
// CHECK:       nvvm.griddepcontrol launch_dependents
// CHECK:       nvvm.griddepcontrol wait
// CHECK-NEXT:  ld.global.b32
func.func @a_dependent_launch(%p: !tile.ptr<i32>) attributes {tile.dependent_launch = true} {
  tilegpu.roles shared 8 columns 32 mailbox 0 {
    tilegpu.role "compute" warps 4 {
      %0 = tile.load %p : !tile.ptr<i32>
    }
  }
  return
}

// -----

// CHECK-LABEL: llvm.func @each_role_waits_before_its_first_access
// CHECK:       nvvm.griddepcontrol wait
// CHECK-NEXT:  ld.global.b32
// CHECK-NOT:   nvvm.griddepcontrol
// CHECK:       ld.global.b32
// CHECK:       nvvm.griddepcontrol wait
// CHECK-NEXT:  ld.global.b32
func.func @each_role_waits_before_its_first_access(%p: !tile.ptr<i32>)
    attributes {tile.dependent_launch = true} {
  tilegpu.roles {
    tilegpu.role "compute" warps 4 {
      %0 = tile.load %p : !tile.ptr<i32>
      %1 = tile.load %p : !tile.ptr<i32>
    }
    tilegpu.role "load" warps 1 {
      %0 = tile.load %p : !tile.ptr<i32>
    }
  }
  return
}
