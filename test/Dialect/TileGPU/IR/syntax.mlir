// RUN: %with-layouts %s | quartile-opt | quartile-opt | FileCheck %s
// RUN: %with-layouts %s | quartile-opt --mlir-print-op-generic | quartile-opt | FileCheck %s
// RUN: %with-layouts %s | quartile-opt --emit-bytecode | quartile-opt | FileCheck %s

// CHECK-DAG: #[[LANES:regs.*]] = #tilegpu.layout<32, register = [], lane = {{\[}}[1], [2], [4], [8], [16]], warp = {{\[}}[0]]>
// CHECK-DAG: #[[HALVES:shared.*]] = #tilegpu.layout<128x64, offset = {{\[}}[0, 1], {{.*}} [1, 8], [2, 16],
// CHECK-DAG: #[[ACC:tmem.*]] = #tilegpu.layout<128x16, lane = {{.*}} [64, 0]], column = {{\[}}[0, 1],
// CHECK-DAG: ![[RING:ring.*]] = !tilegpu.ring<!tilegpu.buffer<128x64xf16, #[[HALVES]]>, !tilegpu.buffer<128x16xf8E4M3FN,
#up = #tilegpu.layout<32, lane = [[1], [2], [4], [8], [16]], warp = [[0]]>
#down = #tilegpu.layout<32, lane = [[16], [8], [4], [2], [1]], warp = [[0]]>
!pair = !tilegpu.ring<!lhs, !atoms>

// CHECK-LABEL: @buffers
// CHECK: tilegpu.convert_layout %arg0 : tensor<32xf32, #[[LANES]]> -> tensor<32xf32, #regs
// CHECK: %[[A:.*]] = tilegpu.alloc "a" : !tilegpu.buffer<128x64xf16, #[[HALVES]]>
// CHECK: %[[SUM:.*]] = tilegpu.alloc "sum" at 32 : !tilegpu.buffer<128x16xf32, #[[ACC]]>
// CHECK: %[[HALF:.*]] = tilegpu.buffer.slice %[[A]][%arg1, %arg1] : {{.*}} -> !tilegpu.buffer<64x64xf16, #[[HALVES]]>
// CHECK: tilegpu.buffer.trans %[[A]] : {{.*}} -> !tilegpu.buffer<64x128xf16,
// CHECK: %[[X:.*]] = tilegpu.load_shared %[[HALF]] : {{.*}} -> tensor<64x64xf16>
// CHECK: tilegpu.store_shared %[[X]], %[[HALF]] : tensor<64x64xf16>, !tilegpu.buffer
// CHECK: tilegpu.load_tensor %[[SUM]] : {{.*}} -> tensor<128x16xf32>
// CHECK: tilegpu.store_tensor %{{.*}}, %[[SUM]] : tensor<128x16xf32>, !tilegpu.buffer
func.func @buffers(%x: tensor<32xf32, #up>, %i: i32) {
  %0 = tilegpu.convert_layout %x : tensor<32xf32, #up> -> tensor<32xf32, #down>
  %a = tilegpu.alloc "a" : !lhs
  %sum = tilegpu.alloc "sum" at 32 : !acc
  %half = tilegpu.buffer.slice %a[%i, %i] : !lhs -> !lhs64
  %1 = tilegpu.buffer.trans %a : !lhs -> !tilegpu.buffer<64x128xf16, #halves_t>
  %2 = tilegpu.load_shared %half : !lhs64 -> tensor<64x64xf16>
  tilegpu.store_shared %2, %half : tensor<64x64xf16>, !lhs64
  %3 = tilegpu.load_tensor %sum : !acc -> tensor<128x16xf32>
  tilegpu.store_tensor %3, %sum : tensor<128x16xf32>, !acc
  return
}

// CHECK-LABEL: @rings
// CHECK-SAME: (%arg0: !tilegpu.tensor_map, %arg1: !tilegpu.slot,
// CHECK: tilegpu.ring ["a", "b"] : ![[RING]]
// CHECK: %[[R:.*]] = tilegpu.ring ["a", "b"] depth 2 at [0, 32768] barriers 36864 : ![[RING]]
// CHECK: %[[MAP:.*]] = tilegpu.tensor_map %arg2[%arg3, %arg3] strides [%arg4] box [128, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
// CHECK: %[[EMPTY:.*]], %[[TO:.*]]:2 = tilegpu.ring.acquire %[[R]] by tma : ![[RING]]
// CHECK: tilegpu.tma_load %[[MAP]][%arg3, %arg3] into %[[TO]]#0 of %[[EMPTY]] : !tilegpu.buffer
// CHECK: tilegpu.ring.commit %[[R]][%[[EMPTY]]] by tma : ![[RING]]
// CHECK: %[[FULL:.*]], %{{.*}}:2 = tilegpu.ring.wait %[[R]] by threads : ![[RING]]
// CHECK: tilegpu.ring.release %[[R]][%[[FULL]]] by threads : ![[RING]]
// CHECK: %[[NONE:.*]] = tilegpu.ring.no_slot
// CHECK: tilegpu.ring.release %[[R]][%[[NONE]]] by mma : ![[RING]]
func.func @rings(%m: !tilegpu.tensor_map, %s: !tilegpu.slot, %base: !tile.ptr<f16>, %i: i32, %pitch: i64) {
  %bare = tilegpu.ring ["a", "b"] : !pair
  %ring = tilegpu.ring ["a", "b"] depth 2 at [0, 32768] barriers 36864 : !pair
  %map = tilegpu.tensor_map %base[%i, %i] strides [%pitch] box [128, 64] bytes 2 swizzle 128 : !tile.ptr<f16>
  %empty, %to:2 = tilegpu.ring.acquire %ring by tma : !pair
  tilegpu.tma_load %map[%i, %i] into %to#0 of %empty : !lhs
  tilegpu.ring.commit %ring[%empty] by tma : !pair
  %full, %from:2 = tilegpu.ring.wait %ring by threads : !pair
  tilegpu.ring.release %ring[%full] by threads : !pair
  %none = tilegpu.ring.no_slot
  tilegpu.ring.release %ring[%none] by mma : !pair
  return
}

