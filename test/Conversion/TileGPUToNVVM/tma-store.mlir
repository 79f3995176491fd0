// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_90a --convert-tilegpu-to-nvvm --split-input-file --verify-diagnostics | FileCheck %s

!one = !tilegpu.ring<!lhs>

// The slot is free once it has been read; the role ends once it is written.
// CHECK-LABEL: llvm.func @a_role_of_its_own
// CHECK:       nvvm.prefetch tensormap
// CHECK:       nvvm.fence.proxy {{.*}}async.shared
// CHECK:       nvvm.mbarrier.arrive %
// CHECK:       nvvm.elect.sync
// CHECK:       nvvm.mbarrier.try_wait
// CHECK-NOT:   wait_group
// CHECK:       llvm.icmp "sge" %arg2
// CHECK:       llvm.icmp "sge" %arg1
// CHECK:       nvvm.cp.async.bulk.tensor.global.shared.cta %arg0, %{{.*}}, box[%arg2, %arg1]
// CHECK:       nvvm.cp.async.bulk.commit.group
// CHECK-NEXT:  nvvm.cp.async.bulk.wait_group 0 {read}
// CHECK:       nvvm.mbarrier.arrive %
// CHECK:       nvvm.cp.async.bulk.wait_group 0{{$}}
func.func @a_role_of_its_own(%map: !tilegpu.tensor_map, %row: i32, %column: i32) {
  %ring = tilegpu.ring ["c"] depth 1 at [0] barriers 16384 : !one
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {
      %slot, %c = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%slot] by threads : !one
    }
    tilegpu.role "store" warps 1 {
      %slot, %c = tilegpu.ring.wait %ring by tma : !one
      tilegpu.tma_store %map[%row, %column] from %c of %slot : !lhs
      tilegpu.ring.release %ring[%slot] by tma : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

// CHECK-LABEL: llvm.func @ordered_in_the_compute_role
// CHECK:       nvvm.elect.sync
// CHECK:       nvvm.cp.async.bulk.wait_group 0{{$}}
// CHECK:       nvvm.cp.async.bulk.tensor.global.shared.cta
func.func @ordered_in_the_compute_role(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["c"] depth 1 at [0] barriers 16384 : !one
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {
      %empty, %to = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty] by threads : !one
      %full, %from = tilegpu.ring.wait %ring by tma : !one
      tilegpu.tma_store %map[%i, %i] from %from of %full ordered : !lhs
      tilegpu.ring.release %ring[%full] by tma : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

func.func @from_tma_to_tma() {
  // expected-error @below {{is read by TMA, so it needs shared memory of its own, which threads of its CTA fill}}
  %ring = tilegpu.ring ["c"] depth 1 at [0] barriers 16384 : !one
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {
      %empty, %to = tilegpu.ring.acquire %ring by tma : !one
      tilegpu.ring.commit %ring[%empty] by tma : !one
      %full, %from = tilegpu.ring.wait %ring by tma : !one
      tilegpu.ring.release %ring[%full] by tma : !one
    }
  }
  return
}
