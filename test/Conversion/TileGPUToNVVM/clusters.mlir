// RUN: %with-layouts %s | quartile-opt --tilegpu-set-target=target=sm_100a --convert-tilegpu-to-nvvm --split-input-file | FileCheck %s

!one = !tilegpu.ring<!lhs>
!sum = !tilegpu.buffer<128x32xf32, #tilegpu.layout<128x32, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]]>>
!sums_ring = !tilegpu.ring<!sum>

// One arrival completes each barrier but the accumulator's "empty", which the
// four warps of both CTAs do. The CTAs meet before they allocate and free.
// CHECK-LABEL:   llvm.func @a_pair
// CHECK:         nvvm.prefetch tensormap, %arg0
// CHECK-COUNT-3: nvvm.mbarrier.init
// CHECK:         %[[WARPS:.*]] = llvm.mlir.constant(8 : i32)
// CHECK:         nvvm.mbarrier.init %{{.*}}, %[[WARPS]] :
// CHECK-NEXT:    nvvm.fence.mbarrier.init
// CHECK:         nvvm.cluster.arrive.relaxed
// CHECK-NEXT:    nvvm.cluster.wait
// CHECK:         nvvm.tcgen05.alloc {{.*}}cta_2

// The compute warps release to the leader.
// CHECK:         nvvm.mapa
// CHECK:         nvvm.mbarrier.arrive %{{.*}} : !llvm.ptr<7>

// The leader expects the bytes of both, and each awaits the last release.
// CHECK:         nvvm.mbarrier.try_wait
// CHECK:         nvvm.mapa
// CHECK:         nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}}cta_2
// CHECK:         %[[BYTES:.*]] = llvm.mlir.constant(32768 : i32)
// CHECK:         nvvm.mbarrier.arrive.expect_tx %{{.*}}, %[[BYTES]]
// CHECK-NOT:     nvvm.elect.sync
// CHECK:         nvvm.mbarrier.try_wait

// The descriptor is 0x10080010, for 256 x 32.
// CHECK:         nvvm.elect.sync
// CHECK:         %[[SHAPE:.*]] = llvm.mlir.constant(268959760 : i32)
// CHECK:         nvvm.tcgen05.mma {{.*}} %[[SHAPE]], {{.*}}cta_2
// CHECK-COUNT-2: nvvm.tcgen05.commit {{.*}}multicast_mask{{.*}}cta_2

// The leader waits for the last release of the sums, so no fence at the end need
// reach beyond the CTA.
// CHECK:         nvvm.mbarrier.try_wait
// CHECK:         nvvm.tcgen05.fence <before>
// CHECK-NEXT:    fence.acq_rel.cta
// CHECK-NEXT:    nvvm.cluster.arrive.relaxed
// CHECK-NEXT:    nvvm.cluster.wait
// CHECK:         nvvm.tcgen05.dealloc {{.*}}cta_2
func.func @a_pair(%map: !tilegpu.tensor_map, %b: !rhs, %i: i32, %p: i1)
    attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 16384 : !one
  %sums = tilegpu.ring ["sum"] depth 1 at [0] barriers 16400 : !sums_ring
  tilegpu.roles shared 16424 columns 32 mailbox 16416 {
    tilegpu.role "compute" warps 4 {
      %slot, %sum = tilegpu.ring.wait %sums by threads : !sums_ring
      tilegpu.ring.release %sums[%slot] by threads : !sums_ring
    }
    tilegpu.role "load" warps 1 {
      %slot, %a = tilegpu.ring.acquire %ring by tma : !one
      tilegpu.tma_load %map[%i, %i] into %a of %slot : !lhs
      tilegpu.ring.commit %ring[%slot] by tma : !one
    }
    tilegpu.role "mma" warps 1 {
      %empty, %sum = tilegpu.ring.acquire %sums by mma : !sums_ring
      %full, %a = tilegpu.ring.wait %ring by mma : !one
      tilegpu.mma pair %a, %b into %sum accumulate %p : !lhs, !rhs, !sum
      tilegpu.ring.commit %sums[%empty] by mma : !sums_ring
      tilegpu.ring.release %ring[%full] by mma : !one
    }
  }
  return
}

// -----

!one = !tilegpu.ring<!lhs>

// A slot is free once the warps of both CTAs say so, and gets both halves.
// CHECK-LABEL: llvm.func @multicast
// CHECK:       nvvm.mbarrier.init
// CHECK:       %[[WARPS:.*]] = llvm.mlir.constant(8 : i32)
// CHECK:       nvvm.mbarrier.init %{{.*}}, %[[WARPS]] :
// CHECK:       nvvm.cluster.wait
// CHECK:       nvvm.fence.proxy {{.*}}async.shared
// CHECK:       nvvm.mbarrier.arrive %{{.*}} : !llvm.ptr<7>
// CHECK:       nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}}multicast_mask = %{{.*}} l2_cache_hint = %arg2
// CHECK:       %[[BYTES:.*]] = llvm.mlir.constant(16384 : i32)
// CHECK:       nvvm.mbarrier.arrive.expect_tx %{{.*}}, %[[BYTES]]
// CHECK:       nvvm.cluster.arrive{{$}}
// CHECK-NEXT:  nvvm.cluster.wait
// CHECK-NEXT:  llvm.return
func.func @multicast(%map: !tilegpu.tensor_map, %i: i32, %policy: i64)
    attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2>} {
  %ring = tilegpu.ring ["a"] depth 1 at [0] barriers 16384 : !one
  tilegpu.roles shared 16400 {
    tilegpu.role "compute" warps 4 {
      %slot, %a = tilegpu.ring.wait %ring by threads : !one
      tilegpu.ring.release %ring[%slot] by threads : !one
    }
    tilegpu.role "load" warps 1 {
      %slot, %a = tilegpu.ring.acquire %ring by tma : !one
      %half = tilegpu.buffer.slice %a[%i, %i] : !lhs -> !lhs64
      tilegpu.tma_load %map[%i, %i] into %half of %slot multicast policy %policy : !lhs64
      tilegpu.ring.commit %ring[%slot] by tma : !one
    }
  }
  return
}