// CHECK-LABEL: @tcgen05
// CHECK: tilegpu.mma %arg0, %arg1 into %arg7 accumulate %arg8 : !tilegpu.buffer
// CHECK: tilegpu.copy_scales %arg4, %arg5 : !tilegpu.buffer
// CHECK: tilegpu.mma %arg2, %arg3 scales(%arg5, %arg6 : {{.*}}) into %arg7 accumulate %arg8 : !tilegpu.buffer
func.func @tcgen05(%a: !lhs, %b: !rhs, %x: !lhs_fp4, %y: !rhs_fp4, %atoms: !atoms,
                   %sx: !lhs_scales, %sy: !rhs_scales, %acc: !acc, %started: i1) {
  tilegpu.mma %a, %b into %acc accumulate %started : !lhs, !rhs, !acc
  tilegpu.copy_scales %atoms, %sx : !atoms, !lhs_scales
  tilegpu.mma %x, %y scales(%sx, %sy : !lhs_scales, !rhs_scales) into %acc accumulate %started
      : !lhs_fp4, !rhs_fp4, !acc
  return
}

// CHECK-LABEL: @wgmma
// CHECK: %[[FIRST:.*]] = tilegpu.wgmma %arg0, %arg2, %arg3 : !tilegpu.buffer<64x64xf16,
// CHECK: %[[SECOND:.*]] = tilegpu.wgmma %arg1, %arg2, %[[FIRST]] : tensor<64x64xf16,
// CHECK: tilegpu.wgmma_wait %[[SECOND]] pending 1 : tensor<64x16xf32,
func.func @wgmma(%a: !lhs64, %x: !fragments, %b: !rhs, %c: !sums) {
  %0 = tilegpu.wgmma %a, %b, %c : !lhs64, !rhs, !sums
  %1 = tilegpu.wgmma %x, %b, %0 : !fragments, !rhs, !sums
  %2 = tilegpu.wgmma_wait %1 pending 1 : !sums
  return
}

// CHECK-LABEL: @roles
// CHECK: tilegpu.roles shared 2056 columns 32 mailbox 2048 {
// CHECK: tilegpu.role "compute" warps 4 registers 232 scratch 1024 {
// CHECK: tilegpu.role "load" warps 1 {
func.func @roles() {
  tilegpu.roles shared 2056 columns 32 mailbox 2048 {
    tilegpu.role "compute" warps 4 registers 232 scratch 1024 {}
    tilegpu.role "load" warps 1 {}
  }
  return
}

// CHECK-LABEL: @threads
// CHECK: tilegpu.copy_async %arg0 into %arg2 axis 1 width 8 : tensor<128x64x!tile.ptr<f16>>, !tilegpu.buffer
// CHECK: tilegpu.copy_async %arg0 if %arg1 : tensor<128x64xi1> into %arg2 axis 1 width 2 :
// CHECK: tilegpu.ring.acquire %{{.*}} by copy
// CHECK: tilegpu.block_dot %arg3, %arg3 : tensor<8x64xf4E2M1FN> -> tensor<8x4xf32>
!pointers = tensor<128x64x!tile.ptr<f16>>
func.func @threads(%p: !pointers, %mask: tensor<128x64xi1>, %a: !lhs, %v: tensor<8x64xf4E2M1FN>) {
  tilegpu.copy_async %p into %a axis 1 width 8 : !pointers, !lhs
  tilegpu.copy_async %p if %mask : tensor<128x64xi1> into %a axis 1 width 2 : !pointers, !lhs
  %ring = tilegpu.ring ["a", "b"] : !pair
  %slot, %to:2 = tilegpu.ring.acquire %ring by copy : !pair
  %0 = tilegpu.block_dot %v, %v : tensor<8x64xf4E2M1FN> -> tensor<8x4xf32>
  return
}

