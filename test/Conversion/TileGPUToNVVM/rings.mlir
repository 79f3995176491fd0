// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s --check-prefixes=CHECK,TCGEN05
// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s --check-prefixes=CHECK,WGMMA

!one = !tilegpu.ring<!lhs>

// Each warp of both consumers arrives to free a slot. The fence keeps TMA from
// overtaking their reads.
// CHECK-LABEL: llvm.func @tma_to_two_roles
// CHECK:       nvvm.mbarrier.init
// CHECK:       %[[EMPTY:.*]] = llvm.mlir.constant(6 : i32)
// CHECK:       nvvm.mbarrier.init %{{.*}}, %[[EMPTY]] :
// CHECK-NEXT:  nvvm.fence.mbarrier.init
// CHECK:       nvvm.barrier
// CHECK:       nvvm.mbarrier.try_wait
// CHECK:       nvvm.bar.warp.sync
// CHECK:       nvvm.mbarrier.arrive %
// CHECK:       nvvm.elect.sync
// CHECK:       nvvm.mbarrier.try_wait
// CHECK:       nvvm.fence.proxy {{.*}}async.shared
// CHECK:       nvvm.cp.async.bulk.tensor.shared.cluster.global %{{.*}}, %arg0, %{{.*}}, box[%arg2, %arg1]
// CHECK:       %[[BYTES:.*]] = llvm.mlir.constant(16384 : i32)
// CHECK:       nvvm.mbarrier.arrive.expect_tx %{{.*}}, %[[BYTES]]
func.func @tma_to_two_roles(%map: !tilegpu.tensor_map, %row: i32, %column: i32) {
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 16384 : !one
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {
      %slot, %a = tilegpu.ring.wait %ring by threads : !one
      tilegpu.ring.release %ring[%slot] by threads : !one
    }
    tilegpu.role "transform" warps 2 {
      %slot, %a = tilegpu.ring.wait %ring by threads : !one
      tilegpu.ring.release %ring[%slot] by threads : !one
    }
    tilegpu.role "load" warps 1 {
      %slot, %a = tilegpu.ring.acquire %ring by tma : !one
      tilegpu.tma_load %map[%row, %column] into %a of %slot : !lhs
      tilegpu.ring.commit %ring[%slot] by tma : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

// CHECK-LABEL:   llvm.func @threads_to_the_tensor_core
// CHECK-COUNT-4: nvvm.mbarrier.init
// CHECK:         nvvm.mbarrier.try_wait
// CHECK:         nvvm.fence.proxy {{.*}}async.shared
// CHECK:         nvvm.bar.warp.sync
// CHECK:         nvvm.mbarrier.arrive %
// CHECK:         nvvm.mbarrier.try_wait
// TCGEN05:       nvvm.tcgen05.fence <after>
// TCGEN05:       nvvm.elect.sync
// TCGEN05:       nvvm.tcgen05.commit
// WGMMA-NOT:     tcgen05
// WGMMA:         nvvm.mbarrier.arrive %
func.func @threads_to_the_tensor_core() {
  %ring = tilegpu.ring ["a"] depth 2 at [0] barriers 32768 : !one
  tilegpu.roles shared 32800 {
    tilegpu.role "compute" warps 4 {
      %empty, %to = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty] by threads : !one
      %full, %from = tilegpu.ring.wait %ring by mma : !one
      tilegpu.ring.release %ring[%full] by mma : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

// CHECK-LABEL: llvm.func @a_carried_slot_may_be_none
// CHECK:       nvvm.mbarrier.arrive %
// CHECK:       llvm.icmp "ne"
// CHECK:       nvvm.mbarrier.arrive %
func.func @a_carried_slot_may_be_none(%n: i32) {
  %ring = tilegpu.ring ["a"] depth 2 at [0] barriers 32768 : !one
  tilegpu.roles shared 32800 {
    tilegpu.role "compute" warps 4 {
      %none = tilegpu.ring.no_slot
      %last = scf.for %i = %n to %n step %n iter_args(%previous = %none) -> !tilegpu.slot : i32 {
        %empty, %to = tilegpu.ring.acquire %ring by threads : !one
        tilegpu.ring.commit %ring[%empty] by threads : !one
        %full, %from = tilegpu.ring.wait %ring by threads : !one
        tilegpu.ring.release %ring[%previous] by threads : !one
        scf.yield %full : !tilegpu.slot
      }
    }
  }
  return
}
