// RUN: %with-layouts %s | quartile-opt --tilegpu-overlap-fills | FileCheck %s

!one = !tilegpu.ring<!lhs>

// CHECK-LABEL: @between_loads
// CHECK:       tilegpu.ring.acquire
// CHECK-NEXT:  tilegpu.tma_load
// CHECK-NEXT:  tilegpu.ring.commit
// CHECK-NEXT:  tile.load
// CHECK-NEXT:  tile.load
// CHECK-NEXT:  tilegpu.ring.wait
func.func @between_loads(%map: !tilegpu.tensor_map, %p: !tile.ptr<i32>, %n: i32) {
  %ring = tilegpu.ring ["a"] depth 1 : !one
  %before = tile.load %p : !tile.ptr<i32>
  %0:2 = tilegpu.ring.acquire %ring by tma : !one
  tilegpu.tma_load %map[%n, %n] into %0#1 of %0#0 : !lhs
  tilegpu.ring.commit %ring[%0#0] by tma : !one
  %1:2 = tilegpu.ring.wait %ring by mma : !one
  %after = tile.load %p : !tile.ptr<i32>
  tilegpu.ring.release %ring[%1#0] by mma : !one
  return
}

// CHECK-LABEL: @behind_its_index_and_stores
// CHECK:       tile.load
// CHECK-NEXT:  tilegpu.ring.acquire
// CHECK:       tilegpu.ring.wait
// CHECK-NEXT:  tile.store
func.func @behind_its_index_and_stores(%map: !tilegpu.tensor_map, %p: !tile.ptr<i32>, %n: i32) {
  %ring = tilegpu.ring ["a"] depth 1 : !one
  %index = tile.load %p : !tile.ptr<i32>
  %0:2 = tilegpu.ring.acquire %ring by tma : !one
  tilegpu.tma_load %map[%index, %n] into %0#1 of %0#0 : !lhs
  tilegpu.ring.commit %ring[%0#0] by tma : !one
  %1:2 = tilegpu.ring.wait %ring by mma : !one
  tile.store %p, %n : !tile.ptr<i32>
  %after = tile.load %p : !tile.ptr<i32>
  tilegpu.ring.release %ring[%1#0] by mma : !one
  return
}