// CHECK-LABEL: @clusters
// CHECK-SAME: #tilegpu.cluster<parts = 2, splits = 4, pair = true, swapped = true>
// CHECK: tilegpu.cta_id part
// CHECK: tilegpu.cta_id split
// CHECK: tilegpu.cluster_id
// CHECK: %[[COUNT:.*]] = tilegpu.num_clusters
// CHECK: tilegpu.advise_splits %[[COUNT]]
// CHECK: tilegpu.join_pair %arg0 : tensor<64x16xf32> -> tensor<64x32xf32>
// CHECK: tilegpu.sum_splits %arg0, %arg0 axis 1 : tensor<64x16xf32>, tensor<64x16xf32> -> tensor<64x4xf32>, tensor<64x4xf32>
// CHECK: tilegpu.load_remote %arg1 flip 3 : !tilegpu.buffer<2x2xf32, {{.*}}> -> tensor<2x2xf32>
// CHECK: tilegpu.mma pair %arg2, %arg3 into %arg4 accumulate %arg5 :
!tiny = !tilegpu.buffer<2x2xf32, #tilegpu.layout<2x2, offset = [[0, 1], [1, 0]]>>
!wide = !tilegpu.buffer<128x32xf32, #tilegpu.layout<128x32, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]]>>
func.func @clusters(%x: tensor<64x16xf32>, %sums: !tiny, %a: !lhs, %b: !rhs, %acc: !wide, %p: i1)
    attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, splits = 4, pair = true, swapped = true>} {
  %0 = tilegpu.cta_id part
  %1 = tilegpu.cta_id split
  %2 = tilegpu.cluster_id
  %3 = tilegpu.num_clusters
  tilegpu.advise_splits %3
  %4 = tilegpu.join_pair %x : tensor<64x16xf32> -> tensor<64x32xf32>
  %5:2 = tilegpu.sum_splits %x, %x axis 1 : tensor<64x16xf32>, tensor<64x16xf32> -> tensor<64x4xf32>, tensor<64x4xf32>
  %6 = tilegpu.load_remote %sums flip 3 : !tiny -> tensor<2x2xf32>
  tilegpu.mma pair %a, %b into %acc accumulate %p : !lhs, !rhs, !wide
  return
}

// CHECK-LABEL: @shared_and_overlapped
// CHECK: tilegpu.ring ["a", "b"] across_cluster reuses_memory depth 1 :
// CHECK: %[[SUMS:.*]] = tilegpu.ring ["sum"] depth 2 overlap 8 at [0] :
// CHECK: tilegpu.tma_load {{.*}} multicast policy %arg2 : !tilegpu.buffer
// CHECK: tilegpu.ring.position %[[SUMS]][%{{.*}}] :
// CHECK: tilegpu.mma {{.*}} columns 16 accumulate %arg5 :
// CHECK: tilegpu.buffer.advance %arg4 by %arg1 : !tilegpu.buffer<128x16xf8E4M3FN
func.func @shared_and_overlapped(%map: !tilegpu.tensor_map, %i: i32, %policy: i64, %b: !rhs,
    %scales: !lhs_scales, %p: i1) attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2>} {
  %ring = tilegpu.ring ["a", "b"] across_cluster reuses_memory depth 1 : !pair
  %sums = tilegpu.ring ["sum"] depth 2 overlap 8 at [0] : !tilegpu.ring<!acc>
  %slot, %to:2 = tilegpu.ring.acquire %ring by tma : !pair
  tilegpu.tma_load %map[%i, %i] into %to#0 of %slot multicast policy %policy : !lhs
  %empty, %acc = tilegpu.ring.acquire %sums by mma : !tilegpu.ring<!acc>
  %0 = tilegpu.ring.position %sums[%empty] : !tilegpu.ring<!acc>
  tilegpu.mma %to#0, %b into %acc columns 16 accumulate %p : !lhs, !rhs, !acc
  %1 = tilegpu.buffer.advance %scales by %i : !lhs_scales
  return
}

// CHECK-LABEL: @stores
// CHECK: %[[SLOT:.*]], %[[FROM:.*]] = tilegpu.ring.wait %{{.*}} by tma :
// CHECK: tilegpu.tma_store %arg0[%arg1, %arg1] from %[[FROM]] of %[[SLOT]] : !tilegpu.buffer
// CHECK: tilegpu.tma_store %arg0[%arg1] from %[[FROM]] of %[[SLOT]] ordered : !tilegpu.buffer
func.func @stores(%map: !tilegpu.tensor_map, %i: i32) {
  %ring = tilegpu.ring ["c"] : !tilegpu.ring<!lhs>
  %slot, %c = tilegpu.ring.wait %ring by tma : !tilegpu.ring<!lhs>
  tilegpu.tma_store %map[%i, %i] from %c of %slot : !lhs
  tilegpu.tma_store %map[%i] from %c of %slot ordered : !lhs
  return
}