// -----

!sum = !tilegpu.buffer<128x16xf32, #tilegpu.layout<128x16, offset = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]]>>
!one = !tilegpu.ring<!sum>

// Every warp of every CTA arrives on both barriers, with the cluster's scope.
// CHECK-LABEL:   llvm.func @remote_loads
// CHECK:         %[[WARPS:.*]] = llvm.mlir.constant(16 : i32)
// CHECK:         nvvm.mbarrier.init %{{.*}}, %[[WARPS]] :
// CHECK-NOT:     nvvm.fence.proxy
// CHECK:         nvvm.mbarrier.arrive {{.*}}<cluster>
// CHECK:         nvvm.mbarrier.try_wait {{.*}}<cluster>
// CHECK:         nvvm.mapa
// CHECK-COUNT-4: llvm.load {{.*}} : !llvm.ptr<7> -> vector<4x
// CHECK:         nvvm.mbarrier.arrive {{.*}}<cluster>
// CHECK:         nvvm.cluster.arrive{{$}}
func.func @remote_loads(%copy: !sum) attributes {tilegpu.cluster = #tilegpu.cluster<splits = 4>} {
  %ring = tilegpu.ring ["sums"] across_cluster depth 1 at [0] barriers 8192 : !one
  tilegpu.roles shared 8208 {
    tilegpu.role "compute" warps 4 {
      %empty, %to = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty] by threads : !one
      %full, %from = tilegpu.ring.wait %ring by threads : !one
      %0 = tilegpu.load_remote %from flip 3 : !sum -> !rows
      tilegpu.store_shared %0, %copy : !rows, !sum
      tilegpu.ring.release %ring[%full] by threads : !one
    }
  }
  return
}

// -----

!sum = !tilegpu.buffer<128x16xf32, #tilegpu.layout<128x16, offset = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]]>>
!one = !tilegpu.ring<!sum>

// With no release on its way, the last barrier has only reads to wait for.
// CHECK-LABEL: llvm.func @an_exchange_that_comes_last
// CHECK:       llvm.load {{.*}} : !llvm.ptr<7>
// CHECK:       "fence.acq_rel.cta;"
// CHECK-NEXT:  nvvm.cluster.arrive.relaxed
// CHECK-NEXT:  nvvm.cluster.wait
func.func @an_exchange_that_comes_last(%copy: !sum) attributes {tilegpu.cluster = #tilegpu.cluster<splits = 2>} {
  %ring = tilegpu.ring ["sums"] across_cluster reuses_memory depth 1 at [0] barriers 8192 : !one
  tilegpu.roles shared 8208 {
    tilegpu.role "compute" warps 4 {
      %empty, %to = tilegpu.ring.acquire %ring by threads : !one
      tilegpu.ring.commit %ring[%empty] by threads : !one
      %full, %from = tilegpu.ring.wait %ring by threads : !one
      %0 = tilegpu.load_remote %from flip 1 : !sum -> !rows
      tilegpu.store_shared %0, %copy : !rows, !sum
      tilegpu.ring.release %ring[%full] by threads : !one
    }
  }
  return
}

// -----

// With nothing shared, the CTAs need not meet.
// CHECK-LABEL: llvm.func @positions
// CHECK-NOT:   nvvm.cluster.wait
// CHECK:       %[[CTA:.*]] = nvvm.read.ptx.sreg.ctaid.x
// CHECK:       %[[SIZE:.*]] = llvm.mlir.constant(8 : i32)
// CHECK:       llvm.udiv %[[CTA]], %[[SIZE]]
// CHECK:       %[[CTAS:.*]] = nvvm.read.ptx.sreg.nctaid.x
// CHECK:       llvm.udiv %[[CTAS]],
// CHECK:       %[[RANK:.*]] = nvvm.read.ptx.sreg.cluster.ctarank
// CHECK:       llvm.and %[[RANK]],
// CHECK:       %[[RANK:.*]] = nvvm.read.ptx.sreg.cluster.ctarank
// CHECK:       llvm.lshr %[[RANK]],
// CHECK-NOT:   nvvm.cluster.wait
func.func @positions(%p: !tile.ptr<i32>) attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, splits = 4>} {
  tilegpu.roles shared 0 {
    tilegpu.role "compute" warps 1 {
      %0 = tilegpu.cluster_id
      %1 = tilegpu.num_clusters
      %2 = tilegpu.cta_id part
      %3 = tilegpu.cta_id split
      tile.store %p, %0 : !tile.ptr<i32>
      tile.store %p, %1 : !tile.ptr<i32>
      tile.store %p, %2 : !tile.ptr<i32>
      tile.store %p, %3 : !tile.ptr<i32>
    }
  }
  return
}
