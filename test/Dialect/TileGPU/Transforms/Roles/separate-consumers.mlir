// RUN: %with-layouts %s | quartile-opt --tilegpu-separate-consumers | FileCheck %s

!both = !tilegpu.ring<!lhs, !atoms>

// CHECK-LABEL: @in_a_pair
// CHECK-DAG:   %[[A:.*]] = tilegpu.ring ["a"]
// CHECK-DAG:   %[[S:.*]] = tilegpu.ring ["scales"]
// CHECK:       %[[SLOT:.*]], %[[TO:.*]] = tilegpu.ring.acquire %[[S]] by tma
// CHECK-NEXT:  tilegpu.tma_load %arg1{{.*}} into %[[TO]] of %[[SLOT]]
// CHECK-NEXT:  tilegpu.ring.commit %[[S]]
// CHECK-NEXT:  tilegpu.ring.acquire %[[A]] by tma
// CHECK-NEXT:  tilegpu.tma_load %arg0
// CHECK-NEXT:  tilegpu.ring.commit %[[A]]
// CHECK:       tilegpu.ring.wait %[[S]] by threads
// CHECK:       tilegpu.ring.wait %[[A]] by mma
!wide = !tilegpu.buffer<128x32xf32, #tilegpu.layout<128x32, lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], column = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]]>>
func.func @in_a_pair(%x: !tilegpu.tensor_map, %y: !tilegpu.tensor_map, %i: i32, %b: !rhs, %acc: !wide, %p: i1)
    -> tensor<128x16xf8E4M3FN> attributes {tilegpu.cluster = #tilegpu.cluster<parts = 2, pair = true>} {
  %ring = tilegpu.ring ["a", "scales"] : !both
  %empty, %to:2 = tilegpu.ring.acquire %ring by tma : !both
  tilegpu.tma_load %x[%i, %i] into %to#0 of %empty : !lhs
  tilegpu.tma_load %y[%i, %i] into %to#1 of %empty : !atoms
  tilegpu.ring.commit %ring[%empty] by tma : !both
  %read, %from:2 = tilegpu.ring.wait %ring by threads : !both
  %0 = tilegpu.load_shared %from#1 : !atoms -> tensor<128x16xf8E4M3FN>
  %used, %in:2 = tilegpu.ring.wait %ring by mma : !both
  tilegpu.mma pair %in#0, %b into %acc accumulate %p : !lhs, !rhs, !wide
  tilegpu.ring.release %ring[%used] by mma : !both
  tilegpu.ring.release %ring[%read] by threads : !both
  return %0 : tensor<128x16xf8E4M3FN>
}

// CHECK-LABEL: @on_one_cta
// CHECK-NEXT:  tilegpu.ring ["a", "scales"]
// CHECK-NEXT:  tilegpu.ring.acquire
func.func @on_one_cta(%b: !rhs, %acc: !acc, %p: i1) -> tensor<128x16xf8E4M3FN> {
  %ring = tilegpu.ring ["a", "scales"] : !both
  %empty, %to:2 = tilegpu.ring.acquire %ring by tma : !both
  tilegpu.ring.commit %ring[%empty] by tma : !both
  %read, %from:2 = tilegpu.ring.wait %ring by threads : !both
  %0 = tilegpu.load_shared %from#1 : !atoms -> tensor<128x16xf8E4M3FN>
  %used, %in:2 = tilegpu.ring.wait %ring by mma : !both
  tilegpu.mma %in#0, %b into %acc accumulate %p : !lhs, !rhs, !acc
  return %0 : tensor<128x16xf8E4M3FN>
}
